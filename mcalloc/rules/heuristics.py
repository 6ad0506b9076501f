"""Rules that need no optimiser."""

from typing import Any

import jax.numpy as jnp

from mcalloc.core.arrays import Parameter, Vector, safe_divide, safe_sqrt
from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.core.status import Status, fail_if
from mcalloc.estimators.moments import Moments, Position
from mcalloc.rules.base import AbstractRule, Allocation


class EqualWeight(AbstractRule):
    """1/N, which has no estimation error."""

    masks = True
    uses_moments = False

    def allocate(self, moments: Moments) -> Vector:
        return moments.ones / moments.ones.sum()


class InverseVolatility(AbstractRule):
    """Weights in proportion to 1/σ."""

    masks = True

    def allocate(self, moments: Moments) -> Allocation:
        variances = moments.covariance.dense().variances()
        inverse = safe_divide(moments.ones, safe_sqrt(variances))
        constant = jnp.any((variances <= 0) & (moments.ones > 0))
        return Allocation(inverse / inverse.sum(), fail_if(constant, Status.SINGULAR))


class Blend(AbstractRule):
    """`weight` on another rule and the rest on 1/N. That rule's constraints bind its share alone."""

    rule: AbstractRule
    weight: Parameter

    masks = matrix_free = True

    def __init__(self, rule: AbstractRule, weight: Any = 0.5) -> None:
        self.rule = require_kind(rule, AbstractRule, "rule", "MinVariance() (for a strategy, call its .blend)")
        self.weight = scalar_setting(weight, "weight", within=(0, 1))

    @property
    def uses_moments(self) -> bool:  # type: ignore[override]
        return self.rule.uses_moments

    @property
    def reads_holdings(self) -> bool:
        return self.rule.reads_holdings

    def allocate(self, moments: Moments) -> Allocation:
        position = moments.position
        passive = (1 - self.weight) * EqualWeight().allocate(moments)
        if position is not None:
            # The inner rule's position is the one whose blend is held, so no trade there is no trade here.
            holdings, last_weights = (safe_divide(weights - passive, self.weight) for weights in position)
            position = Position(jnp.where(jnp.any(position.holdings != 0), holdings, 0), last_weights)
        weights, status = self.rule.checked_allocate(moments.at(position))
        return Allocation(self.weight * weights + passive, status)
