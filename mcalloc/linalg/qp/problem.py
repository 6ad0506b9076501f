"""The quadratic program, and its exact solution on one face of the feasible set.

Weights and constraint rows are treated alike, as one vector of *levels*: the N weights, then the
value of each row, then the gross leverage if it is limited. The objective is quadratic between
*kinks*: the limits, zero under a leverage limit, and the holdings under a turnover penalty.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from mcalloc.core.arrays import Mask, Matrix, Scalar, Vector, negligible
from mcalloc.linalg.factorisations import solve

Levels = Float[Array, " levels"]


class Face(NamedTuple):
    """Each level is held at `low`, or is free on the smooth stretch from `low` to `high`."""

    held: Bool[Array, " levels"]
    low: Levels
    high: Levels


class Problem(eqx.Module):
    """Minimise ½w'Hw − q'w + penalty × ‖w − holdings‖₁ with every level between floor and ceiling.

    Tolerances assume that H and the rows are scaled to entries of about one.
    """

    hessian: Matrix
    linear: Vector
    rows: Float[Array, "rows assets"]
    floor: Levels
    ceiling: Levels
    holdings: Vector | None = None
    penalty: Scalar | None = None
    limits_leverage: bool = eqx.field(static=True, default=False)

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def tolerance(self) -> float:
        return negligible(self.linear.dtype)

    def slack(self, levels: Levels) -> Scalar:
        """How far a level may be from a kink and still count as on it. Rounding grows with the largest level."""
        return self.tolerance + 64 * jnp.finfo(levels.dtype).eps * jnp.abs(levels).max()

    def with_appetite(self, appetite: Scalar | float) -> "Problem":
        """The same problem with everything but the variance multiplied by `appetite`."""
        penalty = None if self.penalty is None else appetite * self.penalty
        return dataclasses.replace(self, linear=appetite * self.linear, penalty=penalty)

    def levels(self, weights: Vector) -> Levels:
        leverage = [jnp.abs(weights).sum()[None]] if self.limits_leverage else []
        return jnp.concatenate([weights, self.rows @ weights, *leverage])

    def kinks(self) -> list[Levels]:
        inner = [] if self.holdings is None else [self.holdings]
        inner += [jnp.zeros_like(self.linear)] if self.limits_leverage else []
        # Rows have no inner kinks, so theirs repeat the floor.
        padded = [jnp.concatenate([kink, self.floor[self.size :]]) for kink in inner]
        return [self.floor, self.ceiling, *(jnp.clip(kink, self.floor, self.ceiling) for kink in padded)]

    def neighbours(self, levels: Levels) -> tuple[Levels, Levels]:
        """The nearest kinks strictly below and above, or infinity."""
        below, above = jnp.full_like(levels, -jnp.inf), jnp.full_like(levels, jnp.inf)
        for kink in self.kinks():
            below = jnp.where(kink < levels, jnp.maximum(below, kink), below)
            above = jnp.where(kink > levels, jnp.minimum(above, kink), above)
        return below, above

    def net_linear(self, face: Face) -> Vector:
        """q, less the slope of the turnover penalty on this face."""
        if self.holdings is None or self.penalty is None:
            return self.linear
        return self.linear - self.penalty * _side(face.low[: self.size] >= self.holdings, self.linear)

    def solve_on(self, face: Face) -> tuple[Levels, Levels, Levels]:
        """The best levels on the face, and the objective's slopes as a held level moves down or up.

        A free row outside its limits is pushed back by a force larger than any other, so a search
        can start from any weights within their bounds. NaN if the held rows are dependent.
        """
        n, dtype = self.size, self.linear.dtype
        free, active = ~face.held[:n], face.held[n:]
        signs = _side(face.low[:n] >= 0, self.linear)
        rows = jnp.concatenate([self.rows, signs[None]]) if self.limits_leverage else self.rows
        linear = self.net_linear(face)
        outside = (face.high > self.ceiling).astype(dtype) - (face.low < self.floor).astype(dtype)
        push = outside[n:] * (1 + lax.stop_gradient(jnp.abs(linear).max())) * float(jnp.finfo(dtype).eps) ** -0.5

        pinned = jnp.where(free, 0, face.low[:n])
        pull = linear - push @ rows - self.hessian @ pinned
        normals = jnp.where(active[:, None], rows, 0)
        wanted = jnp.where(active, face.low[n:], 0)
        # Adding ½‖normals w − wanted‖² changes nothing on the face, but keeps H's conditioning out of `coupling`.
        stiffened = len(rows) > 1
        if stiffened:
            pull = pull + (wanted - normals @ pinned) @ normals
        solved = _solve_free(self.hessian, free, jnp.concatenate([pull[None], normals]), stiffened)
        weights, responses = pinned + solved[0], solved[1:]
        identity = jnp.eye(len(rows), dtype=dtype)
        coupling = solve(normals @ responses.T + jnp.where(active[:, None], 0, identity), identity)
        multipliers = push
        # One pass is exact on paper. The others restore the digits that an ill-conditioned H costs.
        for _ in range(3):
            correction = coupling @ (normals @ weights - wanted)
            weights, multipliers = weights - correction @ responses, multipliers + correction

        up = self.hessian @ weights - linear + multipliers @ rows
        down = up
        if self.penalty is not None:
            down = down - jnp.where(face.low[:n] == self.holdings, 2 * self.penalty, 0)
        if self.limits_leverage:
            down = down - jnp.where(face.low[:n] == 0, 2 * multipliers[-1], 0)
        noise = jnp.abs(weights).max() + jnp.abs(linear).max() + jnp.abs(multipliers).max()
        margin = 8 * jnp.finfo(dtype).eps * noise
        return (
            jnp.concatenate([weights, rows @ weights]),
            margin - jnp.concatenate([down, -multipliers]),
            margin + jnp.concatenate([up, -multipliers]),
        )

    def attached(self, face: Face) -> Face:
        """The same face with held levels read from this problem, so that gradients reach its limits."""
        low = face.low
        for kink in reversed(self.kinks()):
            low = jnp.where(face.held & (face.low == kink), kink, low)
        return face._replace(low=low)


def _side(positive: Mask, like: Vector) -> Vector:
    return jnp.where(positive, jnp.ones_like(like), -1)


def _solve_free(hessian: Matrix, free: Mask, vectors: Array, stiffened: bool) -> Array:
    """Solve in the free weights alone, with zero for the rest.

    If `stiffened`, the matrix is H + R'R, where R is every vector but the first.
    """

    def masked(matrix: Matrix, keep: Mask, right: Array) -> Array:
        matrix = matrix + right[1:].T @ right[1:] if stiffened else matrix
        system = jnp.where(keep[:, None] & keep[None, :], matrix, jnp.eye(len(keep), dtype=matrix.dtype))
        return solve(system, jnp.where(keep[None, :], right, 0))

    size = len(free)
    if size < 40:
        return masked(hessian, free, vectors)
    slots = max(size // 6, 21)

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
