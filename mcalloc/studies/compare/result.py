"""The result of `compare`."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.backtesting.selection import Overfitting, WalkForward
from mcalloc.studies.compare.options import Options
from mcalloc.studies.compare.simulation import Simulated
from mcalloc.studies.compare.today import Today
from mcalloc.studies.compare.verdict import Verdict
from mcalloc.studies.result import Result

if TYPE_CHECKING:
    from mcalloc.report.document import Report


class Selection(NamedTuple):
    """Each is `None` if the record is too short for it, or there is nothing to choose between."""

    walk_forward: WalkForward | None
    overfitting: Overfitting | None


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """A backtest with its verdict, today's trades and a report."""

    backtest: Backtest
    options: Options  # with the defaults filled in, and files read
    benchmark: str
    benchmark_returns: pd.Series
    leader: pd.Series  # the summary's row for the best cell that keeps to the constraints
    first_date: Any  # of the ranking
    conclusion: Verdict
    watch: list[str]  # what the leader's figure hides
    notes: list[str]  # what was read and assumed
    today: Today
    selection: Selection
    simulation: Simulated | None
    exposures: pd.DataFrame  # the leader's, by group and date
    largest_moves: pd.DataFrame
    _summary: pd.DataFrame
    _inputs: list[Path]

    def summary(self) -> pd.DataFrame:
        """From best to worst: the backtest's statistics, the ranking, and the tests against the benchmark."""
        return self._summary.copy()

    @property
    def rank_by(self) -> str:
        return self.options.rank_by

    @property
    def verdict(self) -> str:
        """Who is best, if anyone, how sure that is, and who beats the benchmark."""
        return str(self.conclusion)

    @property
    def weights(self) -> pd.DataFrame:
        """Today's, with a column for each strategy and window."""
        return self.today.by_cell("weight")

    @property
    def trades(self) -> pd.DataFrame:
        """What it takes to reach `weights`: from the holdings if they were given, or else from the tested portfolio."""
        return self.today.by_cell("trade")

    @property
    def caption(self) -> str:
        return " ".join([self.verdict, *self.watch, *self.backtest.notes])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """What `write` saves as CSV, by name."""
        return {table.name: table.frame.copy() for table in self.report.tables}

    @functools.cached_property
    def report(self) -> "Report":
        from mcalloc.report.comparison.report import report_of

        return report_of(self)

    def plot(self, ax: Any = None) -> Any:
        """The ranking, with 95% intervals."""
        from mcalloc.report.comparison.ranking import ranking_chart

        return ranking_chart(self, ax)

    def write(self, folder: str | os.PathLike) -> Path:
        """Save the page, tables and figures in place of any earlier run's, and return the page's path."""
        from mcalloc.report.output import Destination
        from mcalloc.report.page import PAGE, as_files

        destination = Destination(folder, self._inputs)
        destination.publish(as_files(self.report))
        return destination.folder / PAGE

    def _preview(self) -> pd.DataFrame:
        from mcalloc.report.comparison.ranking import ranking_table

        return ranking_table(self).text
