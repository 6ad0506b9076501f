"""Rules that aim at a volatility: by moving along the frontier, or by holding more or less cash."""

from typing import Any

import jax.numpy as jnp

from mcalloc.core.arrays import Integer, Parameter, Vector, negligible, safe_divide, safe_sqrt
from mcalloc.core.settings import is_known, require_kind, scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError, option
from mcalloc.estimators.moments import Moments, Position
from mcalloc.linalg.qp import maximise_gain
from mcalloc.rules.base import AbstractRule, Allocation, solved
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.formulas import Frontier, average_variance, unit_scale
from mcalloc.rules.heuristics import AbstractWrapper
from mcalloc.rules.limits import Limits
from mcalloc.rules.optimisers import AbstractOptimiser


class TargetRisk(AbstractOptimiser):
    """Maximises w'μ with √(w'Σw) at most `volatility`. It takes less risk only if more would earn nothing.

    Args:
        volatility: per period. With `benchmark=`, it is the tracking error.
        bounds: `(lower, upper)` limits on each weight.
        constraints: the other keywords of `Constraints`.

    Example:
        `TargetRisk(0.12 / 12**0.5, bounds=(0, None))` for 12% a year on monthly returns.
    """

    volatility: Parameter

    def __init__(self, volatility: Any, bounds: Any = None, **constraints: Any) -> None:
        self.volatility = scalar_setting(volatility, "volatility", above=0)
        self.constraints = Constraints.of(bounds, **constraints)

    def formula(self, moments: Moments) -> Allocation:
        frontier = Frontier.of(moments, self._reward(moments))
        free_total = safe_divide(self.volatility * frontier.free_total, safe_sqrt(frontier.free_variance))
        total = self.active_budget.nearest(free_total)
        room = self.volatility**2 - total**2 * frontier.min_variance
        weights, status = solved(frontier.weights(total, safe_sqrt(safe_divide(room, frontier.tilt_variance))))
        too_risky = room < -negligible(room.dtype) * self.volatility**2
        return Allocation(weights, first_failure(status, fail_if(too_risky, Status.INFEASIBLE)))

    def program(self, moments: Moments, limits: Limits) -> tuple[Vector, Integer]:
        reward = self._reward(moments)
        # With nothing to earn, the penalty alone sets the scale.
        scale = jnp.where(jnp.any(reward != 0), unit_scale(reward), 1 / self.volatility)
        max_variance = self.volatility**2 / average_variance(moments)
        return maximise_gain(limits.problem(moments, scale * reward, scale), max_variance, limits.guess(moments))

    def _reward(self, moments: Moments) -> Vector:
        """Means that differ by rounding alone are equal, or the whole risk would be spent on the difference."""
        _, means = self.active_budget.split_mean(moments)
        return jnp.where(jnp.abs(means).max() > negligible(means.dtype) * jnp.abs(moments.mean).max(), means, 0)


class VolatilityTarget(AbstractWrapper):
    """Another rule's weights, scaled so that their estimated volatility is the target. The rest is cash, or borrowed.

    Args:
        rule: its constraints bind its weights before they are scaled.
        volatility: per period.
        max_leverage: a limit on Σ|w| after scaling. With 1, a long-only rule never borrows.

    Example:
        `VolatilityTarget(EqualRiskContribution(), 0.10 / 12**0.5, max_leverage=1.5)`
    """

    volatility: Parameter
    max_leverage: Parameter | None

    masks = matrix_free = holds_cash = True

    def __init__(self, rule: AbstractRule, volatility: Any, *, max_leverage: Any = None) -> None:
        self.rule = require_kind(rule, AbstractRule, "rule", "MinVariance()")
        self.volatility = scalar_setting(volatility, "volatility", above=0)
        self.max_leverage = None if max_leverage is None else scalar_setting(max_leverage, "max_leverage", above=0)
        for part in rule.parts():
            if isinstance(part, Constraints) and part.reads_holdings:
                _refuse_what_scaling_breaks(part)

    def allocate(self, moments: Moments) -> Allocation:
        position = moments.position
        if position is not None:
            position = Position(*map(_fully_invested, position))
        weights, status = self.rule.checked_allocate(moments.at(position))
        risk = safe_sqrt(moments.variance_of(weights))
        scale = safe_divide(self.volatility * jnp.ones_like(risk), risk)
        if self.max_leverage is not None:
            scale = jnp.minimum(scale, safe_divide(self.max_leverage * jnp.ones_like(risk), jnp.abs(weights).sum()))
        # Holdings that seem to have no risk cannot be scaled, but a rule that is all in cash stays there.
        riskless = (risk**2 <= negligible(risk.dtype) * average_variance(moments) * (weights @ weights)) & weights.any()
        return Allocation(scale * weights, first_failure(status, fail_if(riskless, Status.SINGULAR)))


def _fully_invested(weights: Vector) -> Vector:
    """The inner rule's own weights, if they summed to 1. A nearly neutral portfolio's scale cannot be told."""
    net_long = weights.sum() > 0.01 * jnp.abs(weights).sum()
    return weights / jnp.where(net_long, weights.sum(), 1)


def _refuse_what_scaling_breaks(constraints: Constraints) -> None:
    if constraints.max_turnover is not None:
        message = f"scaling would trade past {option('max_turnover')}: use TargetRisk, which keeps to the cap"
        raise InputError(message, option="max_turnover")
    if is_known(constraints.budget) and constraints.budget != (1, 1):
        message = f"under VolatilityTarget, a rule with {option('turnover_penalty')} must be fully invested"
        raise InputError(message, option="budget")
