"""Finding the optimal face.

Block pivoting changes every wrong guess at once and usually ends in a few solves, but it can
cycle. So it gets a fixed number of tries, and a primal active-set method finishes from there: that
one changes a single level at a time and never raises the objective.

Block pivoting: Júdice and Pires (1994), "A block principal pivoting algorithm for large-scale strictly
monotone linear complementarity problems". The active-set method: Nocedal and Wright, "Numerical
Optimization", algorithm 16.3. Ties: Bland (1977), "New finite pivoting rules for the simplex method".
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from mcalloc.core.arrays import Flag, Integer, Vector, choose, repeat
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.linalg.qp.interior import forecast_levels
from mcalloc.linalg.qp.problem import Face, Levels, Problem

_BLOCK_TRIES = 12
_STALLS_BEFORE_BLANDS_RULE = 8


class Solution(NamedTuple):
    weights: Vector
    face: Face
    status: Integer
    solves: Integer


def minimise(problem: Problem, guess: Vector) -> tuple[Vector, Integer]:
    """The exact minimiser and a status. A good `guess` saves time and does not change the answer."""
    found = search(*lax.stop_gradient((problem, guess)))
    weights = differentiable(lambda p, face: levels_on(p, face)[: p.size], problem, found.face, found.weights)
    return weights, found.status


def levels_on(problem: Problem, face: Face) -> Levels:
    """The best levels on a face, for differentiating: reverse mode needs a counted loop, not a `while`."""
    return problem.solve_on(face, functools.partial(lax.fori_loop, 0))[0]


def differentiable[Inputs](
    formula: Callable[[Inputs, Face], Vector], inputs: Inputs, face: Face, weights: Vector
) -> Vector:
    """`weights`, with the derivative of the formula that gives them on their face.

    `inputs` is a problem, or a tuple that starts with one.
    """

    @jax.custom_jvp
    def known(inputs: Inputs, face: Face, weights: Vector) -> Vector:
        return weights

    @known.defjvp
    def known_jvp(primals: Any, tangents: Any) -> tuple[Vector, Vector]:
        inputs, face, _ = primals

        def on_face(moved: Any) -> Vector:
            return formula(moved, (moved[0] if isinstance(moved, tuple) else moved).attached(face))

        return jax.jvp(on_face, (inputs,), (tangents[0],))

    return known(inputs, face, weights)


class _State(NamedTuple):
    solves: Integer
    levels: Levels
    face: Face
    released: Bool[Array, " levels"]  # by the step before
    settled: Bool[Array, " levels"]  # released in vain at this point: its gain was rounding error
    stalls: Integer
    done: Flag
    stop: Flag


def search(problem: Problem, guess: Vector) -> Solution:
    """Both phases run in one loop, so the solve, which is most of the compile time, is traced once."""
    n, none = problem.size, jnp.zeros(len(problem.floor), bool)
    forecast = forecast_levels(problem, guess) if problem.is_wide else None

    def run_phase(phase: Integer, before: _State) -> _State:
        pivoting = phase == 0
        most_solves = jnp.where(pivoting, _BLOCK_TRIES, 100 + 40 * len(none))
        fresh = _start(problem, before.levels[:n], pivoting, forecast)
        levels, face = choose(before.done, (before.levels, before.face), fresh)

        def step(now: _State) -> _State:
            trial = _try(problem, now.face)
            return lax.cond(pivoting, lambda: _pivot(problem, now, trial), lambda: _descend(problem, now, trial))

        start = before._replace(levels=levels, face=face, stop=before.done)
        return lax.while_loop(lambda now: (now.solves < most_solves) & ~now.stop, step, start)

    levels = jnp.pad(guess, (0, len(none) - n)) if forecast is None else forecast
    zero, no = jnp.int32(0), jnp.asarray(False)
    end = repeat(2, run_phase, _State(zero, levels, Face(none, levels, levels), none, none, zero, no, no))
    infeasible = jnp.any(_outside(problem, end.face))
    status = first_failure(
        fail_if(jnp.any(problem.floor > problem.ceiling), Status.INFEASIBLE),
        fail_if(~end.done, Status.NOT_CONVERGED),
        fail_if(infeasible & _cap_is_in_the_way(problem, end.face), Status.TURNOVER_CAP),
        fail_if(infeasible, Status.INFEASIBLE),
    )
    return Solution(jnp.clip(end.levels, end.face.low, end.face.high)[:n], end.face, status, end.solves)


def _cap_is_in_the_way(problem: Problem, face: Face) -> Flag | bool:
    """Whether the turnover cap binds or is broken, while each row could be met within the bounds."""
    if not problem.limits_turnover:
        return False
    n, rows = problem.size, problem.rows
    ends = [jnp.where(rows == 0, 0, rows * bound[None, :n]) for bound in (problem.floor, problem.ceiling)]
    least, most = jnp.minimum(*ends).sum(axis=1), jnp.maximum(*ends).sum(axis=1)
    floors, ceilings = (limit[n : n + len(rows)] for limit in (problem.floor, problem.ceiling))
    reachable = jnp.all((least <= ceilings + problem.tolerance) & (most >= floors - problem.tolerance))
    return reachable & (face.held | _outside(problem, face))[-1]


def _start(problem: Problem, weights: Vector, pivoting: Flag, forecast: Levels | None) -> tuple[Levels, Face]:
    """Weights within their bounds, held where they touch a breakpoint.

    Pivoting also holds each row that is, or is forecast to be, at or past a limit. The descent holds none.
    """
    n = problem.size
    levels = problem.levels(jnp.clip(weights, problem.floor[:n], problem.ceiling[:n]))
    below, above = problem.neighbours(levels)
    held = jnp.any(jnp.stack([levels == point for point in problem.breakpoints()]), axis=0) & _is_weight(problem)
    face = Face(held, jnp.where(held, levels, below), jnp.where(held, levels, above))
    expected = levels if forecast is None else jnp.where(pivoting, forecast, levels)
    limit = jnp.where(expected >= problem.ceiling - problem.tolerance, problem.ceiling, problem.floor)
    tight = (expected <= problem.floor + problem.tolerance) | (limit == problem.ceiling)
    return levels, _hold(_admit_rows(problem, expected, face), pivoting & tight & ~_is_weight(problem), limit)


def _is_weight(problem: Problem) -> Bool[Array, " levels"]:
    return jnp.arange(len(problem.floor)) < problem.size


def _outside(problem: Problem, face: Face) -> Bool[Array, " levels"]:
    return (face.low < problem.floor) | (face.high > problem.ceiling)


def _admit_rows(problem: Problem, levels: Levels, face: Face) -> Face:
    """Drop the big-M penalty of free rows that have come within their limits. They never leave them again."""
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


def _pivot(problem: Problem, now: _State, trial: _Trial) -> _State:
    """Release every level whose multiplier has the wrong sign, and hold every one that overshoots."""
    wrong = trial.gain > 0
    done = trial.finite & ~jnp.any(trial.overshoots | wrong)
    face = _hold(_release(problem, now.face, wrong, trial.upwards), trial.overshoots, trial.clipped)
    levels = jnp.where(trial.finite, trial.clipped, now.levels)
    return now._replace(solves=now.solves + 1, levels=levels, face=face, done=done, stop=done | ~trial.finite)


def _descend(problem: Problem, now: _State, trial: _Trial) -> _State:
    """Move towards the face's minimum until a level blocks the way. At the minimum, release one level."""
    index = jnp.arange(len(now.levels))
    move = trial.levels - now.levels
    room = jnp.where(trial.overshoots, jnp.maximum((trial.clipped - now.levels) / move, 0), jnp.inf)
    blocked = jnp.any(trial.overshoots)
    blocker = trial.overshoots & (index == jnp.argmin(room))
    levels = jnp.where(blocked, now.levels + jnp.min(room) * move, trial.levels)
    face = _admit_rows(problem, levels, _hold(now.face, blocker, trial.clipped))
    levels = jnp.clip(levels, face.low, face.high)

    moved = jnp.abs(levels - now.levels).max() > problem.slack(levels)
    # A level that reaches another breakpoint has not come back, however close the two are.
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
    return _State(now.solves + 1, levels, face, released, settled, stalls, done, done | ~trial.finite)
