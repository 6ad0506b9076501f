"""The result of `compare`."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.compare.simulation import Simulation
from mcalloc.studies.compare.verdict import verdict
from mcalloc.studies.result import Result

if TYPE_CHECKING:
    from mcalloc.report.document import Report


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """`weights` are today's, with a column for each strategy and window. `notes` say what was read and assumed."""

    backtest: Backtest
    _summary: pd.DataFrame
    weights: pd.DataFrame
    rank_by: str
    notes: list[str]
    simulation: Simulation | None
    _inputs: list[Path]

    def summary(self) -> pd.DataFrame:
        """From best to worst: the backtest's statistics, the ranking's interval, and the tests against 1/N."""
        return self._summary.copy()

    @property
    def verdict(self) -> str:
        """Who is best, if anyone, and who beats 1/N."""
        return verdict(self._summary, self.rank_by)

    @property
    def caption(self) -> str:
        return self.verdict

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """What `write` saves as CSV, by name."""
        return {table.name: table.frame.copy() for section in self.report.sections for table in section.tables}

    @functools.cached_property
    def report(self) -> "Report":
        from mcalloc.report.comparison.report import report_of

        return report_of(self)

    def plot(self, ax: Any = None) -> Any:
        """The ranking, with 95% intervals."""
        from mcalloc.report.comparison import sections

        return sections.ranking_chart(self._summary, self.rank_by, ax)

    def write(self, folder: str | os.PathLike) -> Path:
        """Save the page, tables and figures in place of any earlier run's, and return the page's path."""
        from mcalloc.report.output import Destination
        from mcalloc.report.page import PAGE, as_files

        destination = Destination(folder, self._inputs)
        destination.publish(as_files(self.report))
        return destination.folder / PAGE

    def _preview(self) -> pd.DataFrame:
        return self.report.sections[0].tables[0].text
