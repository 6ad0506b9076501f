"""Dynamic conditional correlation (Engle 2002), with a shrunk target (Engle, Ledoit and Wolf 2019)."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc.core.arrays import (
    Integer,
    Returns,
    Scalar,
    Vector,
    entry,
    negligible,
    repeat,
    safe_divide,
    safe_sqrt,
    sums_and_products,
)
from mcalloc.core.settings import require_kind
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.base import AbstractCovariance, AbstractEstimator, Fit
from mcalloc.estimators.garch import Garch, fit_garch
from mcalloc.estimators.quadratic_inverse import QuadraticInverse
from mcalloc.estimators.trust_region import Minimum, Points, Quadratic, in_box_coordinates, minimise
from mcalloc.linalg import Dense
from mcalloc.sample import Needs, Rows, Sample, sample_of

LEAST_ROWS = 20
# Under 1, so that the target always has some weight and the forecast has the target's rank.
MOST_PERSISTENCE = 0.999


class DccFit(NamedTuple):
    """Qₜ = (1 − a − b) × target + a zₜ₋₁zₜ₋₁' + b Qₜ₋₁, and the correlation is Qₜ scaled to a unit diagonal."""

    garch: Garch
    residuals: Returns  # z, with unit mean square
    target: Dense
    a: Scalar
    b: Scalar
    status: Integer


class DCC(AbstractCovariance):
    """The next period's covariance: a GARCH(1, 1) for each variance, and correlations that revert to a target.

    The model is fitted afresh to each sample, and reports the correlations' `a` and `b` as diagnostics. It suits
    daily or weekly returns and windows of some hundreds of rows. It has no reverse-mode gradient.

    Args:
        target: any covariance estimator. It is given the returns divided by their GARCH volatilities, and its
            correlations are the target. By default `QuadraticInverse()`.

    Example:
        `Strategy(MinVariance(), DCC(target=LedoitWolf()))`
    """

    target: AbstractEstimator

    needs = Needs.ROWS
    masks = True

    def __init__(self, target: AbstractEstimator | None = None) -> None:
        self.target = (
            QuadraticInverse() if target is None else require_kind(target, AbstractEstimator, "target", "LedoitWolf()")
        )

    def fit(self, sample: Sample) -> DccFit:
        """The model's parameters."""
        ones = sample.ones
        flat = sample.covariance.dense().variances() <= 0
        garch = fit_garch(jnp.where(flat[None, :], 0, sample.rows - sample.mean[None, :]))
        residuals = safe_divide(garch.residuals, jnp.sqrt((garch.residuals**2).mean(axis=0))[None, :])
        standardised = dataclasses.replace(sample_of(Rows(residuals), ones, sample.rng), n_listed=sample.n_listed)
        target = self.target.checked_estimate(standardised)
        found = _fit_correlations(residuals, ones)
        a, b = (value[0] for value in _natural(found.point))
        status = first_failure(
            fail_if(len(residuals) < LEAST_ROWS, Status.TOO_FEW_OBSERVATIONS),
            fail_if(jnp.any(flat & (ones > 0)), Status.SINGULAR),
            fail_if(~jnp.isfinite(residuals.sum() + garch.forecast.sum()), Status.NOT_FINITE),
            fail_if(jnp.any(garch.explosive & (ones > 0)), Status.NOT_STATIONARY),
            target.status,
            fail_if(~(garch.converged.all() & found.converged[0]), Status.NOT_CONVERGED),
        )
        return DccFit(garch, residuals, _with_variances(target.covariance.dense(), ones), a, b, status)

    def covariance(self, sample: Sample) -> Fit:
        fit = self.fit(sample)
        weights = fit.a * fit.b ** jnp.arange(len(fit.residuals) - 1, -1, -1, dtype=fit.b.dtype)
        anchor = fit.target.scaled(1 - weights.sum())
        latest = dataclasses.replace(anchor, matrix=anchor.matrix + sums_and_products(fit.residuals, weights)[1])
        return Fit(_with_variances(latest, fit.garch.forecast), {"a": fit.a, "b": fit.b}, fit.status)


