"""Maximising gain over volatility, where gain is q'w less the turnover penalty.

The answer minimises ½ variance − t × gain at the appetite t that equals its own variance over its
gain. On one face, t × gain − variance is linear in t, so Newton's method lands on the root exactly
once it has the right face, and a bracket keeps it from cycling.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Flag, Integer, Scalar, Vector, safe_divide
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.linalg.qp.problem import Face, Problem
from mcalloc.linalg.qp.search import Solution, differentiable, search, weights_on

_MOST_STEPS = 100


class _Bracket(NamedTuple):
    steps: Integer
    low: Scalar
    appetite: Scalar
    high: Scalar
    found: Solution
    done: Flag


def maximise_ratio(problem: Problem, guess: Vector) -> tuple[Vector, Integer]:
    """The exact maximiser and a status, for a problem whose q is scaled to entries of about one."""
    fixed, guess = lax.stop_gradient((problem, guess))
    endless = fixed.tolerance**-0.75

    def refine(now: _Bracket) -> _Bracket:
        found = search(fixed.with_appetite(now.appetite), now.found.weights)
        root = _root_on(fixed, found.face)
        low = jnp.where(root > now.appetite, now.appetite, now.low)
        high = jnp.where(root > now.appetite, now.high, now.appetite)
        done = jnp.minimum(jnp.abs(root - now.appetite), high - low) <= fixed.tolerance * now.appetite
        fallback = jnp.where(jnp.isinf(high), 32 * low, (low + high) / 2)
        appetite = jnp.where((root > low) & (root < high), jnp.minimum(root, 1000 * now.appetite), fallback)
        return _Bracket(now.steps + 1, low, appetite, high, found, done)

    def going(now: _Bracket) -> Flag:
        return (now.steps < _MOST_STEPS) & ~now.done & (now.low < endless) & (now.found.status == 0)

    blank = jax.tree.map(jnp.zeros_like, Face(fixed.floor > 0, fixed.floor, fixed.floor))
    first = jnp.clip(safe_divide(guess @ fixed.hessian @ guess, fixed.linear @ guess, otherwise=1), 1e-3, 1e3)
    start = Solution(guess, blank, jnp.int32(0))
    end = lax.while_loop(
        going, refine, _Bracket(jnp.int32(0), 0 * first, first, first * jnp.inf, start, jnp.asarray(False))
    )
    hopeless = _gain(fixed, end.found.face, end.found.weights) <= fixed.tolerance
    status = first_failure(
        end.found.status, fail_if(hopeless, Status.NO_POSITIVE_MEAN), fail_if(~end.done, Status.NOT_CONVERGED)
    )
    return differentiable(_best_on, problem, end.found.face, end.found.weights), status


def _gain(problem: Problem, face: Face, weights: Vector) -> Scalar:
    """The gain, continued in a straight line beyond the face."""
    net = problem.net_linear(face)
    return net @ weights + (0 if problem.holdings is None else (problem.linear - net) @ problem.holdings)


def _root_on(problem: Problem, face: Face) -> Scalar:
    calmest = weights_on(problem.with_appetite(0.0), face)
    return safe_divide(calmest @ problem.hessian @ calmest, _gain(problem, face, calmest), otherwise=jnp.inf)


def _best_on(problem: Problem, face: Face) -> Vector:
    return weights_on(problem.with_appetite(_root_on(problem, face)), face)
