"""Problems whose answer lies on the efficient frontier, where gain is q'a less the turnover penalty.

Each answer minimises ½ variance − t × gain at some risk tolerance t. On one face the weights are linear
in t, so the right t for that face has a formula: its *root*. The search moves to the root, and ends once
the face stays the same. A bracket keeps it from cycling.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Flag, Integer, Scalar, Vector, safe_divide, safe_sqrt
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.linalg.qp.problem import Face, Levels, Problem
from mcalloc.linalg.qp.search import Solution, differentiable, levels_on, search

_MOST_STEPS = 100


class _Line(NamedTuple):
    """The best levels on one face, as the risk tolerance varies."""

    face: Face
    start: Levels  # at t = 0, where the variance is least
    slope: Levels  # exactly zero where it is only rounding

    @classmethod
    def through(cls, problem: Problem, face: Face, start: Levels, levels: Levels, t: Scalar | float) -> "_Line":
        rounding = problem.tolerance + 1000 * jnp.finfo(levels.dtype).eps * t
        moves = jnp.abs(levels - start)[: problem.size].max() > rounding
        return cls(face, start, jnp.where(moves, safe_divide(levels - start, jnp.asarray(t, levels.dtype)), 0))

    @classmethod
    def on(cls, problem: Problem, face: Face) -> "_Line":
        start, further = (levels_on(problem.with_risk_tolerance(t), face) for t in (0.0, 1.0))
        return cls.through(problem, face, start, further, 1.0)

    def at(self, t: Scalar) -> Levels:
        return self.start + jnp.where(jnp.isinf(t), 0, t) * self.slope


class _Bracket(NamedTuple):
    steps: Integer
    low: Scalar
    risk_tolerance: Scalar  # the next to try
    high: Scalar
    found: Solution
    line: _Line
    done: Flag


def maximise_ratio(problem: Problem, guess: Vector) -> tuple[Vector, Integer]:
    """The maximiser of gain over volatility, and a status, for q with entries of about one.

    There, t is variance over gain. If the best ratio holds along a ray from a = 0, this is the ray's far end.
    """
    fixed, guess = lax.stop_gradient((problem, guess))
    first = safe_divide(fixed.variance(guess), fixed.linear @ fixed.active(guess), otherwise=1)
    end = _search_frontier(fixed, guess, first, lambda line: _ratio_root(fixed, line))
    no_positive_gain = _gain(fixed, end.found.face, end.found.weights) <= fixed.tolerance
    status = first_failure(
        end.found.status, fail_if(no_positive_gain, Status.NO_POSITIVE_MEAN), fail_if(~end.done, Status.NOT_CONVERGED)
    )

    def best_on(problem: Problem, face: Face) -> Vector:
        line = _Line.on(problem, face)
        return line.at(_ratio_root(problem, line))[: problem.size]

    return differentiable(best_on, problem, end.found.face, end.found.weights), status


def maximise_gain(problem: Problem, max_variance: Scalar, guess: Vector) -> tuple[Vector, Integer]:
    """The maximiser of gain with a'Ha at most `max_variance`, and a status, for q with entries of about one.

    If the limit does not bind, this is the least risky of the portfolios with the most gain.
    """
    fixed, limit, guess = lax.stop_gradient((problem, max_variance, guess))
    first = _implied_risk_tolerance(fixed, guess, otherwise=jnp.sqrt(limit))
    end = _search_frontier(fixed, guess, first, lambda line: _risk_root(fixed, limit, line))
    # Past the frontier's top the weights stand still, and the line's start has them with the least rounding.
    at_top = jnp.isinf(end.high) & ~end.done & ~end.line.slope.any()
    weights = jnp.where(at_top, end.line.start[: fixed.size], end.found.weights)
    too_risky = fixed.variance(weights) > limit * (1 + 100 * fixed.tolerance)
    capped = fail_if(too_risky & end.found.face.held[-1], Status.TURNOVER_CAP) if fixed.limits_turnover else 0
    status = first_failure(
        end.found.status,
        capped,
        fail_if(too_risky, Status.INFEASIBLE),
        fail_if(~end.done & ~at_top, Status.NOT_CONVERGED),
    )

    def best_on(both: tuple[Problem, Scalar], face: Face) -> Vector:
        line = _Line.on(both[0], face)
        return line.at(_risk_root(*both, line))[: problem.size]

    return differentiable(best_on, (problem, max_variance), end.found.face, weights), status


def _search_frontier(problem: Problem, guess: Vector, first: Scalar, root_of: Callable[[_Line], Scalar]) -> _Bracket:
    """Find the risk tolerance that is its own face's root. A root of 0 or infinity only says which way to go."""
    tolerance = problem.tolerance
    most = tolerance**-0.75

    def refine(now: _Bracket) -> _Bracket:
        t = now.risk_tolerance
        found = search(problem.with_risk_tolerance(t), now.found.weights)
        same_face = (now.steps > 0) & jnp.all(jnp.stack(jax.tree.map(jnp.equal, found.face, now.line.face)))
        start = lax.cond(
            same_face, lambda: now.line.start, lambda: problem.with_risk_tolerance(0.0).solve_on(found.face)[0]
        )
        line = _Line.through(problem, found.face, start, problem.levels(found.weights), t)
        root = root_of(line)
        low, high = jnp.where(root > t, t, now.low), jnp.where(root > t, now.high, t)
        done = (jnp.minimum(jnp.abs(root - t), high - low) <= tolerance * t) | (t == 0)
        # With no root in the bracket, move fast towards an end that is still open, or else halve it.
        stride = 8 ** jnp.minimum(now.steps + 1, 4).astype(t.dtype)
        downwards = jnp.where(high < 1 / most, 0, high / stride)
        fallback = jnp.where(jnp.isinf(high), low * stride, jnp.where(low == 0, downwards, (low + high) / 2))
        following = jnp.where((root > low) & (root < high), jnp.clip(root, t / 1000, 1000 * t), fallback)
        return _Bracket(now.steps + 1, low, jnp.minimum(following, most), high, found, line, done)

    def going(now: _Bracket) -> Flag:
        return (now.steps < _MOST_STEPS) & ~now.done & (now.low < most) & (now.found.status == 0)

    blank, first, count = jnp.zeros_like(problem.floor), jnp.clip(first, 1e-3, 1e3), jnp.int32(0)
    face, zero = Face(blank > 0, blank, blank), jnp.zeros_like(first)
    found, line = Solution(guess, face, count, count), _Line(face, blank, blank)
    return lax.while_loop(going, refine, _Bracket(count, zero, first, zero + jnp.inf, found, line, zero > 0))


