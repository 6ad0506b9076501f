"""Resampled efficiency (Michaud 1998)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import (
    Integer,
    Matrix,
    Vector,
    computed_once,
    diagonal,
    diagonal_matrix,
    gram,
    negligible,
    outer,
    repeat,
)
from mcalloc.core.rng import Bartlett, Rng
from mcalloc.core.settings import require_kind, whole_number
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import Dense, cholesky
from mcalloc.rules.base import AbstractRule, Allocation
from mcalloc.rules.heuristics import AbstractWrapper
from mcalloc.sample import Rows

_MOST_DRAWS = 1_000_000
# Streams 0 and 1 are `sample.key` and `moments.key`.
_STREAM = 2


class Resampled(AbstractWrapper):
    """Another rule's average weights over the moments that T Gaussian rows from the estimate would have had.

    A rule that reads scenarios gets the real rows, drawn with replacement. If any draw fails, so does
    the decision. The draws come from the study's `seed`.

    Args:
        rule: the rule to average. Its limits hold for the average, as they are convex.
        n_draws: how many samples to draw at each decision.

    Example:
        `Strategy(Resampled(MeanVariance(3, bounds=(0, None)), n_draws=200))`
    """

    n_draws: int = eqx.field(static=True)

    masks = draws = True

    def __init__(self, rule: AbstractRule, n_draws: int = 100) -> None:
        self.rule = require_kind(rule, AbstractRule, "rule", "MinVariance()")
        self.n_draws = whole_number(n_draws, "n_draws", most=_MOST_DRAWS)

    @property
    def relative_work(self) -> float:
        return self.n_draws

    def allocate(self, moments: Moments) -> Allocation:
        if moments.context.rng is None:
            raise InputError("Resampled draws random numbers: call it with key=, or use a function that takes seed=")
        dense = moments.covariance.dense()
        root = cholesky(dense.padded())
        definite = jnp.all(diagonal(root) ** 2 > negligible(root.dtype) * dense.variances()) & ~dense.deficient
        total, status = _total((self, moments, computed_once(root * moments.ones[:, None] / jnp.sqrt(moments.count))))
        # A shrunk estimate can be invertible when samples drawn from it are not.
        too_few = (moments.count <= moments.universe.count) & (status == Status.SINGULAR.value)
        failures = fail_if(~definite, Status.SINGULAR), fail_if(too_few, Status.TOO_FEW_OBSERVATIONS)
        return Allocation(total / self.n_draws, first_failure(*failures, status))


def _summed(resampled: Resampled, moments: Moments, root: Matrix, loop: Callable[..., Any]) -> tuple[Vector, Integer]:
    assert moments.context.rng is not None
    rng = moments.context.rng.fold(_STREAM)

    def add(draw: Integer, so_far: tuple[Vector, Integer]) -> tuple[Vector, Integer]:
        weights, status = resampled.rule.checked_allocate(_drawn(moments, root, rng.fold(draw)))
        return so_far[0] + weights, first_failure(so_far[1], status)

    return loop(resampled.n_draws, add, (jnp.zeros_like(moments.mean), jnp.int32(0)))


@eqx.filter_custom_jvp
def _total(arguments: tuple[Resampled, Moments, Matrix]) -> tuple[Vector, Integer]:
    return _summed(*arguments, repeat)


@_total.def_jvp
def _total_jvp(primals: Any, tangents: Any) -> Any:
    # The engine batches a `while` best, but reverse mode passes only through a `scan`.
    def scan(times: int, step: Callable[[Integer, Any], Any], state: Any) -> Any:
        return lax.scan(lambda carry, draw: (step(draw, carry), None), state, jnp.arange(times, dtype=jnp.int32))[0]

    def scanned(arguments: tuple[Resampled, Moments, Matrix]) -> tuple[Vector, Integer]:
        return _summed(*arguments, scan)

    return eqx.filter_jvp(scanned, primals, tangents)


def _drawn(moments: Moments, root: Matrix, rng: Rng) -> Moments:
    """x̄ ~ N(μ, Σ/T) and T S ~ Wishart(T − 1, Σ), where `root` is the Cholesky factor of Σ/T."""
    ones, count, source = moments.ones, lax.stop_gradient(moments.count), moments.context.source
    noise = Bartlett.of(rng.fold(0), len(ones))
    # Only listed assets use up degrees of freedom.
    roots = noise.diagonal(count - 1 + jnp.cumsum(1 - ones))
    factor = root @ jnp.where(outer(ones, ones * roots) > 0, noise.below + diagonal_matrix(roots), 0)
    covariance = Dense.of(gram(factor), ones, count <= ones.sum())
    if isinstance(source, Rows):
        source = Rows(source.matrix[(rng.fold(2).uniform((source.n_rows,)) * source.n_rows).astype(jnp.int32)])
    context = dataclasses.replace(moments.context, source=source, rng=rng.fold(3))
    mean = moments.mean + root @ rng.fold(1).normal(ones.shape)
    return dataclasses.replace(moments, mean=mean, covariance=covariance, context=context)