def _with_variances(covariance: Dense, variances: Vector) -> Dense:
    return covariance.rescaled(safe_sqrt(safe_divide(variances, covariance.variances())))


def _natural(point: Points) -> tuple[Array, Array]:
    return point[0], point[1] * (MOST_PERSISTENCE - point[0])


def _fit_correlations(residuals: Returns, ones: Vector) -> Minimum:
    """By the composite likelihood of neighbouring pairs (Pakel, Shephard, Sheppard and Engle 2021), linear in N."""
    n_rows, dtype = len(residuals), residuals.dtype
    # Neighbours by their correlation with the rest, so that the order of the columns does not matter.
    order = jnp.argsort(jnp.where(ones > 0, residuals.sum(axis=1) @ residuals, jnp.inf))
    ranked = residuals[:, order]
    left, right = ranked[:, :-1], ranked[:, 1:]
    products = jnp.stack([left**2, right**2, left * right], axis=1)
    # A pair of duplicates has no likelihood, and says nothing of the dynamics.
    used = (ones[order][1:] > 0) & (1 - products[:, 2].mean(axis=0) ** 2 > negligible(dtype) ** 0.5)
    products = jnp.where(used, products, jnp.asarray([[1], [1], [0]], dtype))
    weights = safe_divide(used.astype(dtype), used.sum(dtype=dtype))

    def expand(point: Points) -> Quadratic:
        a, b = _natural(point)
        model = _expansion(a[0], b[0], products)
        return in_box_coordinates(Quadratic(*((x @ weights)[..., None] for x in model)), point, MOST_PERSISTENCE)

    start, scales = (jnp.asarray(values, dtype)[:, None] for values in ([0.02, 0.95], [0.05, 0.2]))
    upper = jnp.asarray([[MOST_PERSISTENCE], [1]], dtype)
    return minimise(expand, start, (jnp.zeros_like(start), upper), lambda _: scales, n_rows)


def _expansion(a: Scalar, b: Scalar, products: Array) -> Quadratic:
    """Minus each pair's log-likelihood and its derivatives by (a, b), from the (T, 3, pairs) x², y² and xy."""
    target = products.mean(axis=0)
    is_a = np.array([True, False])[:, None, None]

    def add(t: Integer, carry: Any) -> Any:
        (q, slopes, curves), (loss, gradient, outer, by_b) = carry
        today = entry(products, t)
        # ρ = q₁₂ × scale, and these are the derivatives of ρ and of log(scale).
        scale = 1 / jnp.sqrt(q[0] * q[1])
        rho, relative = q[2] * scale, slopes[:, :2] / q[None, :2]
        d_log = -relative.sum(axis=1) / 2
        d_rho = scale * slopes[:, 2] + rho * d_log
        dd_log = (relative[:, None] * relative[None, :]).sum(axis=2) / 2
        dd_rho = scale * slopes[:, None, 2] * d_log[None, :] + d_log[:, None] * d_rho[None, :] + rho * dd_log
        curve = scale * curves[:, 2] - rho * (curves[:, :2] / q[None, :2]).sum(axis=1) / 2

        spare = 1 / (1 - rho**2)
        distance = (today[0] + today[1] - 2 * rho * today[2]) * spare
        first = (rho * (distance - 1) - today[2]) * spare
        second = (4 * rho * first + (distance - 1) + 2 * rho**2 * spare) * spare
        totals = (
            loss + (distance - jnp.log(spare)) / 2,
            gradient + first * d_rho,
            outer + second * d_rho[:, None] * d_rho[None, :] + first * dd_rho,
            by_b + first * curve,
        )
        inputs = jnp.where(is_a, today[None], q[None]) - target[None]
        return (target + a * (today - target) + b * (q - target), inputs + b * slopes, slopes + b * curves), totals

    zeros = jnp.zeros((2, *target.shape), target.dtype)
    blank = zeros[0, 0], zeros[:, 0], zeros[:, :2], zeros[:, 0]
    _, (loss, gradient, outer, by_b) = repeat(len(products), add, ((target, zeros, zeros), blank))
    column = jnp.where(~is_a.swapaxes(0, 1), by_b[:, None], 0)
    return Quadratic(loss, gradient, outer + column + column.swapaxes(0, 1))
