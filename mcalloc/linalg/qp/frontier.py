"""Problems whose answer lies on the efficient frontier, where gain is q'a less the turnover penalty.

Each answer minimises ½ variance − t × gain at some risk tolerance t. On one face the weights are linear
in t, so the right t for that face has a formula. The search moves to it, and ends once the face stays
the same. A bracket keeps it from cycling.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Flag, Integer, Scalar, Vector, safe_divide, safe_sqrt
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.linalg.qp.problem import Face, Problem
from mcalloc.linalg.qp.search import Solution, differentiable, search, weights_on

_MOST_STEPS = 100


class _Bracket(NamedTuple):
    steps: Integer
    low: Scalar
    risk_tolerance: Scalar  # the next to try
    high: Scalar
    found: Solution
    min_variance_weights: Vector  # where the line of weights on the face starts, at t = 0
    done: Flag


def maximise_ratio(problem: Problem, guess: Vector) -> tuple[Vector, Integer]:
    """The maximiser of gain over volatility, and a status, for q with entries of about one.

    There, t is variance over gain. If the best ratio holds along a ray from a = 0, this is the ray's far end.
    """
    fixed, guess = lax.stop_gradient((problem, guess))
    first = safe_divide(fixed.variance(guess), fixed.linear @ fixed.active(guess), otherwise=1)
    end = _search_frontier(fixed, guess, first, lambda found, start, _: _ratio_root(fixed, found.face, start))
    no_positive_gain = _gain(fixed, end.found.face, end.found.weights) <= fixed.tolerance
    status = first_failure(
        end.found.status, fail_if(no_positive_gain, Status.NO_POSITIVE_MEAN), fail_if(~end.done, Status.NOT_CONVERGED)
    )

    def best_on(problem: Problem, face: Face) -> Vector:
        root = _ratio_root(problem, face, weights_on(problem.with_risk_tolerance(0.0), face))
        return weights_on(problem.with_risk_tolerance(root), face)

    return differentiable(best_on, problem, end.found.face, end.found.weights), status


def maximise_gain(problem: Problem, max_variance: Scalar, guess: Vector) -> tuple[Vector, Integer]:
    """The maximiser of gain with a'Ha at most `max_variance`, and a status, for q with entries of about one.

    If the limit does not bind, this is the least risky of the portfolios with the most gain.
    """
    fixed, limit, guess = lax.stop_gradient((problem, max_variance, guess))

    def root(found: Solution, start: Vector, risk_tolerance: Scalar) -> Scalar:
        return risk_tolerance * _steps_to_limit(fixed, limit, start, found.weights - start, risk_tolerance)

    end = _search_frontier(fixed, guess, jnp.sqrt(limit), root)
    slack = jnp.isinf(end.high) & ~end.done
    weights = jnp.where(slack, end.min_variance_weights, end.found.weights)
    too_risky = fixed.variance(weights) > limit * (1 + 100 * fixed.tolerance)
    status = first_failure(
        end.found.status, fail_if(too_risky, Status.INFEASIBLE), fail_if(~end.done & ~slack, Status.NOT_CONVERGED)
    )

    def best_on(both: tuple[Problem, Scalar], face: Face) -> Vector:
        problem, limit = both
        start, further = (weights_on(problem.with_risk_tolerance(t), face) for t in (0.0, 1.0))
        steps = _steps_to_limit(problem, limit, start, further - start, 1.0)
        return start + jnp.where(jnp.isinf(steps), 0, steps) * (further - start)

    return differentiable(best_on, (problem, max_variance), end.found.face, weights), status


def _search_frontier(
    problem: Problem, guess: Vector, first: Scalar, root_on: Callable[[Solution, Vector, Scalar], Scalar]
) -> _Bracket:
    """Find the risk tolerance that is its own face's root. A root of 0 or infinity only says which way to go."""
    tolerance = problem.tolerance
    most = tolerance**-0.75

    def refine(now: _Bracket) -> _Bracket:
        t = now.risk_tolerance
        found = search(problem.with_risk_tolerance(t), now.found.weights)
        start = weights_on(problem.with_risk_tolerance(0.0), found.face)
        root = root_on(found, start, t)
        low, high = jnp.where(root > t, t, now.low), jnp.where(root > t, now.high, t)
        done = (jnp.minimum(jnp.abs(root - t), high - low) <= tolerance * t) | (t == 0)
        # With no root in the bracket, try its ends before halving it.
        halved = jnp.where(high < 1 / most, 0, jnp.where(low == 0, high / 8, (low + high) / 2))
        fallback = jnp.where(jnp.isinf(high), 32 * low, halved)
        following = jnp.where((root > low) & (root < high), jnp.minimum(root, 1000 * t), fallback)
        return _Bracket(now.steps + 1, low, following, high, found, start, done)

    def going(now: _Bracket) -> Flag:
        return (now.steps < _MOST_STEPS) & ~now.done & (now.low < most) & (now.found.status == 0)

    blank = jax.tree.map(jnp.zeros_like, Face(problem.floor > 0, problem.floor, problem.floor))
    first = jnp.clip(first, 1e-3, 1e3)
    zero, found = jnp.zeros_like(first), Solution(guess, blank, jnp.int32(0), jnp.int32(0))
    return lax.while_loop(going, refine, _Bracket(jnp.int32(0), zero, first, zero + jnp.inf, found, guess, zero > 0))


def _gain(problem: Problem, face: Face, weights: Vector) -> Scalar:
    """The gain, continued in a straight line beyond the face."""
    gain = problem.linear @ problem.active(weights)
    if problem.holdings is None:
        return gain
    return gain - (problem.linear - problem.net_linear(face)) @ (weights - problem.holdings)


def _ratio_root(problem: Problem, face: Face, start: Vector) -> Scalar:
    """On a face, t × gain − variance is linear in t. On a ray from a = 0 it is zero throughout."""
    gain = _gain(problem, face, start)
    on_ray = jnp.abs(problem.active(start)).max() <= problem.tolerance
    return safe_divide(problem.variance(start), jnp.where(on_ray, 0, gain), otherwise=jnp.inf)


def _steps_to_limit(problem: Problem, limit: Scalar, start: Vector, step: Vector, length: Scalar | float) -> Scalar:
    """How many times `step`, made over `length` of risk tolerance, takes the variance from the start's to the limit."""
    room = limit - problem.variance(start)
    moves = jnp.abs(step).max() > problem.tolerance * jnp.maximum(length, 1)
    # The start has the least variance on its face, so there is no cross term.
    growth = jnp.where(moves, step @ (problem.hessian @ step), 0)
    return jnp.where(room <= 0, 0, jnp.where(moves, safe_sqrt(safe_divide(room, growth)), jnp.inf))
