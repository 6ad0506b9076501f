"""The efficient frontier that is true, the one that a sample claims, and the one that it delivers."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics.frontier import MEASURES, Frontiers
from mcalloc.rules.heuristics import EqualWeight
from mcalloc.rules.optimisers import TargetReturn
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.arguments import as_list, assets_of
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.experiment import DEFAULT_REPETITIONS, Experiment


def frontier_targets(targets: Any, mean: Any) -> np.ndarray:
    """As given, or else 25 that span the assets' means."""
    if targets is None:
        return np.unique(np.linspace(np.min(mean), np.max(mean), 25))
    return np.array([scalar_setting(target, "each target") for target in as_list(targets, "targets")])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FrontierStudy(Result):
    truth: str
    _table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """A row for each target and sample size. The claimed mean and the true mean are the target."""
        return self._table.copy()

    @property
    def caption(self) -> str:
        return f"Market: {self.truth}."

    def plot(self, ax: Any = None) -> Any:
        curves = []
        several = self._table["n_obs"].nunique() > 1
        for n_obs, table in self._table.groupby("n_obs"):
            for name, mean in (("true", "target"), ("claimed", "target"), ("delivered", "delivered_mean")):
                label = name + f", T = {n_obs}" * several
                curves.append(pd.DataFrame({"frontier": label, "x": table[f"{name}_volatility"], "y": table[mean]}))
        labels = ("volatility per period", "mean return per period")
        return charts.lines(pd.concat(curves), "x", "y", "frontier", ax, labels=labels, ordered=False)


def frontier_study(
    market: AbstractMarket,
    estimator: AbstractEstimator,
    n_obs: Any,
    targets: Any = None,
    n_reps: int = DEFAULT_REPETITIONS,
    seed: int = 0,
    **constraints: Any,
) -> FrontierStudy:
    """For each target mean: the least volatility possible, what an estimate promises, and what its portfolio does.

    Args:
        market, n_obs, n_reps, seed: as for `simulate`.
        estimator: gives the moments that the frontier is drawn from.
        targets: mean returns; by default 25 that span the assets' means.
        constraints: those of `TargetReturn`, such as `bounds=`.

    Example:
        `frontier_study(market, PlugIn(), 24).plot()`
    """
    rule = TargetReturn(0, **constraints).bind(assets_of(market)).require_undated()
    strategy = Strategy(EqualWeight(), require_kind(estimator, AbstractEstimator, "estimator", "PlugIn()"))
    grid, tables = frontier_targets(targets, market.mean), []
    for size, cell in Experiment.of(market, strategy, [Frontiers(rule, grid)], seed).run(n_obs, n_reps).items():
        value, error, notes = (np.reshape(x, (len(MEASURES), -1)) for x in (cell.value, cell.std_error, cell.note))
        table = {"target": grid, "n_obs": size} | dict(zip(MEASURES, value, strict=True))
        table |= {f"{name}_std_error": row for name, row in zip(MEASURES[1:], error[1:], strict=True)}
        table |= {"failures": cell.failures[-len(grid) :], "note": [next(filter(None, each), "") for each in notes.T]}
        tables.append(pd.DataFrame(table))
    return FrontierStudy(market.description, pd.concat(tables).sort_index(kind="stable").reset_index(drop=True))
