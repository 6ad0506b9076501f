"""The result of a backtest: tables, paths and tests."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.errors import InputError
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting import ranking, selection
from mcalloc.studies.backtesting.inference import Measure
from mcalloc.studies.backtesting.path import Path
from mcalloc.studies.backtesting.schedule import WindowName
from mcalloc.studies.result import Result

Cell = tuple[Hashable, WindowName]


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
            by: "sharpe" or "volatility".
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
            by: "sharpe" or "volatility".
            lookback: the periods of record that each choice reads. By default, all so far.
            every: the periods between choices. By default, a year's.

        Example:
            `result.walk_forward(by="volatility", lookback=60, every=12).summary()`
        """
        return selection.walk_forward(self, by, lookback, every)

    def overfitting(self, by: Measure = "sharpe", n_blocks: int = 16) -> "selection.Overfitting":
        """How much choosing flatters the best cell: the probability of overfitting, and the deflated Sharpe ratio.

        Args:
            by: "sharpe" or "volatility".
            n_blocks: an even number of stretches. Each half of them chooses a cell, and the other half scores it.

        Example:
            `result.overfitting().summary()`
        """
        return selection.overfitting(self, by, n_blocks)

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
