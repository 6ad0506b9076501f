"""A strategy is an estimator and a rule."""

from typing import Any, NamedTuple

from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import SMALL, Integer, Returns, Vector
from mcalloc.core.batching import sample_by_sample
from mcalloc.core.component import Component, entry_point, is_built_in
from mcalloc.core.requirements import methods_in
from mcalloc.core.settings import require_kind
from mcalloc.estimators.base import AbstractEstimator, as_returns, as_sample
from mcalloc.estimators.moments import Moments, Position
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.rules.base import AbstractRule, Allocation
from mcalloc.rules.heuristics import Blend
from mcalloc.sample import Sample


class Decision(NamedTuple):
    """What a strategy made of one sample. The weights are NaN unless the status is OK, which is zero."""

    weights: Vector
    status: Integer
    moments: Moments


class Strategy(Component):
    """Turns (T, N) returns into weights.

    Args:
        rule: turns moments into weights.
        estimator: gives the moments; by default, the sample's.

    Example:
        `Strategy(MinVariance(bounds=(0, 0.1)), LedoitWolf())`
    """

    rule: AbstractRule
    estimator: AbstractEstimator

    def __init__(self, rule: AbstractRule, estimator: AbstractEstimator | None = None) -> None:
        self.rule = require_kind(rule, AbstractRule, "rule", "MinVariance()")
        self.estimator = (
            PlugIn() if estimator is None else require_kind(estimator, AbstractEstimator, "estimator", "LedoitWolf()")
        )

    @entry_point
    def __call__(self, returns: Returns, key: PRNGKeyArray | None = None) -> Allocation:
        """The weights and status for bare (T, N) returns. `key` is for blocks that draw random numbers."""
        returns = as_returns(returns)
        strategy = self.prepared(returns.dtype, returns.shape[1])
        if returns.shape[1] > SMALL and all(is_built_in(type(part)) for part in self.parts()):
            return sample_by_sample(_allocation, strategy, returns, key)
        return _allocation(strategy, returns, key)

    def decide(self, sample: Sample, position: Position | None = None) -> Decision:
        moments = self.estimator.checked_estimate(sample).at(position)
        return Decision(*self.rule.checked_allocate(moments), moments)

    @property
    def separable(self) -> bool:
        """Whether its rule is slow to compile, and so is worth a kernel of its own that serves every estimator."""
        rules = methods_in(self.rule)
        return all(is_built_in(type(rule)) for rule in rules) and any(getattr(rule, "iterates", 0) for rule in rules)

    def canonical(self, n_assets: int) -> "Strategy":
        return Strategy(self.rule.canonical(n_assets), self.estimator.canonical(n_assets))

    def blend(self, weight: Any = 0.5) -> "Strategy":
        """`weight` on this strategy and the rest on 1/N."""
        return Strategy(Blend(self.rule, weight), self.estimator)


def _allocation(strategy: Strategy, returns: Returns, key: PRNGKeyArray | None) -> Allocation:
    return Allocation(*strategy.decide(as_sample(returns, key))[:2])
