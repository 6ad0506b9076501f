"""The returns on which a backtest's cells can fairly be set side by side."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcalloc.core.words import shortened
from mcalloc.errors import EstimationError
from mcalloc.studies.backtesting.dated import label
from mcalloc.studies.backtesting.inference import LEAST_PERIODS, LEAST_VARIANCE, Measure
from mcalloc.studies.grid import with_axes

if TYPE_CHECKING:
    from mcalloc.studies.backtesting.result import Backtest, Cell


@dataclasses.dataclass(frozen=True)
class Record:
    """Cash for want of an answer is not low risk, so cells are scored from the first date on which all are invested."""

    backtest: Backtest
    cells: list[Cell]
    first: int  # a row of the returns
    net: np.ndarray  # (periods, cells)
    notes: list[str]

    @classmethod
    def of(cls, backtest: Backtest) -> Record:
        paths, n_rows = backtest._paths, len(backtest._dates)
        left_out = {
            "never invested, or ruined": [cell for cell, path in paths.items() if not path.scored],
        }
        in_cash = {cell: path.in_cash for cell, path in paths.items() if path.scored}
        left_out["back in cash later for want of an answer"] = relapsed = [
            cell for cell, flags in in_cash.items() if flags[np.argmin(flags) :].any()
        ]
        for cell in relapsed:
            del in_cash[cell]
        cells, first = list(in_cash), n_rows
        if cells:
            scheduled = max(paths[cell].first for cell in cells)
            starts = np.array([max(paths[cell].first + in_cash[cell].sum(), scheduled) for cell in cells])
            in_time = starts_in_time(starts, n_rows, LEAST_PERIODS)
            late = "invested so late that the others would lose most of their record, or too much to be tested"
            left_out[late] = [cell for cell, kept in zip(cells, in_time, strict=True) if not kept]
            cells, first = [cell for cell, kept in zip(cells, in_time, strict=True) if kept], int(starts[in_time].max())
            if n_rows - first < LEAST_PERIODS:
                raise EstimationError(
                    f"{n_rows - first} periods out of sample are too few to test: "
                    f"shorten the window to leave {LEAST_PERIODS}"
                )
        notes = [f"Unranked, as {why}: {named(backtest, group)}." for why, group in left_out.items() if group]
        if cells and first > scheduled:
            waiting = [cell for cell, start in zip(in_cash, starts, strict=True) if start == first]
            notes.append(
                f"The ranking and the tests start at {label(backtest._dates, first)}, {first - scheduled:,} periods "
                f"late, since until then there was no answer for {named(backtest, waiting)}."
            )
        net = np.array([paths[cell].net[first - paths[cell].first :] for cell in cells]).T
        return cls(backtest, cells, first, net, notes)

    def required(self) -> Record:
        if not self.cells:
            raise EstimationError(f"there is nothing to rank: every cell failed or was ruined. {' '.join(self.notes)}")
        return self

    def series(self, measure: Measure) -> np.ndarray:
        return self.net - self.backtest.risk_free[self.first :, None] if measure == "sharpe" else self.net

    def annualised(self, measure: Measure) -> np.ndarray:
        series = self.series(measure)
        return figure(series.mean(axis=0), series.var(axis=0, ddof=1), measure) * self.backtest._per_year() ** 0.5

    @property
    def attrs(self) -> dict[str, Any]:
        return {"first_date": self.backtest._dates[self.first] if self.cells else None, "notes": list(self.notes)}


def starts_in_time(starts: np.ndarray, stop: int, least: int) -> np.ndarray:
    """Which starts leave at least half of the longest record, and `least` periods if that has them."""
    longest = stop - starts.min()
    return stop - starts >= max(longest / 2, min(least, longest))


def figure(mean: np.ndarray, variance: np.ndarray, measure: Measure) -> np.ndarray:
    """Per period. A return that never moves has no Sharpe ratio."""
    spread = np.sqrt(np.maximum(variance, 0))
    return mean / np.where(variance > LEAST_VARIANCE, spread, np.nan) if measure == "sharpe" else spread


def merit(figures: np.ndarray, measure: Measure) -> np.ndarray:
    """Higher is better, and no figure is worst."""
    return np.where(np.isnan(figures), -np.inf, figures if measure == "sharpe" else -figures)


def cell_table(backtest: Backtest, cells: Sequence[Cell], **columns: Any) -> pd.DataFrame:
    table = pd.DataFrame({"strategy": [name for name, _ in cells], "window": [window for _, window in cells]} | columns)
    return with_axes(table, [name for name, _ in backtest._paths])


def named(backtest: Backtest, cells: Sequence[Cell]) -> str:
    several = len({window for _, window in backtest._paths}) > 1
    names = [f"{name} at window {window}" if several else str(name) for name, window in cells]
    return "; ".join(shortened(names))
