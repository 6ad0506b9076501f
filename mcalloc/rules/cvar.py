"""Minimum conditional value at risk (Rockafellar and Uryasev 2000)."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Parameter, Returns, Scalar, Vector, negligible, safe_divide
from mcalloc.core.settings import is_known, scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.linalg.lp import Hinges, LinearProgram, minimise
from mcalloc.rules.base import AbstractRule, Allocation
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.limits import Limits
from mcalloc.sample import Needs


class MinCVaR(AbstractRule):
    """Minimises the average loss over the worst 1 − level of the window's rows.

    The rows are used as they were, with equal weight. They are not recentred on the estimated mean, so
    the strategy's estimator does not change the weights. The tail must hold a row: T ≥ 1 / (1 − level).

    Args:
        level: the confidence level, above 0 and below 1.
        bounds: `(lower, upper)` limits on each weight.
        constraints: the other keywords of `Constraints`. With `benchmark=`, the loss is against the
            benchmark. `turnover_penalty` is a return per period.

    Example:
        `Strategy(MinCVaR(0.95, bounds=(0, 0.2)))`
    """

    level: Parameter
    constraints: Constraints

    needs = Needs.ROWS
    masks = iterates = True
    uses_moments = False

    def __init__(self, level: Any = 0.95, bounds: Any = None, **constraints: Any) -> None:
        self.level = scalar_setting(level, "level", above=0, within=(0, 1))
        if is_known(self.level) and self.level == 1:
            raise InputError("level must be below 1, or the tail is empty")
        self.constraints = Constraints.of(bounds, **constraints) or Constraints()

    @property
    def reads_holdings(self) -> bool:
        return self.constraints.reads_holdings

    def canonical(self, n_assets: int) -> "MinCVaR":
        return eqx.tree_at(lambda rule: rule.constraints, self, self.constraints.canonical(n_assets))

    def allocate(self, moments: Moments) -> Allocation:
        rows, ones, limits = moments.scenarios, moments.ones, self.constraints.limits(moments)
        tail, close = (1 - self.level) * len(rows), 100 * negligible(ones.dtype)
        typical = lax.stop_gradient(jnp.sqrt((rows**2).sum() / (len(rows) * ones.sum())))
        scale = safe_divide(jnp.ones_like(typical), typical, otherwise=1)
        uncapped = None
        if limits.max_turnover is not None:
            uncapped = _program(rows, ones, scale, tail, limits._replace(max_turnover=jnp.full_like(scale, jnp.inf)))
        guess = jnp.append(ones / ones.sum() if limits.benchmark is None else limits.benchmark, 1)
        solution = minimise(_program(rows, ones, scale, tail, limits), guess, relaxed=uncapped)

        # An interior point stops just short of a bound, and would leave dust in place of no position or no trade.
        weights = jnp.clip(solution.x[:-1], limits.lower, limits.upper)
        for kink in (0 * ones, limits.holdings, limits.lower, limits.upper):
            weights = weights if kink is None else jnp.where(jnp.abs(weights - kink) < min(close, 1e-5), kink, weights)
        status = first_failure(
            fail_if(~(tail > 1 - close), Status.EMPTY_TAIL),
            fail_if(~jnp.isfinite(typical), Status.NOT_FINITE),
            fail_if(jnp.isnan(guess[0]), Status.NO_BENCHMARK),
            fail_if(solution.relaxing_helps, Status.TURNOVER_CAP),
            solution.status,
        )
        return Allocation(weights, status)


def _program(rows: Returns, ones: Vector, scale: Scalar, tail: Scalar, limits: Limits) -> LinearProgram:
    """Over the weights and the value at risk α, minimise α + Σ max(loss − α, 0) / tail, in units of 1 / scale."""
    rows = scale * rows
    offset = jnp.zeros_like(rows[:, 0]) if limits.benchmark is None else rows @ limits.benchmark
    hinges = [Hinges(-jnp.pad(rows, ((0, 0), (0, 1)), constant_values=1), offset, 1 / tail, None, slope=0)]
    if limits.max_leverage is not None:
        hinges.append(_distance(0 * ones, ones, 0 * scale, limits.max_leverage))
    if limits.holdings is not None:
        price = 0 * scale if limits.turnover_penalty is None else scale * limits.turnover_penalty
        hinges.append(_distance(limits.holdings, ones, price, limits.max_turnover))
    unlimited = jnp.full(1, jnp.inf, ones.dtype)
    return LinearProgram(
        cost=jnp.append(0 * ones, 1),
        rows=jnp.pad(limits.rows, ((0, 0), (0, 1))),
        floor=jnp.concatenate([limits.lower, -unlimited, limits.floors]),
        ceiling=jnp.concatenate([limits.upper, unlimited, limits.ceilings]),
        hinges=tuple(hinges),
    )


def _distance(centre: Vector, ones: Vector, price: Scalar, cap: Scalar | None) -> Hinges:
    """Σ|w − centre|. If it is neither priced nor capped, it becomes a priced zero, which has a solution."""
    idle = price == 0 if cap is None else (price == 0) & jnp.isinf(cap)
    slopes, offset = (jnp.where(idle, 0, jnp.append(part, 0)) for part in (ones, -centre))
    return Hinges(slopes, offset, jnp.where(idle, 1, price), cap, slope=-1)
