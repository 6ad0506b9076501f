"""The Black-Litterman mean (Black and Litterman 1992, with He and Litterman's view variances)."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import pandas as pd

from mcalloc.arrays import Parameter, diagonal, diagonal_matrix
from mcalloc.block import Block, bare, check_length, is_known, number, numbers, require_kind
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractMean, Fit
from mcalloc.linalg import solve
from mcalloc.sample import Needs, Sample
from mcalloc.status import Status, fail_if


class View(Block):
    """A belief that a portfolio will earn `value` a period.

    `View("A", 0.01)` is absolute. `View({"A": 1, "B": -1}, 0.002)` says that A will beat B by 0.002.
    `variance` is the uncertainty of the belief; by default it is that of the prior, τ p'Σp.
    """

    portfolio: Parameter
    value: Parameter
    variance: Parameter | None

    def __init__(self, portfolio: Hashable | Mapping[Hashable, float], value: Any, variance: Any = None) -> None:
        weights = portfolio if isinstance(portfolio, Mapping | pd.Series) else {portfolio: 1.0}
        self.portfolio = numbers(weights, "a view's portfolio", default=0.0)
        self.value = number(value, "a view's value")
        self.variance = None if variance is None else number(variance, "a view's variance", within=(0, float("inf")))
        if is_known(self.portfolio) and not bare(self.portfolio).any():
            raise InputError("a view must name at least one asset")


class BlackLitterman(AbstractMean):
    """The equilibrium mean π = δΣw, moved towards the views: π + τΣP'(τPΣP' + Ω)⁻¹(q − Pπ).

    `market_weights` may be market values, as they are scaled to sum to 1. The sample mean is not used.
    A view on an asset that is not listed at a date is left out at that date.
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
        self.market_weights = numbers(market_weights, "market_weights")
        self.views = tuple(require_kind(view, View, "each view", 'View("A", 0.01)') for view in views)
        self.risk_aversion = number(risk_aversion, "risk_aversion", above=0)
        self.tau = number(tau, "tau", above=0)
        if is_known(self.market_weights) and not 0 < bare(self.market_weights).sum() < float("inf"):
            raise InputError("market_weights must be finite, with a positive sum")

    def check(self, assets: list[Hashable]) -> None:
        check_length(self.market_weights, "market_weights", assets)

    def mean(self, sample: Sample) -> Fit:
        weights = self.market_weights * sample.ones
        equilibrium = self.risk_aversion * sample.cov @ weights / weights.sum()
        if not self.views:
            return Fit(equilibrium)
        portfolios = jnp.stack([view.portfolio for view in self.views])
        usable = jnp.abs(portfolios) @ (1 - sample.ones) == 0
        portfolios = jnp.where(usable[:, None], portfolios, 0)
        reach = self.tau * portfolios @ sample.cov
        prior = reach @ portfolios.T
        doubts = jnp.stack(
            [
                own if view.variance is None else view.variance
                for view, own in zip(self.views, diagonal(prior), strict=True)
            ]
        )
        surprises = jnp.stack([view.value for view in self.views]) - portfolios @ equilibrium
        tilts = solve(prior + diagonal_matrix(jnp.where(usable, doubts, 1)), surprises)
        return Fit(equilibrium + tilts @ reach, status=fail_if(jnp.isnan(tilts[0]), Status.SINGULAR))
