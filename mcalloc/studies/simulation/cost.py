"""Opportunity cost: the certainty equivalent that estimation error takes from an investor, and where it goes."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import pandas as pd

from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics.utility import SOURCES, CostBySource, Ideal, cost
from mcalloc.studies import charts
from mcalloc.studies.simulation.experiment import DEFAULT_REPETITIONS, Experiment
from mcalloc.studies.simulation.simulate import Simulation

COST_LABEL = "opportunity cost per period"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class OpportunityCost(Simulation):
    """`truth`, `ideal` and `cash` say what the costs are measured against."""

    ideal: Ideal
    risk_aversion: float
    cash: bool

    _labels = "strategy", "", "cost"

    def summary(self) -> pd.DataFrame:
        """A row for each strategy and sample size. `note` explains any NaN, and flags heavy tails."""
        table = super().summary()
        table.insert(table.shape[1] - 1, "ideal", self.ideal)
        return table

    @property
    def caption(self) -> str:
        cash = ", who may hold cash," if self.cash else ""
        return f"Against the {self.ideal} ideal{cash} at risk aversion {self.risk_aversion:g}. {super().caption}"

    def plot(self, ax: Any = None, metric: Hashable = None, *, x: str | None = None) -> Any:
        """Cost against sample size, or a grid's axis. Where a mean is withheld, the median shows."""
        return self._lines(metric, COST_LABEL, ax, x, log="y")


class CostBreakdown(OpportunityCost):
    _labels = "strategy", "source", "cost"
    _statistics = "std_error failures note"

    def summary(self) -> pd.DataFrame:
        """A row for each strategy, source and sample size. The first four sources sum to the total."""
        return Simulation.summary(self)

    def plot(self, ax: Any = None) -> Any:  # type: ignore[override]
        table = self.summary()
        table["case"] = table["strategy"].astype(str) + ", T = " + table["n_obs"].astype(str)
        wide = table.pivot(index="case", columns="source", values="cost")
        return charts.bars(wide.loc[table["case"].unique(), list(SOURCES[:-1])], ax, axis_label=COST_LABEL)


def opportunity_cost(
    market: AbstractMarket,
    strategies: Any,
    n_obs: Any,
    risk_aversion: float,
    n_reps: int | None = None,
    seed: int = 0,
    *,
    rel_error: float | None = None,
    max_reps: int = 10_000_000,
    ideal: Ideal = "unconstrained",
    cash: bool = False,
) -> OpportunityCost:
    """What each strategy loses, in certainty equivalent, by estimating from `n_obs` periods of `market`.

    Args:
        market, strategies, n_obs, n_reps, seed, rel_error, max_reps: as for `simulate`.
        risk_aversion: γ, in the market's units.
        ideal: the investor who knows the truth is "unconstrained", or "constrained" as each strategy is.
        cash: read the market as excess returns, and let that investor hold cash. Without it, weights must sum to 1.

    Example:
        `opportunity_cost(market, strategies, [60, 120], risk_aversion=3).compare("1/N")`
    """
    experiment = Experiment.of(market, strategies, [cost(risk_aversion, cash=cash, ideal=ideal)], seed)
    cells = experiment.run(n_obs, n_reps, rel_error, max_reps)
    return OpportunityCost(
        market.description, list(experiment.named), ["cost"], cells, ideal, float(risk_aversion), cash
    )


def cost_breakdown(
    market: AbstractMarket,
    strategies: Any,
    n_obs: Any,
    risk_aversion: float,
    n_reps: int = DEFAULT_REPETITIONS,
    seed: int = 0,
    *,
    ideal: Ideal = "unconstrained",
    cash: bool = False,
) -> CostBreakdown:
    """Split the opportunity cost by giving each rule the true mean, the true covariance, or both.

    "rule" is what it loses even knowing the truth. "mean" and "covariance" are what estimating only that
    adds, and "interaction" is the rest.

    Args:
        market, strategies, n_obs, risk_aversion, n_reps, seed, ideal, cash: as for `opportunity_cost`.

    Example:
        `cost_breakdown(market, strategies, 120, risk_aversion=3).plot()`
    """
    experiment = Experiment.of(market, strategies, [CostBySource(cost(risk_aversion, cash=cash, ideal=ideal))], seed)
    cells = experiment.run(n_obs, n_reps)
    return CostBreakdown(
        market.description, list(experiment.named), [*SOURCES], cells, ideal, float(risk_aversion), cash
    )
