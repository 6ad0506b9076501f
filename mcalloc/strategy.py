"""A strategy is an estimator and a rule."""

from typing import Any

from mcalloc.arrays import Returns
from mcalloc.block import Block, entry_point, require_kind
from mcalloc.estimators.base import AbstractEstimator, as_returns
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.rules.base import AbstractRule, Allocation, Position
from mcalloc.rules.heuristics import Blend
from mcalloc.sample import Rows, Sample, sample_of


class Strategy(Block):
    """Turns (T, N) returns into weights. The estimator defaults to the sample moments."""

    rule: AbstractRule
    estimator: AbstractEstimator

    def __init__(self, rule: AbstractRule, estimator: AbstractEstimator | None = None) -> None:
        self.rule = require_kind(rule, AbstractRule, "rule", "MinVariance()")
        self.estimator = (
            PlugIn() if estimator is None else require_kind(estimator, AbstractEstimator, "estimator", "LedoitWolf()")
        )

    @entry_point
    def __call__(self, returns: Returns) -> Allocation:
        returns = as_returns(returns)
        return self.prepared(returns.dtype, returns.shape[1]).allocation(sample_of(Rows(returns)))

    def allocation(self, sample: Sample, position: Position | None = None) -> Allocation:
        return self.rule.allocation(self.estimator.moments(sample), position)

    def blend(self, weight: Any = 0.5) -> "Strategy":
        """`weight` on this strategy and the rest on 1/N."""
        return Strategy(Blend(self.rule, weight), self.estimator)
