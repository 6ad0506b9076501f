"""A cheap forecast of the optimal face, for large problems in which many weights change breakpoint.

An active-set search needs about one solve for each such weight. A primal-dual interior-point method moves
them all at once. Its Newton steps use the exact gradient, but only a diagonal plus low-rank model of H, so
none factorises an N × N matrix. The result is only a starting guess: the search makes it exact.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Flag, Integer, Matrix, Scalar, Vector, diagonal, diagonal_matrix, negligible
from mcalloc.linalg.factorisations import solve
from mcalloc.linalg.qp.problem import Levels, Problem

_RANK = 8
# The model leaves out some curvature, so steps on it would overshoot.
_DAMPING = 1.3
_MOST_STEPS = 30
_GAP_REDUCTION = 1e-7
_LEAST_CENTRING = 0.1
# Stand-ins for limits that are infinite, as distances from the guess.
_FAR_WEIGHT, _FAR_ROW = 1.0, 10.0


class _Segments(NamedTuple):
    """The variables, each in a box: every weight's stretches between breakpoints, lowest first, and then each row.

    A weight is its floor plus its segments. Convexity fills them in order, so every L1 term is linear in them.
    """

    starts: Array
    ends: Array
    n_assets: int
    n_rows: int

    @classmethod
    def of(cls, problem: Problem, levels: Levels) -> "_Segments":
        n = problem.size
        far = np.where(np.arange(len(levels)) < n, _FAR_WEIGHT, _FAR_ROW).astype(levels.dtype)
        inside = jnp.clip(levels, problem.floor, problem.ceiling)
        floor, ceiling = jnp.maximum(problem.floor, inside - far), jnp.minimum(problem.ceiling, inside + far)
        inner = [jnp.clip(point, floor, ceiling)[:n] for point in problem.breakpoints()[2:]]
        inner = [jnp.minimum(*inner), jnp.maximum(*inner)] if len(inner) == 2 else inner
        starts = jnp.concatenate([floor[:n], *inner, floor[n:]])
        return cls(starts, jnp.concatenate([*inner, ceiling]), n, len(levels) - n)

    def spread(self, by_asset: Array) -> Array:
        """An asset's value for each of its segments, and zero for the rows."""
        tiled = jnp.tile(by_asset, (len(self.starts) - self.n_rows) // self.n_assets)
        return jnp.pad(tiled, [(0, 0)] * (by_asset.ndim - 1) + [(0, self.n_rows)])

    def stacked(self, values: Array) -> Array:
        return values[: -self.n_rows].reshape(-1, self.n_assets)

    def signs(self, centre: Vector) -> Array:
        """The slopes of ‖w − centre‖₁."""
        ones = self.spread(jnp.ones_like(centre))
        return jnp.where(self.starts >= self.spread(centre), ones, -ones)

    def levels(self, points: Array) -> Levels:
        """From a point in each box. A weight whose segments are all full or empty lands exactly on a breakpoint."""
        weights, *higher = self.stacked(points)
        for point, start in zip(higher, self.stacked(self.starts)[1:], strict=True):
            weights = jnp.where(weights == start, point, weights + (point - start))
        return jnp.concatenate([weights, points[-self.n_rows :]])


class _Iterate(NamedTuple):
    steps: Integer
    x: Array  # how far along each segment
    lower_duals: Array
    upper_duals: Array
    gap: Scalar  # the average of each dual times its slack
    step_length: Scalar


def forecast_levels(problem: Problem, guess: Vector) -> Levels:
    """Levels near the optimum, exactly on the breakpoints that they are heading for."""
    n, dtype = problem.size, guess.dtype
    levels = problem.levels(jnp.clip(guess, problem.floor[:n], problem.ceiling[:n]))
    segments = _Segments.of(problem, levels)
    starts, ends, _, n_rows = segments
    is_open = ends - starts > problem.tolerance
    widths = jnp.where(is_open, ends - starts, 1)

    # The constraints are rows @ x + offsets = 0: each row equals its own variable.
    rows = jnp.concatenate([segments.spread(problem.rows), *(segments.signs(c)[None] for c in problem.centres)])
    rows = rows - jnp.eye(n_rows, len(starts), len(starts) - n_rows, dtype)
    offsets = problem.levels(starts[:n])[n:] - starts[-n_rows:]
    costs = -segments.spread(problem.linear)
    if problem.holdings is not None and problem.penalty is not None:
        costs = costs + problem.penalty * segments.signs(problem.holdings)

    def gradient_at(x: Array) -> Array:
        weights = starts[:n] + segments.stacked(x).sum(axis=0)
        return segments.spread(problem.hessian @ problem.active(weights)) + costs

    # By Woodbury's identity, the factors join the rows in one small Schur complement.
    loadings, core, specific = _low_rank_model(problem.hessian)
    normals, curvature = jnp.concatenate([segments.spread(loadings), rows]), segments.spread(_DAMPING * specific)

    def improve(now: _Iterate) -> _Iterate:
        x, room, lower, upper = now.x, widths - now.x, now.lower_duals, now.upper_duals
        barrier = now.gap * jnp.maximum(_LEAST_CENTRING, (1 - now.step_length) ** 2)
        inverse_diagonal = jnp.where(is_open, 1 / (curvature + lower / x + upper / room), 0)
        filled = jnp.where(is_open, x, 0)
        right_side = barrier / x - barrier / room - gradient_at(filled)
        scaled = normals * inverse_diagonal[None, :]
        schur = _regularised(scaled @ normals.T + jnp.pad(core, (0, n_rows)))
        multipliers = solve(schur, scaled @ right_side + jnp.pad(rows @ filled + offsets, (_RANK, 0)))
        move = inverse_diagonal * (right_side - multipliers @ normals)
        lower_move, upper_move = (barrier - lower * move) / x - lower, (barrier + upper * move) / room - upper
        primal, dual = _step_length(-move / x, move / room), _step_length(-lower_move / lower, -upper_move / upper)
        x, lower, upper = x + primal * move, lower + dual * lower_move, upper + dual * upper_move
        gap = jnp.where(is_open, x * lower + (widths - x) * upper, 0).sum() / (2 * is_open.sum(dtype=dtype))
        return _Iterate(now.steps + 1, x, lower, upper, gap, jnp.minimum(primal, dual))

    def going(now: _Iterate) -> Flag:
        return (now.steps < _MOST_STEPS) & (now.gap > max(_GAP_REDUCTION, problem.tolerance) * gap)

    inset = jnp.minimum(1 / n, widths / 2)
    x = jnp.clip(segments.spread(levels[:n]).at[-n_rows:].set(levels[n:]) - starts, inset, widths - inset)
    gap = jnp.abs(gradient_at(jnp.where(is_open, x, 0))).mean() / n
    end = lax.while_loop(
        going, improve, _Iterate(jnp.int32(0), x, gap / x, gap / (widths - x), gap, jnp.ones_like(gap))
    )

    # A variable is heading for an end of its box if its duals would push it all the way there.
    pushed = end.x + (end.upper_duals - end.lower_duals) / jnp.where(curvature > 0, curvature, 1 / n)
    points = jnp.where((pushed >= widths) | ~is_open, ends, jnp.where(pushed <= 0, starts, starts + end.x))
    forecast = segments.levels(points)
    return jnp.where(jnp.isfinite(forecast.sum()), forecast, levels)


def _step_length(*shares_used: Array) -> Scalar:
    """The longest step, up to 1, that stops just short of every boundary."""
    return 1 / jnp.maximum(1, 1.01 * jnp.maximum(*shares_used).max())


def _regularised(matrix: Array) -> Array:
    """Definite even if its rows are dependent. That bends only the forecast, never the answer."""
    return matrix + diagonal_matrix(10 * negligible(matrix.dtype) * diagonal(matrix) + jnp.finfo(matrix.dtype).eps ** 2)


def _low_rank_model(hessian: Matrix) -> tuple[Array, Array, Vector]:
    """Y, C and d with H ≈ Y'C⁻¹Y + diag(d): Nyström's approximation, after one step of the power method."""
    sketch = (np.arange(len(hessian)) % _RANK == np.arange(_RANK)[:, None]).astype(hessian.dtype) @ hessian
    loadings = sketch @ hessian
    core = _regularised(loadings @ sketch.T)
    specific = diagonal(hessian) - (solve(core, loadings.T).T * loadings).sum(axis=0)
    return loadings, core, jnp.maximum(specific, 0.01 * diagonal(hessian))
