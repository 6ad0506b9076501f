"""Finding the optimal face.

Block pivoting changes every wrong guess at once and usually ends in a few solves, but it can
cycle. So it gets a fixed number of tries, and a primal active-set method finishes from there: that
one changes a single level at a time and never raises the objective.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from mcalloc.core.arrays import Flag, Integer, Vector, choose
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.linalg.qp.problem import Face, Levels, Problem

_BLOCK_TRIES = 12
_STALLS_BEFORE_BLANDS_RULE = 8


class Solution(NamedTuple):
    weights: Vector
    face: Face
    status: Integer


def minimise(problem: Problem, guess: Vector) -> tuple[Vector, Integer]:
    """The exact minimiser and a status. A good `guess` saves time and does not change the answer."""
    found = search(*lax.stop_gradient((problem, guess)))
    return differentiable(weights_on, problem, found.face, found.weights), found.status


def weights_on(problem: Problem, face: Face) -> Vector:
    return problem.solve_on(face)[0][: problem.size]


def differentiable(formula: Callable[[Problem, Face], Vector], problem: Problem, face: Face, weights: Vector) -> Vector:
    """`weights`, with the derivative of the formula that gives them on their face."""

    @jax.custom_jvp
    def known(problem: Problem, face: Face, weights: Vector) -> Vector:
        return weights

    @known.defjvp
    def known_jvp(primals: Any, tangents: Any) -> tuple[Vector, Vector]:
        problem, face, _ = primals
        return jax.jvp(lambda p: formula(p, p.attached(face)), (problem,), (tangents[0],))

    return known(problem, face, weights)


def search(problem: Problem, guess: Vector) -> Solution:
    levels, face, done = _pivot_in_blocks(problem, guess)
    levels, face = choose(done, (levels, face), _start(problem, levels[: problem.size]))
    levels, face, done = _descend(problem, levels, face, done)
    status = first_failure(
        fail_if(jnp.any(problem.floor > problem.ceiling), Status.INFEASIBLE),
        fail_if(~done, Status.NOT_CONVERGED),
        fail_if(jnp.any(_outside(problem, face)), Status.INFEASIBLE),
    )
    return Solution(jnp.clip(levels, face.low, face.high)[: problem.size], face, status)


def _start(problem: Problem, weights: Vector) -> tuple[Levels, Face]:
    """Weights within their bounds, held where they touch a kink, and every row free."""
    n = problem.size
    levels = problem.levels(jnp.clip(weights, problem.floor[:n], problem.ceiling[:n]))
    below, above = problem.neighbours(levels)
    held = jnp.any(jnp.stack([levels == kink for kink in problem.kinks()]), axis=0) & _is_weight(problem)
    face = Face(held, jnp.where(held, levels, below), jnp.where(held, levels, above))
    return levels, _admit_rows(problem, levels, face)


def _is_weight(problem: Problem) -> Bool[Array, " levels"]:
    return jnp.arange(len(problem.floor)) < problem.size


def _outside(problem: Problem, face: Face) -> Bool[Array, " levels"]:
    return (face.low < problem.floor) | (face.high > problem.ceiling)


def _admit_rows(problem: Problem, levels: Levels, face: Face) -> Face:
    """Stop pushing free rows that have come within their limits. They never leave them again."""
    slack = problem.slack(levels)
    within = (levels >= problem.floor - slack) & (levels <= problem.ceiling + slack)
    admit = within & ~face.held & ~_is_weight(problem)
    return Face(face.held, jnp.where(admit, problem.floor, face.low), jnp.where(admit, problem.ceiling, face.high))


def _hold(face: Face, which: Array, at: Levels) -> Face:
    return Face(face.held | which, jnp.where(which, at, face.low), jnp.where(which, at, face.high))


def _release(problem: Problem, face: Face, which: Array, upwards: Array) -> Face:
    below, above = problem.neighbours(face.low)
    return Face(
        face.held & ~which,
        jnp.where(which & ~upwards, below, face.low),
        jnp.where(which & upwards, above, face.high),
    )


class _Trial(NamedTuple):
    levels: Levels
    clipped: Levels
    overshoots: Bool[Array, " levels"]
    gain: Levels  # how fast the objective falls if a held level is released
    upwards: Bool[Array, " levels"]
    finite: Flag


def _try(problem: Problem, face: Face) -> _Trial:
    levels, slope_down, slope_up = problem.solve_on(face)
    clipped = jnp.clip(levels, face.low, face.high)
    gain_down = jnp.where(face.held & (face.low > problem.floor), -slope_down, 0)
    gain_up = jnp.where(face.held & (face.low < problem.ceiling), -slope_up, 0)
    # A level that the held ones already fix moves by rounding alone. Holding it too would make them dependent.
    overshoots = ~face.held & (jnp.abs(levels - clipped) > problem.slack(levels))
    gain = jnp.maximum(gain_down, gain_up)
    return _Trial(levels, clipped, overshoots, gain, gain_up > gain_down, jnp.isfinite(levels.sum()))


def _pivot_in_blocks(problem: Problem, guess: Vector) -> tuple[Levels, Face, Flag]:
    levels, face = _start(problem, guess)
    # Rows start held if they are equalities or the guess is at or past a limit.
    limit = jnp.where(levels >= problem.ceiling - problem.tolerance, problem.ceiling, problem.floor)
    tight = (levels <= problem.floor + problem.tolerance) | (limit == problem.ceiling)
    face = _hold(face, tight & ~_is_weight(problem), limit)

    def pivot(carry: Any) -> Any:
        tries, levels, face, _, _ = carry
        trial = _try(problem, face)
        wrong = trial.gain > 0
        done = trial.finite & ~jnp.any(trial.overshoots | wrong)
        face = _hold(_release(problem, face, wrong, trial.upwards), trial.overshoots, trial.clipped)
        return tries + 1, jnp.where(trial.finite, trial.clipped, levels), face, done, done | ~trial.finite

    no = jnp.asarray(False)
    _, levels, face, done, _ = lax.while_loop(
        lambda carry: (carry[0] < _BLOCK_TRIES) & ~carry[-1], pivot, (jnp.int32(0), levels, face, no, no)
    )
    return levels, face, done


class _Descent(NamedTuple):
    steps: Integer
    levels: Levels
    face: Face
    released: Bool[Array, " levels"]  # by the step before
    settled: Bool[Array, " levels"]  # released in vain at this point: its gain was rounding error
    stalls: Integer
    done: Flag
    stop: Flag


def _descend(problem: Problem, levels: Levels, face: Face, done: Flag) -> tuple[Levels, Face, Flag]:
    index = jnp.arange(len(levels))

    def step(now: _Descent) -> _Descent:
        trial = _try(problem, now.face)
        move = trial.levels - now.levels
        room = jnp.where(trial.overshoots, jnp.maximum((trial.clipped - now.levels) / move, 0), jnp.inf)
        blocked = jnp.any(trial.overshoots)
        blocker = trial.overshoots & (index == jnp.argmin(room))
        levels = jnp.where(blocked, now.levels + jnp.min(room) * move, trial.levels)
        face = _admit_rows(problem, levels, _hold(now.face, blocker, trial.clipped))
        levels = jnp.clip(levels, face.low, face.high)

        moved = jnp.abs(levels - now.levels).max() > problem.slack(levels)
        # A level that reaches another kink has not come back, however close the two are.
        came_back = blocker & now.released & (trial.clipped == now.levels)
        settled = (now.settled | came_back) & ~moved
        stalls = jnp.where(moved, 0, now.stalls + 1)
        at_minimum = ~blocked & jnp.all(_outside(problem, face) == _outside(problem, now.face))
        wrong = at_minimum & (trial.gain > 0) & ~settled
        # The steepest release is fastest, but only the lowest index is sure to leave a degenerate vertex.
        priority = jnp.where(stalls > _STALLS_BEFORE_BLANDS_RULE, 1, trial.gain)
        released = wrong & (index == jnp.argmax(jnp.where(wrong, priority, 0)))
        done = trial.finite & at_minimum & ~jnp.any(wrong)
        face = _release(problem, face, released, trial.upwards)
        return _Descent(now.steps + 1, levels, face, released, settled, stalls, done, done | ~trial.finite)

    none, zero = jnp.zeros(len(levels), bool), jnp.int32(0)
    end = lax.while_loop(
        lambda now: (now.steps < 100 + 40 * len(levels)) & ~now.stop,
        step,
        _Descent(zero, levels, face, none, none, zero, done, done),
    )
    return end.levels, end.face, end.done
