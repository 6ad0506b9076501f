"""The result of simulated backtests: each measure's distribution over the histories."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Hashable
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.settings import scalar_setting, whole_number
from mcalloc.engine.averages import Averages
from mcalloc.errors import InputError
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of, one_of
from mcalloc.studies.backtesting.timetable import WindowName
from mcalloc.studies.grid import axes_of, with_axes
from mcalloc.studies.histories.trial import Histories
from mcalloc.studies.result import Result

_HIGHER_IS_BETTER = {"mean", "sharpe", "information_ratio", "certainty_equivalent"}
# Extremes and counts: their mean always exists, and unlike an average over time they do not settle in a longer record.
_BOUNDED = {"failures", "ruined", "max_drawdown", "periods_in_cash"}
_MOST_CELLS_DRAWN = len(charts.COLOURS)


def measure_names(*, benchmarked: bool) -> list[str]:
    """In the order of a trial's columns."""
    against = ["tracking_error", "information_ratio"] if benchmarked else []
    later = ["certainty_equivalent", "leverage", "predicted_volatility", "costs", "periods_in_cash"]
    return ["mean", "volatility", "sharpe", *against, "turnover", "failures", "ruined", "max_drawdown", *later]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SimulatedBacktest(Result):
    """Measures are those of `Backtest.summary`. `truth` says what market they assume.

    Methods that take a name and a window can do without either if there is only one.
    """

    truth: str
    periods_per_year: float | None
    _histories: Histories
    _dates: pd.Index
    _assets: list[Hashable]
    _names: list[Hashable]
    _tested: dict[WindowName, int]  # the periods that each window is scored on
    _measures: list[str]
    _elapsed: np.ndarray  # periods since the first trade, at each checkpoint of wealth
    _tally: engine.Tally
    _first_path: np.ndarray | None  # kept for a user's market, whose code may read a global that changes later

    @property
    def n_paths(self) -> int:
        return self._tally.n_items

    @property
    def caption(self) -> str:
        text = f"{self.n_paths:,} histories of {len(self._dates):,} periods. Market: {self.truth}."
        if share := self._tally.mean[-1]:
            text += f" Returns below −100% were raised to it: {share * self.n_paths * self._size:,.0f}."
        return text + (" Figures are per period." if self.periods_per_year is None else "")

    def summary(self) -> pd.DataFrame:
        """A row for each strategy, window and measure: its mean over the paths, and its spread.

        `value` is NaN if the measure is `undefined` on any path, as after ruin. Quantiles are over the others.
        """
        columns, averages = self._columns(range(len(self._measures))), self._averages
        table = self._labels("measure", self._measures)
        table |= {name: averages.column(name)[columns] for name in ("value", "std_error", "q05", "median", "q95")}
        table |= {"undefined": averages.failures[columns], "note": [self._note(column) for column in columns]}
        return with_axes(pd.DataFrame(table), self._names)

    def compare(self, benchmark: Hashable, level: float = 0.95) -> pd.DataFrame:
        """Each cell against a benchmark, path by path.

        `value_diff` is the mean difference, with its `std_error`. `share_better` is the share of paths on which the
        cell beats the benchmark, with ties as half: by a higher mean, Sharpe ratio, information ratio or certainty
        equivalent, or by less of any other measure. `periods_needed` and `years_needed` give the tested record in
        which the better of the two would lead on a share `level` of paths. They are infinite where these paths
        cannot tell which is better.

        Args:
            benchmark: a strategy's name, for the same window; or one `(name, window)`.
            level: how often the better one must lead.

        Example:
            `result.compare("1/N").query("measure == 'sharpe'")`
        """
        quantile = NormalDist().inv_cdf(float(scalar_setting(level, "level", above=0.5, within=(0.5, 0.9999))))
        is_cell = isinstance(benchmark, tuple) and len(benchmark) == 2 and benchmark not in self._names
        name = key_of(benchmark[0] if is_cell else benchmark, self._names, "benchmark")  # type: ignore[index]
        firsts = [self._first(name, benchmark[1] if is_cell else window) for _, window in self._cells]  # type: ignore[index]
        against = np.add.outer(firsts, range(self._width)).ravel()
        columns = self._columns(range(len(self._measures)))
        gaps, errors = (values[columns] for values in self._averages.differences(against))  # type: ignore[arg-type]
        table = pd.DataFrame(self._labels("measure", self._measures) | {"value_diff": gaps, "std_error": errors})
        leads = [self._lead(column, int(against[column]), quantile) for column in columns]
        table["share_better"], table["periods_needed"] = np.transpose(leads)
        table["years_needed"] = table["periods_needed"] / (self.periods_per_year or np.nan)
        return with_axes(table[columns != against[columns]].reset_index(drop=True), self._names)

    def draws(self, name: Hashable = None, window: WindowName | None = None, measure: str = "sharpe") -> np.ndarray:
        """A measure's value on each path, NaN where it has none. "wealth" is the growth of 1 by the end."""
        key_of(measure, [*self._measures, "wealth"], "measure")
        place = self._width - 2 if measure == "wealth" else self._measures.index(measure)
        if (kept := self._tally.draws.shape[1]) < self.n_paths:
            warnings.warn(f"only the first {kept:,} of {self.n_paths:,} paths were kept", stacklevel=2)
        return self._tally.draws[self._first(name, window) + place].copy()

    def history(self, k: int) -> pd.DataFrame:
        """The kth path's returns, from 0. `backtest` on them, with the same options, gives that path's draws."""
        index = np.int64(whole_number(k, "k", least=0, most=self.n_paths - 1))
        with engine.tracing_once():
            path = functools.partial(engine.call, Histories.path, self._histories)
            if self._first_path is not None and not np.allclose(path(np.int64(0)), self._first_path, 1e-4, 1e-6, True):
                raise InputError(
                    "the market no longer draws the histories that were tested, since a global or an array that it "
                    "reads has changed: restore that value, or keep it in a field of the market"
                )
            return pd.DataFrame(path(index), self._dates, self._assets)

    def wealth(self) -> pd.DataFrame:
        """The growth of 1. Columns: strategy, window, period (from the first trade), q05, median, q95."""
        periods, places = np.unique(self._elapsed, return_index=True)
        columns = self._columns(len(self._measures) + places)
        spread = {name: values[columns] for name, values in self._averages.quantiles.items()}
        return with_axes(pd.DataFrame(self._labels("period", periods) | spread), self._names)

    def plot(self, ax: Any = None, what: str | None = None) -> Any:
        """The median and the 5% to 95% range of "wealth" over time, or of a measure for each cell.

        By default wealth, or with many cells volatility. For a grid, a measure's mean is drawn against its first axis.
        """
        axes = axes_of(self._names)
        what = what or ("volatility" if axes or len(self._cells) > _MOST_CELLS_DRAWN else "wealth")
        label = str(key_of(what, [*self._measures, "wealth"], "what")).replace("_", " ")
        table = self.wealth() if what == "wealth" else self.summary().query("measure == @what")
        cells = zip(table["strategy"], table["window"], strict=True)
        table = table.assign(
            cell=[f"{name}, {window}" if len(self._tested) > 1 else str(name) for name, window in cells]
        )
        if what == "wealth":
            table["time"] = table["period"] / (self.periods_per_year or 1)
            labels = "years" if self.periods_per_year else "periods", "wealth: median, and 5% to 95%"
            scale = "y" if table["q05"].min() > 0 else ""
            return charts.lines(table, "time", "median", "cell", ax, band=("q05", "q95"), log=scale, labels=labels)
        if axes:
            return charts.against_axis(
                table, axes[0], "value", [*axes, "window"], "strategy", ax, error="std_error", label=label
            )
        return charts.intervals(table, "cell", "median", "q05", "q95", ax, axis_label=f"{label}: median, and 5% to 95%")

    @functools.cached_property
    def _averages(self) -> Averages:
        tails = [math.inf if name in _BOUNDED else math.nan for name in self._measures]
        return Averages(self._tally, (tails + [math.inf] * (self._width - len(tails))) * len(self._cells))

    @functools.cached_property
    def _cells(self) -> list[tuple[Hashable, WindowName]]:
        return [(name, window) for name in self._names for window in self._tested]

    @property
    def _width(self) -> int:
        return len(self._measures) + len(self._elapsed) + 1

    @property
    def _size(self) -> int:
        return len(self._dates) * len(self._assets)

    def _first(self, name: Hashable, window: WindowName | None) -> int:
        """A cell's first column."""
        name, window = one_of(name, self._names, "name"), one_of(window, self._tested, "window")
        return (self._names.index(name) * len(self._tested) + [*self._tested].index(window)) * self._width

    def _columns(self, places: Any) -> np.ndarray:
        return np.add.outer(self._width * np.arange(len(self._cells)), places).ravel()

    def _labels(self, label: str, values: Any) -> dict[str, Any]:
        rows = [(name, window, value) for name, window in self._cells for value in values]
        return dict(zip(("strategy", "window", label), map(list, zip(*rows, strict=True)), strict=True))

    def _note(self, column: int) -> str:
        tally, place = self._tally, column % self._width
        first = column - place
        reason = tally.reason(first + self._width - 1)
        if self._measures[place] == "failures":
            return reason
        if not (undefined := self._averages.failures[column]):
            return self._averages.note[column]
        ruined = round(tally.mean[first + self._measures.index("ruined")] * self.n_paths)
        cause = f"{ruined:,} were ruined" if ruined else reason or "there is too little to measure"
        return f"undefined on {undefined:,} of {self.n_paths:,} paths: {cause}"

    def _lead(self, column: int, against: int, quantile: float) -> tuple[float, float]:
        """The share of paths on which a column beats another, and the record in which the better one would show."""
        cell, place = divmod(column, self._width)
        measure, (ours, theirs) = self._measures[place], self._tally.draws[[column, against]]
        gaps = (ours - theirs) * (1 if measure in _HIGHER_IS_BETTER else -1)
        # A path with no value, as after ruin, loses to one that has a value.
        undefined = np.isnan(gaps)
        signs = np.where(undefined, np.isnan(theirs).astype(int) - np.isnan(ours), np.sign(gaps))
        share, count = 0.5 + signs.mean() / 2, len(gaps)
        if np.isnan(ours).all() or np.isnan(theirs).all():
            return math.nan, math.nan
        if measure in _BOUNDED:
            return share, math.nan
        if abs(share - 0.5) <= count**-0.5:
            return share, math.inf
        # Noise falls as the root of the record's length. Where few paths or none go the other way, their share
        # says little, and the gaps' mean and spread take over.
        lead = NormalDist().inv_cdf(min(max(share, 1 - share), 1 - min(5 / count, 0.25)))
        if min(share, 1 - share) < 5 / count and not undefined.any() and gaps.std() > 0:
            lead = max(lead, abs(gaps.mean()) / gaps.std())
        return share, math.ceil(self._tested[self._cells[cell][1]] * (quantile / lead) ** 2)

    def _preview(self) -> pd.DataFrame:
        table = self.summary()
        table = table[table["measure"].isin(["mean", "volatility", "sharpe", "turnover", "max_drawdown"])]
        return table.loc[:, ~(table == "").all()]
