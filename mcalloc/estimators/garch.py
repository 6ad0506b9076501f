"""GARCH(1, 1) by Gaussian quasi-maximum likelihood (Bollerslev 1986), for every column at once."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from mcalloc.core.arrays import Integer, Returns, Vector, entry, repeat, safe_divide, with_entry
from mcalloc.estimators.trust_region import Points, Quadratic, in_box_coordinates, least, minimise

# (α, β) to start from, since the likelihood can have one peak for short memory and another for long.
_STARTS = (0.015, 0.05, 0.1, 0.2, 0.04, 0.08, 0.12, 0.2), (0.975, 0.93, 0.88, 0.75, 0.9, 0.8, 0.55, 0.1)
# The variance before the first row averages the first squares, as in the `arch` package.
_BACKCAST_ROWS, _BACKCAST_DECAY = 75, 0.94
_LEAST_OMEGA, _MOST_OMEGA = 1e-8, 10.0


class Garch(NamedTuple):
    """hₜ = ω + α e²ₜ₋₁ + β hₜ₋₁ for each column, with α + β ≤ 1."""

    omega: Vector
    alpha: Vector
    beta: Vector
    log_likelihood: Vector
    residuals: Returns  # e / √h
    forecast: Vector  # h for the next row
    converged: Bool[Array, " assets"]
    explosive: Bool[Array, " assets"]
    steps: Integer


def fit_garch(errors: Returns) -> Garch:
    """From returns less their means. A column of zeros gets zeros for its residuals and forecast."""
    n_rows = len(errors)
    variances = (errors**2).mean(axis=0)
    squares = jnp.where(variances > 0, safe_divide(errors**2, variances[None, :]), 1)
    decay = _BACKCAST_DECAY ** np.arange(min(n_rows, _BACKCAST_ROWS))
    backcast = jnp.asarray(decay / decay.sum(), errors.dtype) @ squares[: len(decay)]

    def scales(point: Points) -> Points:
        return jnp.stack([2 * point[0] + 1e-3, *[jnp.full_like(backcast, 0.2)] * 2])

    bounds = jnp.asarray([[_LEAST_OMEGA, 0, 0], [_MOST_OMEGA, 1, 1]], errors.dtype)[:, :, None]
    found = minimise(
        lambda point: in_box_coordinates(_expansion(*_natural(point), squares, backcast), point, 1.0),
        _start(squares, backcast),
        (bounds[0], bounds[1]),
        scales,
        n_rows,
    )
    omega, alpha, beta = _natural(found.point)

    def filtered(t: Integer, carry: tuple[Vector, Returns]) -> tuple[Vector, Returns]:
        return omega + alpha * entry(squares, t) + beta * carry[0], with_entry(carry[1], t, carry[0])

    forecast, path = repeat(n_rows, filtered, (omega + (alpha + beta) * backcast, jnp.zeros_like(squares)))
    scaled = variances[None, :] * path
    explosive = (alpha + beta > 0.999) & _keeps_doubling(errors)
    log_likelihood = -found.value - n_rows / 2 * jnp.log(2 * math.pi * variances)
    residuals = safe_divide(errors, jnp.sqrt(scaled))
    omega, forecast = omega * variances, forecast * variances
    return Garch(omega, alpha, beta, log_likelihood, residuals, forecast, found.converged, explosive, found.steps)


def _keeps_doubling(errors: Returns) -> Bool[Array, " assets"]:
    """Whether the moves at least double from each quarter of the rows to the next.

    α + β = 1 alone proves little, since one shift in the level of volatility gives it, as in any bill fund.
    """
    # Differences, since the mean of a series that explodes swamps its early rows.
    moves, quarter = jnp.abs(errors[1:] - errors[:-1]), (len(errors) - 1) // 4
    sizes = moves[len(moves) - 4 * quarter :].reshape(4, quarter, errors.shape[1]).sum(axis=1)
    return jnp.all(sizes[1:] > 2 * sizes[:-1], axis=0)


def _natural(point: Points) -> tuple[Vector, Vector, Vector]:
    return point[0], point[1], point[2] * (1 - point[1])


def _start(squares: Returns, backcast: Vector) -> Points:
    alpha, beta = jnp.asarray(_STARTS, squares.dtype)[:, :, None]
    omega = 1 - alpha - beta

    def add(t: Integer, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        variance, loss = carry
        square = entry(squares, t)[None, :]
        return omega + alpha * square + beta * variance, loss + jnp.log(variance) + square / variance

    first = omega + (alpha + beta) * backcast[None, :]
    _, losses = repeat(len(squares), add, (first, jnp.zeros_like(first)))
    return least(jnp.stack([omega, alpha, beta / (1 - alpha)]), losses)


def _expansion(omega: Vector, alpha: Vector, beta: Vector, squares: Returns, backcast: Vector) -> Quadratic:
    """Minus the log-likelihood and its exact derivatives by (ω, α, β), in one pass.

    Of the variance's second derivatives, only those that involve β are not zero.
    """
    is_omega, is_alpha, is_beta = np.eye(3, dtype=bool)[:, :, None]

    def inputs(square: Vector, variance: Vector) -> Points:
        return jnp.where(is_omega, 1, jnp.where(is_alpha, square[None, :], variance[None, :]))

    def add(t: Integer, carry: Any) -> Any:
        (variance, slopes, curves), (loss, gradient, outer, by_beta) = carry
        square, precision = entry(squares, t), 1 / variance
        ratio = square * precision
        first, second = (1 - ratio) * precision, (2 * ratio - 1) * precision**2
        totals = (
            loss + jnp.log(variance) + ratio,
            gradient + first * slopes,
            outer + (second * slopes)[:, None] * slopes[None, :],
            by_beta + first * curves,
        )
        following = omega + alpha * square + beta * variance
        return (following, inputs(square, variance) + beta * slopes, slopes + beta * curves), totals

    slopes = inputs(backcast, backcast)
    zeros = jnp.zeros_like(slopes)
    blank = zeros[0], zeros, jnp.zeros((3, *zeros.shape), zeros.dtype), zeros
    _, (loss, gradient, outer, by_beta) = repeat(
        len(squares), add, ((omega + (alpha + beta) * backcast, slopes, zeros), blank)
    )
    # `curves` holds half of ∂²h/∂β², so adding the column and the row gives all of it.
    column = jnp.where(is_beta[None], by_beta[:, None], 0)
    return Quadratic(loss / 2, gradient / 2, (outer + column + column.swapaxes(0, 1)) / 2)
