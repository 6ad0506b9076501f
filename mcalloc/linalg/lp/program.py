"""The linear program, and the Newton system that its structure makes small.

Each hinge gets an auxiliary variable that lies above both of its arms. These touch only one another's
cap, so they are eliminated by formula, and what is factorised has the size of x however many hinges there are.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc.core.arrays import Scalar, computed_once, diagonal, diagonal_matrix, outer
from mcalloc.linalg.factorisations import cholesky, solve_lower

# x, then the auxiliary variables of each sum of hinges.
Variables = list[Array]


class Hinges(eqx.Module):
    """Σ max(e, slope × e) over the entries of e = Mx + offset. It costs `price` a unit, and may not exceed `cap`."""

    matrix: Array  # M, or its diagonal
    offset: Array
    price: Scalar
    cap: Scalar | None
    slope: float = eqx.field(static=True)  # 0 for the positive part, −1 for the absolute value

    def times(self, x: Array) -> Array:
        return self.matrix * x if self.matrix.ndim == 1 else self.matrix @ x

    def transposed_times(self, values: Array) -> Array:
        return self.matrix * values if self.matrix.ndim == 1 else values @ self.matrix

    def products(self, weights: Array) -> Array:
        """M' diag(weights) M."""
        if self.matrix.ndim == 1:
            return diagonal_matrix(weights * self.matrix**2)
        return computed_once(self.matrix.T * weights[None, :]) @ self.matrix


class LinearProgram(eqx.Module):
    """Minimise cost'x and the priced hinges, with x and then `rows` @ x between `floor` and `ceiling`.

    A limit may be infinite, and equal limits make an equality. Tolerances assume entries of about one.
    The constraints are one vector, Gv + h ≥ 0: the floors, the ceilings, then each sum's two arms and its cap.
    """

    cost: Array
    rows: Array
    floor: Array
    ceiling: Array
    hinges: tuple[Hinges, ...]

    def costs(self) -> Variables:
        return [self.cost, *(jnp.full_like(h.offset, h.price) for h in self.hinges)]

    def constants(self) -> Array:
        """h, which is infinite for a constraint that is absent. An equality keeps only its floor."""
        parts = [-self.floor, jnp.where(self.floor == self.ceiling, jnp.inf, self.ceiling)]
        for h in self.hinges:
            parts += [-h.offset, -h.slope * h.offset, jnp.full(1, jnp.inf if h.cap is None else h.cap, self.cost.dtype)]
        return jnp.concatenate(parts)

    def equalities(self) -> Array:
        return jnp.pad(self.floor == self.ceiling, (0, len(self.constants()) - len(self.floor)))

    def times(self, variables: Variables, images: list[Array] | None = None) -> Array:
        """Gv. `images` holds each Mx, if they are known."""
        x, *auxiliaries = variables
        levels = jnp.concatenate([x, self.rows @ x])
        parts = [levels, -levels]
        for h, u, e in zip(self.hinges, auxiliaries, images or [h.times(x) for h in self.hinges], strict=True):
            parts += [u - e, u - h.slope * e, jnp.zeros(1, u.dtype) if h.cap is None else -u.sum()[None]]
        return computed_once(jnp.concatenate(parts))

    def transposed_times(self, duals: Array) -> Variables:
        """G'z."""
        floors, ceilings, sums = self._split(duals)
        on_x = self._on_x(floors - ceilings)
        for h, (upper, lower, _) in zip(self.hinges, sums, strict=True):
            on_x = on_x - h.transposed_times(upper + h.slope * lower)
        return [on_x, *(upper + lower - cap for upper, lower, cap in sums)]

    def newton(self, stiffness: Array, damping: float) -> Callable[[Array, Variables], tuple[Variables, Array]]:
        """Factorise G'DG for D = diag(stiffness). The result maps (t, c) to the v with G'DGv = G't − c, and Gv."""
        floors, ceilings, sums = self._split(stiffness)
        size, on_levels = len(self.cost), floors + ceilings
        matrix = diagonal_matrix(on_levels[:size] + damping)
        matrix = matrix + (self.rows.T * on_levels[None, size:]) @ self.rows
        blocks = [_Eliminated.of(h, *parts) for h, parts in zip(self.hinges, sums, strict=True)]
        for h, block in zip(self.hinges, blocks, strict=True):
            matrix = matrix + h.products(block.curvature)
            if block.coupling is not None:
                pull = h.transposed_times(block.cross * block.compliance)
                matrix = matrix + block.coupling * outer(pull, pull)
        # Rounding in the stiff directions would swamp the others and make a pivot negative.
        factor = cholesky(matrix + diagonal_matrix(size * jnp.finfo(matrix.dtype).eps * diagonal(matrix)))
        # Reversed on both axes, the upper factor is lower triangular too.
        mirrored = factor.T[::-1, ::-1]

        def solve(targets: Array, costs: Variables) -> tuple[Variables, Array]:
            floors, ceilings, sums = self._split(targets)
            right, loads = self._on_x(floors - ceilings) - costs[0], []
            for h, block, (upper, lower, cap), cost in zip(self.hinges, blocks, sums, costs[1:], strict=True):
                loads.append(upper + lower - cap - cost)
                right = right + h.transposed_times(block.cross * block.solve(loads[-1]) - upper - h.slope * lower)
            x = solve_lower(mirrored, solve_lower(factor, right[:, None])[::-1])[::-1, 0]
            images = [h.times(x) for h in self.hinges]
            variables = [x, *(b.solve(load + b.cross * e) for b, load, e in zip(blocks, loads, images, strict=True))]
            return variables, self.times(variables, images)

        return solve

    def _on_x(self, on_levels: Array) -> Array:
        return on_levels[: len(self.cost)] + on_levels[len(self.cost) :] @ self.rows

    def _split(self, values: Array) -> tuple[Array, Array, list[tuple[Array, Array, Scalar]]]:
        sizes = [len(self.floor)] * 2 + [size for h in self.hinges for size in (len(h.offset), len(h.offset), 1)]
        floors, ceilings, *rest = jnp.split(values, np.cumsum(sizes[:-1]))
        return floors, ceilings, [(rest[k], rest[k + 1], rest[k + 2][0]) for k in range(0, len(rest), 3)]


class _Eliminated(NamedTuple):
    """One sum's auxiliary variables, whose block of G'DG is a diagonal plus the cap's rank one."""

    compliance: Array  # the inverse of that diagonal
    coupling: Scalar | None  # what the cap contributes, by Sherman and Morrison
    cross: Array  # the block between them and e
    curvature: Array  # what is left on e once they are gone

    @classmethod
    def of(cls, hinges: Hinges, upper: Array, lower: Array, cap: Scalar) -> "_Eliminated":
        compliance = 1 / (upper + lower)
        curvature = (1 - hinges.slope) ** 2 * upper * lower * compliance
        coupling = None if hinges.cap is None else cap / (1 + cap * compliance.sum())
        return cls(*computed_once((compliance, coupling, upper + hinges.slope * lower, curvature)))

    def solve(self, load: Array) -> Array:
        shared = 0 if self.coupling is None else self.coupling * (load @ self.compliance)
        return (load - shared) * self.compliance
