"""Estimating a market from a history: the host code behind each market's `.fit`."""

import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from mcalloc import engine
from mcalloc.core.arrays import Integer, Matrix, Returns, Vector, diagonal, outer
from mcalloc.core.requirements import methods_in
from mcalloc.core.rng import Rng
from mcalloc.core.settings import require_kind
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.core.words import named
from mcalloc.errors import EstimationError, InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.bayes_stein import BayesStein
from mcalloc.estimators.dcc import DCC, LEAST_ROWS, DccFit
from mcalloc.estimators.ledoit_wolf import LedoitWolf
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.estimators.quadratic_inverse import QuadraticInverse
from mcalloc.io.frames import MAX_ASSETS, as_table
from mcalloc.linalg import solve
from mcalloc.sample import Rows, sample_of
from mcalloc.studies.arguments import rng_from
from mcalloc.studies.posterior.conjugate import posterior

__all__ = ["MAX_ASSETS", "as_table", "fit_dcc", "fit_dof", "fit_moments", "posterior"]

_FOLDS = 5
_MOST_DOF = 200.0
# With α + β nearer 1, a variance owes its mean to a few paths in a million, and the rest fade away.
_MOST_PERSISTENCE = 0.995


class Fitted(NamedTuple):
    mean: Any
    cov: Any
    origin: str
    history: np.ndarray


def _default_estimator() -> AbstractEstimator:
    # Sample moments exaggerate how much assets differ, and as the truth they would flatter optimisers.
    return PlugIn(BayesStein(), QuadraticInverse())


def fit_moments(returns: Any, estimator: AbstractEstimator | None) -> Fitted:
    table = as_table(returns)
    estimator = _default_estimator() if estimator is None else estimator
    require_kind(estimator, AbstractEstimator, "estimator", "PlugIn()")
    mean, cov, status = engine.call(_moments, estimator.bind(table.names).require_undated(), table.values, rng_from(0))
    if status:
        raise EstimationError(f"cannot fit a market: {Status(int(status)).message}")
    names = " and ".join(type(method).__name__ for method in methods_in(estimator) if type(method) is not PlugIn)
    origin = f"fitted to {len(table.values)} periods by {names or 'the sample moments'}"
    return Fitted(table.vector(mean), table.matrix(cov), origin, table.values.copy())


def _moments(estimator: AbstractEstimator, rows: Returns, rng: Rng) -> tuple[Vector, Matrix, Integer]:
    moments = estimator.checked_estimate(sample_of(Rows(rows), rng=rng))
    singular = fail_if(moments.covariance.is_singular(), Status.SINGULAR)
    return moments.mean, moments.cov, first_failure(moments.status, singular)


def _distances(fitted_to: Returns, held_out: Returns) -> Vector:
    moments = LedoitWolf().checked_estimate(sample_of(Rows(fitted_to)))
    residuals = held_out - moments.mean[None, :]
    return (residuals * moments.covariance.solve(residuals)).sum(axis=1)


