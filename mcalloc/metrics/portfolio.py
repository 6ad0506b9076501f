"""What a decision's weights are really like."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.arrays import Scalar, safe_divide
from mcalloc.core.status import first_failure
from mcalloc.estimators.moments import Moments
from mcalloc.metrics.base import AbstractMetric, Function, Outcome, as_estimate
from mcalloc.rules.base import Allocation
from mcalloc.strategy import Decision, Strategy


def _of_degree(degree: float) -> Callable[[Any], Function]:
    return functools.partial(Function, known_degree=degree)


@_of_degree(1)
def true_mean(decision: Decision, truth: Moments) -> Scalar:
    """w'μ."""
    return decision.weights @ truth.mean


@_of_degree(2)
def true_variance(decision: Decision, truth: Moments) -> Scalar:
    """w'Σw."""
    return truth.variance_of(decision.weights)


@_of_degree(1)
def true_volatility(decision: Decision, truth: Moments) -> Scalar:
    """√(w'Σw)."""
    return jnp.sqrt(truth.variance_of(decision.weights))


@_of_degree(0)
def true_sharpe(decision: Decision, truth: Moments) -> Scalar:
    """w'μ / √(w'Σw), or 0 if all is in cash."""
    return safe_divide(true_mean(decision, truth), true_volatility(decision, truth))


@_of_degree(1)
def leverage(decision: Decision, truth: Moments) -> Scalar:
    """Σ|w|."""
    return jnp.abs(decision.weights).sum()


class WeightDistance(AbstractMetric):
    """Σ|w − w*|, where w* is what the same rule holds on the truth."""

    reruns_rule = True
    degree = 1

    def own_reference(self, strategy: Strategy, truth: Moments) -> Allocation:
        return strategy.rule.checked_allocate(as_estimate(truth))

    def measure(self, outcome: Outcome, reference: Allocation) -> tuple[Array, Array]:
        weights, status, _ = outcome.decision
        return jnp.abs(weights - reference.weights).sum(), first_failure(status, reference.status)


weight_distance = WeightDistance()
