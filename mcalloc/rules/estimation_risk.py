"""Rules that take less risk because the moments are estimated (Kan and Zhou 2007; Tu and Zhou 2011).

Their formulas are for the sample moments, with divisor T, of independent Gaussian excess returns. What
they do not invest is cash, so the weights need not sum to 1.
"""

from typing import Any

import equinox as eqx
import jax.numpy as jnp

from mcalloc.core.arrays import Parameter, Scalar, Vector
from mcalloc.core.settings import scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.linalg.incomplete_beta import leading_share
from mcalloc.rules.base import AbstractRule, Allocation, solved


class KanZhou(AbstractRule):
    """The sample tangency portfolio, scaled down to maximise expected utility out of sample. Needs T > N + 4.

    Args:
        risk_aversion: γ, in the data's units.
        funds: 2 for cash and the tangency portfolio, or 3 to add the minimum-variance portfolio.

    Example:
        `Strategy(KanZhou(3))`
    """

    risk_aversion: Parameter
    funds: int = eqx.field(static=True)

    masks = holds_cash = True

    def __init__(self, risk_aversion: Any, funds: int = 3) -> None:
        self.risk_aversion = scalar_setting(risk_aversion, "risk_aversion", above=0)
        if funds not in (2, 3):
            raise InputError(f"funds must be 2 or 3, not {funds!r}")
        self.funds = int(funds)

    def allocate(self, moments: Moments) -> Allocation:
        t, n = moments.count, moments.universe.count
        if self.funds == 2:
            anchor, tilt, size = jnp.zeros_like(moments.mean), moments.covariance.solve(moments.mean), n
            squared_sharpe = moments.mean @ tilt
        else:
            to_mean, to_ones = moments.covariance.solve(jnp.stack([moments.mean, moments.ones]))
            safest_mean = to_mean.sum() / to_ones.sum()
            anchor, size = safest_mean * to_ones, n - 1
            tilt = to_mean - anchor
            squared_sharpe = (moments.mean - safest_mean * moments.ones) @ tilt
        adjusted = adjusted_squared_sharpe(squared_sharpe, size, t)
        trust = adjusted / (adjusted + n / t)
        return _if_long_enough(_scale(t, n) / self.risk_aversion * (anchor + trust * tilt), t, n)


class TuZhou(AbstractRule):
    """The mix of 1/N and the unbiased sample mean-variance rule with the least estimated loss. Needs T > N + 4.

    Args:
        risk_aversion: γ, in the data's units.

    Example:
        `Strategy(TuZhou(3))`
    """

    risk_aversion: Parameter

    masks = holds_cash = True

    def __init__(self, risk_aversion: Any) -> None:
        self.risk_aversion = scalar_setting(risk_aversion, "risk_aversion", above=0)

    def allocate(self, moments: Moments) -> Allocation:
        t, n, gamma = moments.count, moments.universe.count, self.risk_aversion
        equal, to_mean = moments.ones / n, moments.covariance.solve(moments.mean)
        adjusted = adjusted_squared_sharpe(moments.mean @ to_mean, n, t)
        unbiased = (t - n - 2) / t
        inflation = unbiased / _scale(t, n)
        bias = moments.variance_of(equal) - 2 * equal @ moments.mean / gamma + adjusted / gamma**2
        noise = ((inflation - 1) * adjusted + inflation * n / t) / gamma**2
        trust = bias / (bias + noise)
        return _if_long_enough((1 - trust) * equal + trust * unbiased / gamma * to_mean, t, n)


def adjusted_squared_sharpe(sample_value: Scalar, n: Scalar, t: Scalar) -> Scalar:
    """Kan and Zhou's estimate of a squared Sharpe ratio from n free weights: nearly unbiased, and never negative."""
    x = jnp.maximum(sample_value, 0)
    # The floors touch only samples that fail, and n = 0, where the term vanishes.
    share = leading_share(jnp.maximum(n, 1) / 2, jnp.maximum(t - n, 1) / 2, x)
    return ((t - n - 2) * x - n + n * (1 + x) * share) / t


def _scale(t: Scalar, n: Scalar) -> Scalar:
    """The best multiple of the sample rule if only the covariance had to be estimated."""
    return (t - n - 1) * (t - n - 4) / (t * (t - 2))


def _if_long_enough(weights: Vector, t: Scalar, n: Scalar) -> Allocation:
    return Allocation(weights, first_failure(fail_if(t <= n + 4, Status.TOO_FEW_OBSERVATIONS), solved(weights).status))
