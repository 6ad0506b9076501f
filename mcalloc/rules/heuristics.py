"""Rules that need no optimiser."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp

from mcalloc.core.arrays import Parameter, Vector, safe_divide, safe_sqrt
from mcalloc.core.component import is_built_in
from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.core.status import Status, fail_if
from mcalloc.estimators.moments import Moments, Position
from mcalloc.rules.base import AbstractRule, Allocation
from mcalloc.rules.constraints import with_cap_scaled


class EqualWeight(AbstractRule):
    """1/N, which has no estimation error.

    Example:
        `Strategy(EqualWeight())`
    """

    masks = True
    uses_moments = False

    def allocate(self, moments: Moments) -> Vector:
        return moments.ones / moments.ones.sum()


class InverseVolatility(AbstractRule):
    """Weights in proportion to 1/σ.

    Example:
        `Strategy(InverseVolatility(), Exponential(halflife=60))`
    """

    masks = True

    def allocate(self, moments: Moments) -> Allocation:
        variances = moments.covariance.dense().variances()
        inverse = safe_divide(moments.ones, safe_sqrt(variances))
        constant = jnp.any((variances <= 0) & (moments.ones > 0))
        return Allocation(inverse / inverse.sum(), fail_if(constant, Status.SINGULAR))


class AbstractWrapper(AbstractRule):
    """A rule that adjusts the weights of another."""

    rule: AbstractRule

    @property
    def reads_holdings(self) -> bool:
        return self.rule.reads_holdings

    def canonical(self, n_assets: int) -> "AbstractWrapper":
        if not is_built_in(type(self)):
            return self
        return eqx.tree_at(lambda wrapper: wrapper.rule, self, self.rule.canonical(n_assets))


class Blend(AbstractWrapper):
    """Some weight on another rule, and the rest on 1/N.

    Args:
        rule: its constraints bind its share alone, except `max_turnover`, which caps the whole portfolio's trades.
        weight: the rule's share, from 0 to 1.

    Example:
        `Blend(MinVariance(), 0.5)`
    """

    weight: Parameter

    masks = matrix_free = True

    def __init__(self, rule: AbstractRule, weight: Any = 0.5) -> None:
        self.rule = require_kind(rule, AbstractRule, "rule", "MinVariance() (for a strategy, call its .blend)")
        self.weight = scalar_setting(weight, "weight", within=(0, 1))

    @property
    def uses_moments(self) -> bool:  # type: ignore[override]
        return self.rule.uses_moments

    def allocate(self, moments: Moments) -> Allocation:
        position = moments.position
        passive = (1 - self.weight) * EqualWeight().allocate(moments)
        if position is not None:
            # The inner rule's position is the one whose blend is held, so no trade there is no trade here.
            holdings = safe_divide(position.holdings - passive, self.weight)
            last_weights = safe_divide(position.last_weights - passive, self.weight, otherwise=jnp.nan)
            position = Position(jnp.where(jnp.any(position.holdings != 0), holdings, 0), last_weights)
        # Each of its trades is `weight` times as large here.
        rule = with_cap_scaled(self.rule, safe_divide(jnp.ones_like(passive[0]), self.weight, otherwise=1))
        weights, status = rule.checked_allocate(moments.at(position))
        return Allocation(self.weight * weights + passive, status)
