"""How sure the weights and the efficient frontier are, given posterior draws."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.arrays import Parameter
from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.core.status import Status
from mcalloc.engine.averages import tail_index
from mcalloc.errors import EstimationError
from mcalloc.estimators.moments import Moments
from mcalloc.io.frames import ReturnsData
from mcalloc.metrics.frontier import along_frontier, volatilities
from mcalloc.rules.base import AbstractRule
from mcalloc.rules.optimisers import TargetReturn
from mcalloc.studies import charts
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.frontier import frontier_targets


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class WeightIntervals(Result):
    draws: np.ndarray  # (draws, N), NaN where the rule failed
    level: float
    _statuses: np.ndarray
    _table: ReturnsData

    @property
    def resampled(self) -> Any:
        """The average of the weights over the draws."""
        if self._doubt:
            raise EstimationError(self._doubt)
        return self._table.vector(self.draws.mean(axis=0))

    @property
    def _doubt(self) -> str:
        if failures := np.count_nonzero(self._statuses):
            return f"the rule failed in {failures} of {len(self.draws)} draws: {Status(self._statuses.max()).message}"
        if tail_index(np.abs(self.draws).sum(axis=1))[0] < 1.5:
            return "the weights are too heavy-tailed to average: read the quantiles, or bound the rule"
        return ""

    def summary(self) -> pd.DataFrame:
        """Columns: asset, resampled, low, median, high, failures. The quantiles are over the successes."""
        good = self.draws[self._statuses == 0]
        low, median, high = np.quantile(good, _levels(self.level), axis=0)
        resampled = np.nan if self._doubt else good.mean(axis=0)
        columns = {
            "asset": self._table.assets,
            "resampled": resampled,
            "low": low,
            "median": median,
            "high": high,
        }
        return pd.DataFrame(columns).assign(failures=len(self.draws) - len(good))

    @property
    def caption(self) -> str:
        return f"{self.level:.0%} credible intervals" + (f"; {self._doubt}." if self._doubt else ".")

    def plot(self, ax: Any = None) -> Any:
        label = f"weight: median and {self.level:.0%} credible interval"
        return charts.intervals(self.summary(), "asset", "median", "low", "high", ax, axis_label=label)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FrontierBands(Result):
    level: float
    _table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """The least volatility for each target mean. A draw that cannot reach a target counts as infinite."""
        return self._table.copy()

    def plot(self, ax: Any = None) -> Any:
        labels = ("mean return per period", f"least volatility: median and {self.level:.0%} band")
        table = self._table.replace(np.inf, np.nan).assign(curve="median")
        return charts.lines(table, "target", "median", "curve", ax, band=("low", "high"), labels=labels)


class _Weights(engine.Task):
    rule: AbstractRule

    def start(self) -> Any:
        return lambda _, draw: self.rule.checked_allocate(Moments.of(*draw))


class _Frontier(engine.Task):
    rule: TargetReturn
    targets: Parameter

    def start(self) -> Any:
        def trial(_: Any, draw: Any) -> Any:
            moments = Moments.of(*draw)
            weights, status = along_frontier(self.rule, self.targets, moments)
            return volatilities(weights, moments), status

        return trial


def weight_intervals(
    mean: np.ndarray, cov: np.ndarray, table: ReturnsData, rule: AbstractRule, level: float
) -> WeightIntervals:
    _levels(level)
    rule = require_kind(rule, AbstractRule, "rule", "MinVariance()").bind(table.names)
    weights, statuses = _for_each_draw(_Weights(rule), mean, cov)
    if statuses.all():
        raise EstimationError(f"the rule failed in every draw: {Status(statuses.max()).message}")
    return WeightIntervals(weights, level, statuses, table)


def frontier_bands(
    mean: np.ndarray, cov: np.ndarray, table: ReturnsData, targets: Any, level: float, constraints: Any
) -> FrontierBands:
    levels, grid = _levels(level), frontier_targets(targets, mean.mean(axis=0))
    values, statuses = _for_each_draw(_Frontier(TargetReturn(0, **constraints).bind(table.names), grid), mean, cov)
    unreachable = statuses == Status.INFEASIBLE
    low, median, high = np.quantile(np.where(unreachable, np.inf, values), levels, axis=0, method="inverted_cdf")
    columns = {
        "target": grid,
        "low": low,
        "median": median,
        "high": high,
        "unreachable": unreachable.mean(axis=0),
    }
    return FrontierBands(level, pd.DataFrame(columns).assign(failures=((statuses != 0) & ~unreachable).sum(axis=0)))


def _for_each_draw(task: engine.Task, mean: np.ndarray, cov: np.ndarray) -> Any:
    count, n = mean.shape
    return engine.collect([engine.Job(task, count, n, (n + 10) ** 3, n * (n + 2), (mean, cov))], "portfolios")[0]


def _levels(level: float) -> list[float]:
    tail = (1 - scalar_setting(level, "level", above=0, within=(0, 1))) / 2
    return [tail, 0.5, 1 - tail]
