"""Mehrotra's (1992) predictor-corrector method, with proximal regularisation (Friedlander and Orban 2012).

The regularisation damps each step without moving the solution. It lets equalities, repeated rows and
feasible sets with no interior all go through one Cholesky factorisation an iteration.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Flag, Integer, Scalar, choose, computed_once
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.linalg.lp.program import LinearProgram, Variables

_MOST_STEPS = 100
# A solution would have to be this large for a ray to be mistaken for a certificate.
_FAR = 1e6


class Solution(NamedTuple):
    x: Array
    status: Integer
    steps: Integer
    relaxing_helps: Flag  # it is infeasible, and its relaxed form is not


class _Point(NamedTuple):
    variables: Variables
    slacks: Array  # 1 where the constraint is an equality or is absent
    duals: Array


class _Constraints(NamedTuple):
    constants: Array
    present: Array
    inequality: Array

    @classmethod
    def of(cls, program: LinearProgram) -> "_Constraints":
        constants = program.constants()
        present = jnp.isfinite(constants)
        masks = (mask.astype(constants.dtype) for mask in (present, present & ~program.equalities()))
        return computed_once(cls(jnp.where(present, constants, 0), *masks))

    def shortfall(self, program: LinearProgram, point: _Point) -> Array:
        """The primal residual."""
        return self.inequality * point.slacks - self.present * (program.times(point.variables) + self.constants)

    def stiffness(self, point: _Point) -> Array:
        """Dual over slack, which the regularisation keeps finite even for an equality."""
        duals = jnp.where(self.inequality > 0, point.duals, self.present)
        return duals / (self.inequality * point.slacks + 3 * _tolerance(duals) * duals + (1 - self.present))


def minimise(program: LinearProgram, guess: Array, relaxed: LinearProgram | None = None) -> Solution:
    """The optimum, from a guess that need not be feasible. Of several equally good, one in their midst.

    If the program is infeasible, `relaxed`, which has the same structure, is tried to find out why.
    """
    fixed, relaxed, guess = lax.stop_gradient((program, relaxed, guess))
    if relaxed is None:
        point, status, steps = _search(fixed, guess)
        return Solution(_attached(program, point), status, steps, jnp.asarray(False))

    # A loop of one or two passes compiles one copy of the search.
    def unexplained(state: Any) -> Flag:
        passes, (_, status, _) = state
        return (passes == 0) | ((passes == 1) & (status == Status.INFEASIBLE.value))

    search = jax.jit(_search)
    blank = jax.tree.map(jnp.zeros_like, search.eval_shape(fixed, guess))

    def attempt(state: Any) -> Any:
        return state[0] + 1, search(choose(state[0] == 0, fixed, relaxed), guess)

    passes, (point, status, steps) = lax.while_loop(unexplained, attempt, (jnp.int32(0), blank))
    helps = (passes == 2) & (status != Status.INFEASIBLE.value)
    return Solution(_attached(program, point), first_failure(fail_if(helps, Status.INFEASIBLE), status), steps, helps)


@jax.custom_jvp
def _attached(program: LinearProgram, point: _Point) -> Array:
    return point.variables[0]


@_attached.defjvp
def _attached_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """At the solution, the derivative of a Newton step is the derivative of the solution."""
    program, point = primals
    stiffness = _Constraints.of(program).stiffness(point)
    solve = program.newton(stiffness, _tolerance(stiffness))

    def step(moved: LinearProgram) -> Array:
        pulls = zip(moved.costs(), moved.transposed_times(point.duals), strict=True)
        shortfall = _Constraints.of(moved).shortfall(moved, point)
        return solve(stiffness * shortfall, [cost - pull for cost, pull in pulls])[0][0]

    return point.variables[0], jax.jvp(step, (program,), (tangents[0],))[1]


class _Search(NamedTuple):
    steps: Integer
    point: _Point
    shortfall: Array
    best: _Point
    least_error: Scalar
    least_residuals: Array  # primal, then dual
    verdict: Integer


def _search(program: LinearProgram, guess: Array) -> tuple[_Point, Integer, Integer]:
    constraints, costs, tolerance = _Constraints.of(program), jnp.concatenate(program.costs()), _tolerance(guess)

    def step(search: _Search) -> _Search:
        point = computed_once(_advance(program, constraints, search.point, search.shortfall))
        shortfall, pull = constraints.shortfall(program, point), jnp.concatenate(program.transposed_times(point.duals))
        value, bound = costs @ jnp.concatenate(point.variables), -constraints.constants @ point.duals
        residuals = jnp.stack([jnp.abs(shortfall).max(), jnp.abs(costs - pull).max() / 100])
        gap = (constraints.inequality * point.slacks * point.duals).sum() / (0.01 + jnp.abs(value))
        error = jnp.maximum(residuals.max(), gap)
        # Farkas's certificates: the iterates have run off along a ray that proves there is no solution.
        verdict = first_failure(
            fail_if(jnp.abs(pull).max() < bound / _FAR, Status.INFEASIBLE),
            fail_if(residuals[0] + jnp.abs(constraints.constants).max() < -value / _FAR, Status.UNBOUNDED),
            fail_if(jnp.isnan(error) | (search.steps >= _MOST_STEPS), Status.NOT_CONVERGED),
        )
        best = choose(error < search.least_error, point, search.best)
        least = jnp.fmin(error, search.least_error), jnp.fmin(residuals, search.least_residuals)
        return _Search(search.steps + 1, point, shortfall, best, *least, verdict)

    start, unknown, zero = _start(program, constraints, guess), jnp.full(2, jnp.inf, guess.dtype), jnp.int32(0)
    end = lax.while_loop(
        lambda search: (search.least_error > tolerance) & (search.verdict == 0),
        step,
        _Search(zero, start, constraints.shortfall(program, start), start, unknown[0], unknown, zero),
    )
    # Each step removes a share of both residuals, so one that stays is a problem only just without a solution.
    stalled = (end.verdict == Status.NOT_CONVERGED.value) & (end.steps > 1) & (end.least_residuals > 100 * tolerance)
    status = first_failure(fail_if(stalled[0], Status.INFEASIBLE), fail_if(stalled[1], Status.UNBOUNDED), end.verdict)
    return end.best, jnp.where(end.least_error < 100 * tolerance, 0, status), end.steps


def _start(program: LinearProgram, constraints: _Constraints, guess: Array) -> _Point:
    """Clear of every boundary, with each slack times its dual the same. These margins need few steps on real data."""
    variables = [guess]
    for hinges in program.hinges:
        arms = hinges.times(guess) + hinges.offset
        variables.append(jnp.maximum(arms, hinges.slope * arms) + (0.2 if hinges.slope == 0 else 0.05))
    slacks = jnp.where(
        constraints.inequality > 0, jnp.maximum(program.times(variables) + constraints.constants, 0.1), 1
    )
    return _Point(variables, slacks, constraints.inequality * 0.5 * program.hinges[0].price / slacks)


def _advance(program: LinearProgram, constraints: _Constraints, point: _Point, shortfall: Array) -> _Point:
    (variables, slacks, duals), inequality = point, constraints.inequality
    stiffness, inverse = computed_once((constraints.stiffness(point), inequality / jnp.where(inequality > 0, duals, 1)))
    solve = program.newton(stiffness, _tolerance(duals))

    def direction(wanted: Array) -> tuple[_Point, Scalar, Scalar]:
        """The move to feasibility that adds `wanted` to each slack times its dual, and how fast each side shrinks."""
        targets = shortfall + wanted * inverse
        moves, image = solve(computed_once(stiffness * targets + duals), program.costs())
        d_duals = stiffness * (targets - image)
        d_slacks, d_duals = computed_once(((wanted - slacks * d_duals) * inverse, d_duals))
        return _Point(moves, d_slacks, d_duals), (-d_slacks / slacks).max(), (-d_duals * inverse).max()

    products = inequality * slacks * duals
    affine, *rates = direction(-products)
    primal, dual = (1 / jnp.maximum(rate, 1) for rate in rates)
    predicted = (inequality * (slacks + primal * affine.slacks) * (duals + dual * affine.duals)).sum()
    centring = (predicted / products.sum()) ** 3
    move, *rates = direction(centring * products.sum() / inequality.sum() - products - affine.slacks * affine.duals)
    # Stop short of the boundary, but by less as the prediction improves.
    reach = 1 - jnp.clip(centring, 1e-4, 1e-2)
    primal, dual = (reach / jnp.maximum(rate, reach) for rate in rates)
    variables = [old + primal * change for old, change in zip(variables, move.variables, strict=True)]
    return _Point(variables, slacks + primal * move.slacks, duals + dual * move.duals)


def _tolerance(like: Array) -> float:
    """1e-10 in float64. It is also the size of the regularisation."""
    return float(jnp.finfo(like.dtype).eps) ** 0.64
