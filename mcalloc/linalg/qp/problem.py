"""The quadratic program, and its exact solution on one face of the feasible set.

Weights and constraints are treated alike, as one vector of *levels*: the N weights, then the value of
each row, then the leverage and the turnover if they are limited. The objective and the levels are
smooth between *breakpoints*: the limits, zero under a leverage limit, and the holdings. A *face* is a
working set: it holds some levels at a breakpoint, and keeps each of the others between two.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from mcalloc.core.arrays import Integer, Mask, Matrix, Scalar, Vector, negligible, repeat
from mcalloc.linalg.factorisations import solve

Levels = Float[Array, " levels"]

_WIDE_FROM = 80


class Face(NamedTuple):
    """Each level is held at `low`, or is free between the neighbouring breakpoints `low` and `high`."""

    held: Bool[Array, " levels"]
    low: Levels
    high: Levels


class Problem(eqx.Module):
    """Minimise ½a'Ha − q'a + penalty × ‖w − holdings‖₁ with every level between floor and ceiling.

    a is the weights w less any benchmark. Tolerances assume that H and the rows have entries of about one.
    """

    hessian: Matrix
    linear: Vector
    rows: Float[Array, "rows assets"]
    floor: Levels
    ceiling: Levels
    holdings: Vector | None = None
    penalty: Scalar | None = None
    benchmark: Vector | None = None
    limits_leverage: bool = eqx.field(static=True, default=False)
    limits_turnover: bool = eqx.field(static=True, default=False)

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def tolerance(self) -> float:
        return negligible(self.linear.dtype)

    @property
    def is_wide(self) -> bool:
        """Whether dozens of weights may be free, or differ from the guess: a large portfolio near a given one."""
        return self.size >= _WIDE_FROM and not (self.holdings is None and self.benchmark is None)

    @property
    def centres(self) -> list[Vector]:
        """The points from which an L1 distance is limited: zero for leverage, and the holdings for turnover."""
        leverage = [jnp.zeros_like(self.linear)] if self.limits_leverage else []
        return [*leverage, self.holdings] if self.limits_turnover and self.holdings is not None else leverage

    def slack(self, levels: Levels) -> Scalar:
        """How far a level may be from a breakpoint and still count as on it. Rounding grows with the largest level."""
        return self.tolerance + 64 * jnp.finfo(levels.dtype).eps * jnp.abs(levels).max()

    def with_risk_tolerance(self, risk_tolerance: Scalar | float) -> "Problem":
        """The same problem with everything but the variance multiplied by `risk_tolerance`."""
        penalty = None if self.penalty is None else risk_tolerance * self.penalty
        return dataclasses.replace(self, linear=risk_tolerance * self.linear, penalty=penalty)

    def active(self, weights: Vector) -> Vector:
        return weights if self.benchmark is None else weights - self.benchmark

    def variance(self, weights: Vector) -> Scalar:
        return self.active(weights) @ (self.hessian @ self.active(weights))

    def levels(self, weights: Vector) -> Levels:
        distances = [jnp.abs(weights - centre).sum()[None] for centre in self.centres]
        return jnp.concatenate([weights, self.rows @ weights, *distances])

    def breakpoints(self) -> list[Levels]:
        inner = [] if self.holdings is None else [self.holdings]
        inner += [jnp.zeros_like(self.linear)] if self.limits_leverage else []
        # Rows have no inner breakpoints, so theirs repeat the floor.
        padded = [jnp.concatenate([point, self.floor[self.size :]]) for point in inner]
        return [self.floor, self.ceiling, *(jnp.clip(point, self.floor, self.ceiling) for point in padded)]

    def neighbours(self, levels: Levels) -> tuple[Levels, Levels]:
        """The nearest breakpoints strictly below and above, or infinity."""
        below, above = jnp.full_like(levels, -jnp.inf), jnp.full_like(levels, jnp.inf)
        for point in self.breakpoints():
            below = jnp.where(point < levels, jnp.maximum(below, point), below)
            above = jnp.where(point > levels, jnp.minimum(above, point), above)
        return below, above

    def net_linear(self, face: Face) -> Vector:
        """q, less the slope of the turnover penalty on this face."""
        if self.holdings is None or self.penalty is None:
            return self.linear
        return self.linear - self.penalty * _signs(face, self.holdings)

    def solve_on(self, face: Face, loop: Callable[..., Any] = repeat) -> tuple[Levels, Levels, Levels]:
        """The best levels on the face, and the objective's slopes as a held level moves down or up.

        This is the range-space (Schur complement) solution of the KKT system. A free row outside its limits
        has a big-M penalty, so a search can start from any weights within their bounds. NaN if the held
        rows are dependent.
        """
        n, dtype = self.size, self.linear.dtype
        free, binding = ~face.held[:n], face.held[n:]
        rows, offsets = self._rows_on(face)
        linear = self.net_linear(face)
        outside = (face.high > self.ceiling).astype(dtype) - (face.low < self.floor).astype(dtype)
        big_m = outside[n:] * (1 + lax.stop_gradient(jnp.abs(linear).max())) * float(jnp.finfo(dtype).eps) ** -0.5

        pinned = jnp.where(free, 0, face.low[:n])
        right_side = linear - big_m @ rows - self.hessian @ self.active(pinned)
        normals = jnp.where(binding[:, None], rows, 0)
        targets = jnp.where(binding, face.low[n:] + offsets, 0)
        # Adding ½‖normals w − targets‖² changes nothing on the face, but keeps H's conditioning out of the complement.
        augmented = len(rows) > 1
        if augmented:
            right_side = right_side + (targets - normals @ pinned) @ normals
        slots = 2 * n // 5 if self.is_wide else max(n // 6, 21)
        solved = _solve_free(self.hessian, free, jnp.concatenate([right_side[None], normals]), augmented, slots)
        responses, identity = solved[1:], jnp.eye(len(rows), dtype=dtype)
        inverse_schur = solve(normals @ responses.T + jnp.where(binding[:, None], 0, identity), identity)

        def refine(_: Integer, solution: tuple[Vector, Array]) -> tuple[Vector, Array]:
            correction = inverse_schur @ (normals @ solution[0] - targets)
            return solution[0] - correction @ responses, solution[1] + correction

        # One pass is exact on paper. The others restore the digits that an ill-conditioned H costs.
        weights, multipliers = loop(3, refine, (pinned + solved[0], big_m))

        up = down = self.hessian @ self.active(weights) - linear + multipliers @ rows
        # On a breakpoint, the signs are those of a move up. A move down reverses them.
        if self.penalty is not None:
            down = down - jnp.where(face.low[:n] == self.holdings, 2 * self.penalty, 0)
        for index, centre in enumerate(self.centres, len(self.rows)):
            down = down - jnp.where(face.low[:n] == centre, 2 * multipliers[index], 0)
        scale = jnp.abs(weights).max() + jnp.abs(linear).max() + jnp.abs(multipliers).max()
        rounding = 8 * jnp.finfo(dtype).eps * scale
        return (
            jnp.concatenate([weights, rows @ weights - offsets]),
            rounding - jnp.concatenate([down, -multipliers]),
            rounding + jnp.concatenate([up, -multipliers]),
        )

    def _rows_on(self, face: Face) -> tuple[Array, Array | float]:
        """On a face, an L1 distance is linear too: every level but the weights is rows @ w − offsets."""
        if not self.centres:
            return self.rows, 0.0
        centres = jnp.stack(self.centres)
        signs = jnp.stack([_signs(face, centre) for centre in self.centres])
        offsets = jnp.concatenate([jnp.zeros_like(self.rows[:, 0]), (signs * centres).sum(axis=1)])
        return jnp.concatenate([self.rows, signs]), offsets

    def attached(self, face: Face) -> Face:
        """The same face with held levels read from this problem, so that gradients reach its limits."""
        low = face.low
        for point in reversed(self.breakpoints()):
            low = jnp.where(face.held & (face.low == point), point, low)
        return face._replace(low=low)


def _signs(face: Face, centre: Vector) -> Vector:
    return jnp.where(face.low[: len(centre)] >= centre, jnp.ones_like(centre), -1)


def _solve_free(hessian: Matrix, free: Mask, vectors: Array, augmented: bool, slots: int) -> Array:
    """Solve in the free weights alone, with zero for the rest. It is cheap if they fit in `slots`.

    If `augmented`, the matrix is H + R'R, where R is every vector but the first.
    """

    def masked(matrix: Matrix, keep: Mask, right: Array) -> Array:
        matrix = matrix + right[1:].T @ right[1:] if augmented else matrix
        system = jnp.where(keep[:, None] & keep[None, :], matrix, jnp.eye(len(keep), dtype=matrix.dtype))
        return solve(system, jnp.where(keep[None, :], right, 0))

    size = len(free)
    if size < 40:
        return masked(hessian, free, vectors)

    def gathered() -> Array:
        rank = jnp.cumsum(free, dtype=jnp.int32) - 1
        chosen = (
            jnp.zeros(slots, jnp.int32)
            .at[jnp.where(free, rank, slots)]
            .set(jnp.arange(size, dtype=jnp.int32), mode="drop")
        )
        small = masked(hessian[chosen][:, chosen], jnp.arange(slots, dtype=rank.dtype) <= rank[-1], vectors[:, chosen])
        return jnp.where(free[None, :], small[:, jnp.clip(rank, 0, slots - 1)], 0)

    # Bounded portfolios hold few assets, and a solve costs the cube of its size.
    return lax.cond(free.sum() <= slots, gathered, lambda: masked(hessian, free, vectors))
