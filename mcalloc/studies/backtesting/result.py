"""The result of a backtest: tables, paths and tests."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.settings import scalar_setting
from mcalloc.errors import EstimationError, InputError
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting.inference import LEAST_PERIODS, Bootstrap, Measure
from mcalloc.studies.backtesting.path import Path
from mcalloc.studies.backtesting.schedule import WindowName
from mcalloc.studies.result import Result

Cell = tuple[Hashable, WindowName]

_MEASURES: tuple[Measure, ...] = ("sharpe", "volatility")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Backtest(Result):
    """Methods that take a name and a window can do without either if there is only one."""

    _dates: pd.Index
    _assets: pd.Index
    risk_free: np.ndarray  # the rate for each row of the returns
    periods_per_year: float | None
    _paths: dict[Cell, Path]

    def summary(self, risk_aversion: float = 1.0) -> pd.DataFrame:
        """A row for each strategy and window. `risk_aversion` is for the certainty equivalent.

        Returns, volatilities and costs are annualised fractions; turnover and leverage are per rebalance.
        """
        rows = [
            {"strategy": name, "window": window} | path.statistics(self.risk_free, self._per_year(), risk_aversion)
            for (name, window), path in self._paths.items()
        ]
        return pd.DataFrame({column: [row[column] for row in rows] for column in rows[0]})

    def returns(self, name: Hashable = None, window: WindowName | None = None) -> pd.Series:
        """Returns after costs, dated by the period that earned them."""
        path = self._path(name, window)
        return pd.Series(path.net, self._dates[path.first :], name=name, copy=True)

    def weights(self, name: Hashable = None, window: WindowName | None = None) -> pd.DataFrame:
        """Target weights, dated by the first period that holds them. NaN where the rebalance failed."""
        path = self._path(name, window)
        return pd.DataFrame(path.decisions.weights, self._dates[path.rebalances], self._assets, copy=True)

    def paths(self) -> pd.DataFrame:
        """Columns: strategy, window, date, return, wealth, drawdown, traded."""
        tables = [
            {
                "strategy": [name] * len(path.net),
                "window": window,
                "date": self._dates[path.first :],
                "return": path.net,
            }
            | {
                "wealth": path.wealth(),
                "drawdown": path.drawdown(),
                "traded": path.accounts.traded + 0 * path.net,
            }
            for (name, window), path in self._paths.items()
        ]
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    def compare(self, benchmark: Hashable | Cell, seed: int = 0) -> pd.DataFrame:
        """Paired tests against a strategy on the same window, or against one `(name, window)`.

        Differences are annualised, on the dates that the pair shares. Adjusted p-values hold the chance
        of any false finding in their column. A cell that was ruined or never invested gives NaN.
        """
        against = {cell: self._benchmark_for(cell, benchmark) for cell in self._paths}
        against = {cell: other for cell, other in against.items() if cell != other}
        table = pd.DataFrame(list(against), columns=["strategy", "window"])
        by_start: dict[int, list[int]] = {}
        for row, pair in enumerate(against.items()):
            if all(self._paths[cell].scored for cell in pair):
                by_start.setdefault(max(self._paths[cell].first for cell in pair), []).append(row)
        all_pairs = list(against.items())
        for measure in _MEASURES:
            columns = np.full((3, len(table)), np.nan)
            for first, rows in by_start.items():
                cells = list(dict.fromkeys(cell for row in rows for cell in all_pairs[row]))
                pairs = np.array([[cells.index(cell) for cell in all_pairs[row]] for row in rows])
                series = self._series(cells, first, measure)
                test, values = Bootstrap.of(series, measure, pairs, seed), self._annualised(series, measure)
                # Groups on different dates cannot be resampled together, so they share the error rate.
                adjusted = np.minimum(test.adjusted_p_values() * len(by_start), 1)
                columns[:, rows] = values[pairs[:, 0]] - values[pairs[:, 1]], test.p_values(), adjusted
            table[[f"{measure}_diff", f"{measure}_p", f"{measure}_p_adjusted"]] = columns.T
        return table

    def ranking(self, by: Measure = "sharpe", level: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """Cells from best to worst on common dates, each with an interval, and whether it can be told from the best.

        The best was picked after the fact, so `p_against_best` is adjusted over every pair of cells.
        """
        key_of(by, _MEASURES, "by")
        scalar_setting(level, "level", within=(0.5, 0.999))
        cells = [cell for cell, path in self._paths.items() if path.scored]
        if not cells:
            raise EstimationError("there is nothing to rank: every cell failed or was ruined, as summary() explains")
        series = self._series(cells, max(self._paths[cell].first for cell in cells), by)
        values, each = self._annualised(series, by), np.arange(len(cells))
        order = np.argsort(-values if by == "sharpe" else values, kind="stable")
        margins = Bootstrap.of(series, by, np.c_[each, -np.ones_like(each)], seed).margins(level)
        ends = (
            values + np.outer([-1, 1], margins) * self._per_year() ** 0.5
            if by == "sharpe"
            else values * np.exp(np.outer([-1, 1], margins))
        )
        p_values, (a, b) = np.ones((len(cells), len(cells))), np.triu_indices(len(cells), 1)
        if len(cells) > 1:
            p_values[a, b] = p_values[b, a] = Bootstrap.of(series, by, np.c_[a, b], seed).adjusted_p_values()
        table = pd.DataFrame(cells, columns=["strategy", "window"])
        table = table.assign(**{by: values}, low=ends[0], high=ends[1], p_against_best=p_values[order[0]])
        return table.assign(tied_with_best=table["p_against_best"] > 1 - level).iloc[order].reset_index(drop=True)

    def plot(self, ax: Any = None, what: str | None = None) -> Any:
        """A column of the summary against the window, or "wealth" or "drawdown" over time.

        By default, volatility for a sweep and wealth for a single window.
        """
        windows = {window for _, window in self._paths}
        what = what or ("volatility" if len(windows - {"expanding"}) > 1 else "wealth")
        if what in ("wealth", "drawdown"):
            table = self.paths()
            if isinstance(self._dates, pd.PeriodIndex):
                table["date"] = table["date"].dt.to_timestamp()
            table["cell"] = table["strategy"].astype(str)
            if len(windows) > 1:
                table["cell"] += ", " + table["window"].astype(str)
            table[what] = table[what].where(table["wealth"] > 0) * (1 if what == "wealth" else -1)
            return charts.lines(table, "date", what, "cell", ax, log="y" * (what == "wealth"), labels=("", what))
        table = self.summary()
        key_of(what, table.columns[2:-1], "what")
        table = table[table["window"] != "expanding"].astype({"window": int})
        return charts.lines(
            table,
            "window",
            what,
            "strategy",
            ax,
            log="x",
            labels=("window (periods)", what.replace("_", " ")),
        )

    def _per_year(self) -> float:
        if self.periods_per_year is None:
            raise InputError("the index does not show how many periods make a year: pass periods_per_year= to backtest")
        return self.periods_per_year

    def _path(self, name: Hashable, window: WindowName | None) -> Path:
        cell = []
        for given, known, role in zip((name, window), zip(*self._paths, strict=True), ("name", "window"), strict=True):
            options = list(dict.fromkeys(known))
            cell.append(options[0] if given is None and len(options) == 1 else key_of(given, options, role))
        return self._paths[cell[0], cell[1]]  # type: ignore[index]

    def _benchmark_for(self, cell: Cell, benchmark: Any) -> Cell:
        if isinstance(benchmark, tuple) and benchmark in self._paths:
            return benchmark
        return key_of(benchmark, dict.fromkeys(name for name, _ in self._paths), "benchmark"), cell[1]

    def _series(self, cells: list[Cell], first: int, measure: Measure) -> np.ndarray:
        if (count := len(self._dates) - first) < LEAST_PERIODS:
            raise EstimationError(
                f"{count} periods out of sample are too few to test: shorten the window to leave {LEAST_PERIODS}"
            )
        series = np.column_stack([self._paths[cell].net[-count:] for cell in cells])
        return series - self.risk_free[first:, None] if measure == "sharpe" else series

    def _annualised(self, series: np.ndarray, measure: Measure) -> np.ndarray:
        spread = series.std(axis=0, ddof=1)
        return (series.mean(axis=0) / spread if measure == "sharpe" else spread) * self._per_year() ** 0.5
