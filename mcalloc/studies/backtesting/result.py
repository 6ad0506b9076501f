"""The result of a backtest: tables, paths and tests."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.status import Status
from mcalloc.errors import InputError
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of, one_of
from mcalloc.studies.backtesting import ranking, selection
from mcalloc.studies.backtesting.cautions import input_notes
from mcalloc.studies.backtesting.coverage import barred_notes, expanding_notes
from mcalloc.studies.backtesting.inference import Measure
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.path import Path
from mcalloc.studies.backtesting.rebalancing import Rebalance, checked_holdings, next_rebalance
from mcalloc.studies.backtesting.strategies import AnyStrategy
from mcalloc.studies.backtesting.timetable import Timetable, WindowName
from mcalloc.studies.grid import axes_of, with_axes
from mcalloc.studies.result import Result
from mcalloc.trading.ledger import Ledger
from mcalloc.trading.schedule import Schedule
from mcalloc.trading.walk import Decisions

Cell = tuple[Hashable, WindowName]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Backtest(Result):
    """Methods that take a name and a window can do without either if there is only one."""

    _panel: Panel
    _ledger: Ledger
    _strategies: Mapping[Hashable, AnyStrategy]
    _timetables: Mapping[WindowName, Timetable]
    _schedules: Mapping[WindowName, Schedule]
    _barred: Mapping[WindowName, np.ndarray]
    _benchmarks: Mapping[WindowName, np.ndarray | None]
    _paths: dict[Cell, Path]

    @property
    def risk_free(self) -> np.ndarray:
        """The rate for each row of the returns."""
        return self._panel.rates.earned

    @property
    def periods_per_year(self) -> float | None:
        return self._panel.periods_per_year

    @property
    def _dates(self) -> pd.Index:
        return self._panel.table.dates

    @property
    def _assets(self) -> pd.Index:
        return self._panel.table.assets

    @property
    def notes(self) -> list[str]:
        """What was done to the calendar, which inputs look wrong, and which assets were seldom investable, and why."""
        barred = barred_notes(self._assets.to_numpy(), self._barred)
        last = max(schedule.stops[-1] for schedule in self._schedules.values())
        doubts = input_notes(self._panel, self._strategies.values(), last)
        return [*self._panel.table.notes, *doubts, *barred, *expanding_notes(self._schedules)]

    @property
    def caption(self) -> str:
        return " ".join(self.notes)

    def summary(self, risk_aversion: float = 1.0) -> pd.DataFrame:
        """A row for each strategy and window. `risk_aversion` is for the certainty equivalent.

        Returns, volatilities and costs are annualised fractions; turnover and leverage are per rebalance.
        """
        rows = [
            {"strategy": name, "window": window}
            | path.statistics(self.risk_free, self._per_year(), risk_aversion, self._benchmarks[window])
            for (name, window), path in self._paths.items()
        ]
        columns: dict[str, Any] = {column: [row[column] for row in rows] for column in rows[0]}
        # pandas is far quicker with arrays than with lists, whose types it must infer.
        columns |= {name: np.array(columns[name]) for name in list(columns)[2:-1]}
        return with_axes(pd.DataFrame(columns, copy=False), self._strategies)

    def investable(self, window: WindowName | None = None) -> pd.Series:
        """The number of assets that each rebalance could hold, dated like `weights`."""
        schedule = self._schedules[self._cell(next(iter(self._strategies)), window)[1]]
        return pd.Series(schedule.listed.sum(axis=1), self._dates[schedule.stops + self._panel.lag], name="investable")

    def next_rebalance(
        self, name: Hashable = None, window: WindowName | None = None, holdings: Any = None
    ) -> Rebalance:
        """A cell's decision after the last period, as `rebalance` gives it.

        Args:
            name, window: the cell.
            holdings: shares of wealth by asset. By default, the tested portfolio as it has drifted.

        Example:
            `result.next_rebalance("shrunk", 120).trades`
        """
        name, window = cell = self._cell(name, window)
        strategy, path = self._strategies[name], self._paths[cell]
        if holdings is not None:
            held = checked_holdings(holdings, self._panel.table.names, strategy)
        else:
            held = np.zeros(len(self._assets)) if path.holdings is None or not path.scored else path.holdings
        return next_rebalance(self._panel, strategy, self._timetables[window], held.astype(float))

    def account_for(self, rows: np.ndarray, targets: np.ndarray) -> Path:
        """The path of any weights, bought at the start of these rows at this backtest's costs. NaN is no trade."""
        status = np.where(np.isnan(targets).any(axis=1), Status.NOT_FINITE, Status.OK)
        return Path.settled(self._panel, self._ledger, rows, Decisions(targets, np.full(len(rows), np.nan), status))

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

    def compare(self, benchmark: Hashable | Cell | pd.Series, seed: int = 0) -> pd.DataFrame:
        """Paired tests of each cell's Sharpe ratio and volatility against a benchmark's.

        Differences are annualised, from the first date on which all tested cells are invested. Adjusted
        p-values hold the chance of any false finding in their column. A cell that cannot be scored gives NaN,
        and the table's `attrs["notes"]` say why.

        Args:
            benchmark: a strategy's name, for the same window; one `(name, window)`; or a Series of returns.
            seed: fixes the resampling.

        Example:
            `result.compare("1/N")`
        """
        return ranking.compare(self, benchmark, seed)

    def ranking(
        self,
        by: Measure = "sharpe",
        level: float = 0.95,
        seed: int = 0,
        *,
        benchmark: Hashable | Cell | pd.Series = None,
        candidates: Iterable[Hashable | Cell] | None = None,
    ) -> pd.DataFrame:
        """Cells from best to worst on common dates, each with an interval, and whether it can be told from the best.

        The cells `tied_with_best` are a model confidence set: no other cell clearly beats any of them.
        The table's `attrs` hold `first_date`, `notes`, and `too_short`, which is true where a tie means nothing.

        Args:
            by: "sharpe", "volatility" or, with a benchmark, "tracking_error".
            level: the confidence of the intervals and of the set.
            seed: fixes the resampling.
            benchmark: a name, a `(name, window)` or a Series of returns. Adds the column `against_benchmark`.
            candidates: the names or cells that may be best, or tied with it. By default, all.

        Example:
            `result.ranking("volatility", benchmark="1/N")`
        """
        return ranking.ranking(self, by, level, seed, benchmark, candidates)

    def walk_forward(
        self, by: Measure = "sharpe", lookback: int | None = None, every: int | None = None
    ) -> "selection.WalkForward":
        """What choosing the best cell from the past alone would have earned, after the costs of switching.

        Args:
            by: "sharpe", "volatility" or, with a benchmark, "tracking_error".
            lookback: the periods of record that each choice reads. By default, all so far.
            every: the periods between choices. By default, a year's.

        Example:
            `result.walk_forward(by="volatility", lookback=60, every=12).summary()`
        """
        return selection.walk_forward(self, by, lookback, every)

    def overfitting(self, by: Measure = "sharpe", n_blocks: int = 16) -> "selection.Overfitting":
        """How much choosing flatters the best cell: the probability of overfitting, and the deflated Sharpe ratio.

        Args:
            by: "sharpe", "volatility" or, with a benchmark, "tracking_error".
            n_blocks: an even number of stretches. Each half of them chooses a cell, and the other half scores it.

        Example:
            `result.overfitting().summary()`
        """
        return selection.overfitting(self, by, n_blocks)

    def plot(self, ax: Any = None, what: str | None = None) -> Any:
        """A column of the summary against the window, or "wealth" or "drawdown" over time.

        By default, volatility for a sweep and wealth for a single window. A grid is drawn against its first axis.
        """
        windows = {window for _, window in self._paths}
        axes = axes_of(self._strategies)
        what = what or ("volatility" if axes or len(windows - {"expanding"}) > 1 else "wealth")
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
        key_of(what, table.columns[2 + len(axes) : -1], "what")
        if axes:
            table, others = table.dropna(subset=axes[0]), [*axes[1:], *["window"] * (len(windows) > 1)]
            table["line"] = [", ".join(f"{axis}={row[axis]}" for axis in others) for _, row in table.iterrows()]
            return charts.lines(table, axes[0], what, "line", ax, labels=(axes[0], what.replace("_", " ")))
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

    def _cell(self, name: Hashable, window: WindowName | None) -> Cell:
        return one_of(name, self._strategies, "name"), one_of(window, self._schedules, "window")

    def _path(self, name: Hashable, window: WindowName | None) -> Path:
        return self._paths[self._cell(name, window)]