def fit_dof(values: np.ndarray) -> float:
    """Maximum likelihood on Mahalanobis distances, which are F-distributed up to scale.

    Each row is measured by a fit that left it out, since a fit stretches to cover its own outliers.
    """
    n_periods, n_assets = values.shape
    if n_periods < 4 * _FOLDS:
        raise InputError(f"estimating dof needs at least {4 * _FOLDS} periods: pass dof=")
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    folds = np.arange(n_periods // _FOLDS * _FOLDS).reshape(-1, _FOLDS).T
    distances = np.concatenate([engine.call(_distances, np.delete(standard, k, axis=0), standard[k]) for k in folds])

    dof = _likeliest_dof(distances, n_assets, free_scale=True)
    if dof <= 2:
        raise EstimationError(f"the tails fit dof = {dof:.2f}, where the variance is infinite: pass a dof= above 2")
    return dof


def _likeliest_dof(distances: np.ndarray, n_assets: int, *, free_scale: bool) -> float:
    """From squared Mahalanobis distances. Unless the scale is free, the covariance that measured them is right."""
    from scipy import optimize, special  # slow to import, and seldom needed

    def misfit(logs: np.ndarray) -> float:
        dof = np.exp(logs[0])
        spread = dof * np.exp(logs[1]) if free_scale else dof - 2
        normaliser = special.betaln(n_assets / 2, dof / 2) + n_assets / 2 * np.log(spread)
        return normaliser + (dof + n_assets) / 2 * np.log1p(distances / spread).mean()

    bounds = [(0 if free_scale else np.log(2.1), np.log(_MOST_DOF)), (-20, 20)]
    return float(np.exp(optimize.minimize(misfit, [2.0, 0.0], bounds=bounds).x[0]))


def fit_dcc(returns: Any, target: AbstractEstimator | None, dof: float | None) -> dict[str, Any]:
    """The arguments of a `GarchMarket`."""
    table = as_table(returns)
    n_periods, n_assets = table.values.shape
    if n_periods < LEAST_ROWS:
        raise InputError(f"fitting a GARCH market needs at least {LEAST_ROWS} periods, and suits some hundreds")
    model = DCC(target).bind(table.names).require_undated()
    fit, mean, distances, status = engine.call(_dcc, model, table.values, rng_from(0))
    garch = fit.garch

    def flagged(flags: np.ndarray) -> str:
        return named(itertools.compress(table.names, flags))

    if status == Status.NOT_STATIONARY:
        raise EstimationError(
            f"cannot fit a market: the variance of {flagged(garch.explosive)} grows without limit, so it is not "
            "stationary. Check that these are returns and not prices, or drop the asset"
        )
    if status == Status.NOT_CONVERGED:
        raise EstimationError(
            f"cannot fit a market: the GARCH fit of {flagged(~garch.converged) or 'the correlations'} did not "
            "converge. Use more periods, or StudentTMarket.fit"
        )
    if status:
        raise EstimationError(f"cannot fit a market: {Status(int(status)).message}")
    scale = _MOST_PERSISTENCE / np.maximum(garch.alpha + garch.beta, _MOST_PERSISTENCE)
    held = f", with persistence held at {_MOST_PERSISTENCE} for {flagged(scale < 1)}" if (scale < 1).any() else ""
    volatilities = table.values.std(axis=0)
    return {
        "mean": table.vector(mean),
        "cov": table.matrix(fit.target.matrix * np.outer(volatilities, volatilities)),
        "alpha": scale * garch.alpha,
        "beta": scale * garch.beta,
        "a": fit.a,
        "b": fit.b,
        "dof": _likeliest_dof(distances, n_assets, free_scale=False) if dof is None else dof,
        "origin": f"fitted to {n_periods} periods{held}",
        "history": table.values.copy(),
        "log_likelihood": table.vector(garch.log_likelihood),
    }


def _dcc(model: DCC, rows: Returns, rng: Rng) -> tuple[DccFit, Vector, Vector, Integer]:
    """The fit, the means, and each row's squared Mahalanobis distance under the covariance forecast for it."""
    sample = sample_of(Rows(rows), rng=rng)
    fit, moments = model.fit(sample), _default_estimator().checked_estimate(sample)
    anchor = (1 - fit.a - fit.b) * fit.target.matrix

    def measure(q: Matrix, z: Vector) -> tuple[Matrix, Any]:
        scaled = z * jnp.sqrt(diagonal(q))
        return anchor + fit.a * outer(z, z) + fit.b * q, scaled @ solve(q, scaled)

    _, distances = lax.scan(measure, fit.target.matrix, fit.residuals)
    singular = fail_if(fit.target.is_singular(), Status.SINGULAR)
    return fit, moments.mean, distances, first_failure(fit.status, moments.status, singular)
