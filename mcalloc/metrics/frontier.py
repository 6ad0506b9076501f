"""Points on the efficient frontier that is true, the one that an estimate claims, and the one that it delivers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.arrays import Parameter
from mcalloc.estimators.moments import Moments
from mcalloc.metrics.base import AbstractMetric, Outcome
from mcalloc.rules.base import Allocation
from mcalloc.rules.optimisers import TargetReturn

MEASURES = ("true_volatility", "claimed_volatility", "delivered_volatility", "delivered_mean")


def along_frontier(rule: TargetReturn, targets: Parameter, moments: Moments) -> Allocation:
    """The rule's allocation for each target. Unconstrained, all targets share one solve."""
    return jax.vmap(lambda target: rule.aimed_at(target).checked_allocate(moments))(targets)


def volatilities(weights: Array, moments: Moments) -> Array:
    return jnp.sqrt(jax.vmap(moments.variance_of)(weights))


class Frontiers(AbstractMetric):
    rule: TargetReturn
    targets: Parameter

    @property
    def size(self) -> int:
        return len(MEASURES) * len(self.targets)

    def reference(self, truth: Moments) -> tuple[Array, Array]:
        weights, status = along_frontier(self.rule, self.targets, truth)
        return volatilities(weights, truth), status

    def measure(self, outcome: Outcome, reference: tuple[Array, Array]) -> tuple[Array, Array]:
        moments, truth = outcome.decision.moments, outcome.truth
        weights, status = along_frontier(self.rule, self.targets, moments)
        values = [reference[0], volatilities(weights, moments), volatilities(weights, truth), weights @ truth.mean]
        return jnp.concatenate(values), jnp.concatenate([reference[1], status, status, status])
