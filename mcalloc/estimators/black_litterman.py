"""The Black-Litterman mean (Black and Litterman 1992, with He and Litterman's view variances)."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import pandas as pd

from mcalloc.core.arrays import Parameter, diagonal, diagonal_matrix
from mcalloc.core.component import Component
from mcalloc.core.labels import bare
from mcalloc.core.settings import array_setting, check_length, is_known, require_kind, scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractMean, Fit
from mcalloc.linalg import solve
from mcalloc.sample import Needs, Sample


class View(Component):
    """A belief that a portfolio will earn `value` a period.

    Args:
        portfolio: one asset, for an absolute view, or weights by asset.
        value: the portfolio's expected return per period.
        variance: the uncertainty of the belief; by default that of the prior, τ p'Σp.

    Example:
        `View({"A": 1, "B": -1}, 0.002)` says that A will beat B by 0.002.
    """

    portfolio: Parameter
    value: Parameter
    variance: Parameter | None

    def __init__(self, portfolio: Hashable | Mapping[Hashable, float], value: Any, variance: Any = None) -> None:
        weights = portfolio if isinstance(portfolio, Mapping | pd.Series) else {portfolio: 1.0}
        self.portfolio = array_setting(weights, "a view's portfolio", default=0.0)
        self.value = scalar_setting(value, "a view's value")
        self.variance = (
            None if variance is None else scalar_setting(variance, "a view's variance", within=(0, float("inf")))
        )
        if is_known(self.portfolio) and not bare(self.portfolio).any():
            raise InputError("a view must name at least one asset")


class BlackLitterman(AbstractMean):
    """The equilibrium mean π = δΣw, moved towards the views: π + τΣP'(τPΣP' + Ω)⁻¹(q − Pπ).

    The sample mean is not used. A view on an asset that is not listed at a date is left out at that date.

    Args:
        market_weights: weights or market values by asset, fixed or `Dated`. They are scaled to sum to 1.
        views: any number of `View`s.
        risk_aversion: δ, in the data's units.
        tau: τ, the uncertainty of the equilibrium mean as a share of Σ.

    Example:
        `BlackLitterman(Dated(market_values), [View("A", 0.01)])`
    """

    market_weights: Parameter
    views: tuple[View, ...]
    risk_aversion: Parameter
    tau: Parameter

    needs = Needs.MOMENTS
    masks = True

    def __init__(
        self, market_weights: Any, views: Sequence[View] = (), risk_aversion: Any = 2.5, tau: Any = 0.05
    ) -> None:
        self.market_weights = array_setting(market_weights, "market_weights")
        self.views = tuple(require_kind(view, View, "each view", 'View("A", 0.01)') for view in views)
        self.risk_aversion = scalar_setting(risk_aversion, "risk_aversion", above=0)
        self.tau = scalar_setting(tau, "tau", above=0)
        if is_known(self.market_weights) and not 0 < bare(self.market_weights).sum() < float("inf"):
            raise InputError("market_weights must be finite, with a positive sum")

    def check(self, assets: list[Hashable]) -> None:
        check_length(self.market_weights, "market_weights", assets)

    def mean(self, sample: Sample) -> Fit:
        weights = jnp.where(sample.ones > 0, self.market_weights, 0)
        status = fail_if(~(weights.sum() > 0), Status.NO_MARKET_WEIGHT)
        equilibrium = self.risk_aversion * sample.cov @ weights / weights.sum()
        if not self.views:
            return Fit(equilibrium, status=status)
        portfolios = jnp.stack([view.portfolio for view in self.views])
        usable = jnp.abs(portfolios) @ (1 - sample.ones) == 0
        portfolios = jnp.where(usable[:, None], portfolios, 0)
        tau_p_sigma = self.tau * portfolios @ sample.cov
        prior = tau_p_sigma @ portfolios.T
        omega = jnp.stack(
            [
                own if view.variance is None else view.variance
                for view, own in zip(self.views, diagonal(prior), strict=True)
            ]
        )
        view_errors = jnp.stack([view.value for view in self.views]) - portfolios @ equilibrium
        tilts = solve(prior + diagonal_matrix(jnp.where(usable, omega, 1)), view_errors)
        status = first_failure(status, fail_if(jnp.isnan(tilts[0]), Status.SINGULAR))
        return Fit(equilibrium + tilts @ tau_p_sigma, status=status)