def _gain(problem: Problem, face: Face, weights: Vector) -> Scalar:
    """The gain, continued in a straight line beyond the face."""
    gain = problem.linear @ problem.active(weights)
    if problem.holdings is None:
        return gain
    return gain - (problem.linear - problem.net_linear(face)) @ (weights - problem.holdings)


def _ratio_root(problem: Problem, line: _Line) -> Scalar:
    """On a face, t × gain − variance is linear in t. On a ray from a = 0 it is zero, up to the first limit."""
    min_variance_weights = line.start[: problem.size]
    gain, variance = _gain(problem, line.face, min_variance_weights), problem.variance(min_variance_weights)
    on_ray = (variance <= problem.tolerance**2) & (jnp.abs(gain) <= problem.tolerance)
    limit = jnp.where(line.slope > 0, problem.ceiling, problem.floor)
    reaches = jnp.isfinite(limit) & (jnp.abs(line.slope) > problem.tolerance**0.75 * jnp.abs(line.slope).max())
    distances = jnp.abs(jnp.where(reaches, limit, 0) - line.start)
    ray_end = safe_divide(distances, jnp.where(reaches, jnp.abs(line.slope), 0), otherwise=jnp.inf).min()
    return jnp.where(on_ray, ray_end, safe_divide(variance, gain, otherwise=jnp.inf))


def _risk_root(problem: Problem, limit: Scalar, line: _Line) -> Scalar:
    """The line starts at the face's least variance, so the variance is that plus a multiple of t²."""
    slope = line.slope[: problem.size]
    room, growth = limit - problem.variance(line.start[: problem.size]), slope @ (problem.hessian @ slope)
    return jnp.where(room <= 0, 0, jnp.where(growth > 0, safe_sqrt(safe_divide(room, growth)), jnp.inf))


def _implied_risk_tolerance(problem: Problem, guess: Vector, otherwise: Scalar) -> Scalar:
    """The t at which `guess` is most nearly optimal: among its free weights, Ha is t × q plus a constant."""
    free = ((guess > problem.floor[: problem.size]) & (guess < problem.ceiling[: problem.size])).astype(guess.dtype)
    spread = free * (problem.linear - safe_divide(free @ problem.linear, free.sum()))
    slope = safe_divide(spread @ (problem.hessian @ problem.active(guess)), spread @ spread)
    return jnp.where(slope > 0, slope, otherwise)
