"""Comparing and ranking the cells of a backtest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcalloc.core.settings import scalar_setting
from mcalloc.errors import EstimationError
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting.inference import LEAST_PERIODS, Bootstrap, Measure

if TYPE_CHECKING:
    from mcalloc.studies.backtesting.result import Backtest, Cell

_MEASURES: tuple[Measure, ...] = ("sharpe", "volatility")


def compare(backtest: Backtest, benchmark: Any, seed: int = 0) -> pd.DataFrame:
    """Paired tests against a strategy on the same window, or against one `(name, window)`.

    Differences are annualised, on the dates that the pair shares. Adjusted p-values hold the chance
    of any false finding in their column. A cell that was ruined or never invested gives NaN.
    """
    against = {cell: _benchmark_for(backtest, cell, benchmark) for cell in backtest._paths}
    against = {cell: other for cell, other in against.items() if cell != other}
    table = pd.DataFrame(list(against), columns=["strategy", "window"])
    by_start: dict[int, list[int]] = {}
    for row, pair in enumerate(against.items()):
        if all(backtest._paths[cell].scored for cell in pair):
            by_start.setdefault(max(backtest._paths[cell].first for cell in pair), []).append(row)
    all_pairs = list(against.items())
    for measure in _MEASURES:
        columns = np.full((3, len(table)), np.nan)
        for first, rows in by_start.items():
            cells = list(dict.fromkeys(cell for row in rows for cell in all_pairs[row]))
            pairs = np.array([[cells.index(cell) for cell in all_pairs[row]] for row in rows])
            series = _series(backtest, cells, first, measure)
            test, values = Bootstrap.of(series, measure, pairs, seed), _annualised(backtest, series, measure)
            # Groups on different dates cannot be resampled together, so they share the error rate.
            adjusted = np.minimum(test.adjusted_p_values() * len(by_start), 1)
            columns[:, rows] = values[pairs[:, 0]] - values[pairs[:, 1]], test.p_values(), adjusted
        table[[f"{measure}_diff", f"{measure}_p", f"{measure}_p_adjusted"]] = columns.T
    return table


def ranking(backtest: Backtest, by: Measure, level: float, seed: int, benchmark: Any, candidates: Any) -> pd.DataFrame:
    """Cells from best to worst on common dates, each with an interval, and whether it can be told from the best.

    The best was picked after the fact, so `p_against_best` is adjusted over every pair of cells.
    """
    key_of(by, _MEASURES, "by")
    scalar_setting(level, "level", within=(0.5, 0.999))
    cells = [cell for cell, path in backtest._paths.items() if path.scored]
    if not cells:
        raise EstimationError("there is nothing to rank: every cell failed or was ruined, as summary() explains")
    series = _series(backtest, cells, max(backtest._paths[cell].first for cell in cells), by)
    values, each = _annualised(backtest, series, by), np.arange(len(cells))
    order = np.argsort(-values if by == "sharpe" else values, kind="stable")
    margins = Bootstrap.of(series, by, np.c_[each, -np.ones_like(each)], seed).margins(level)
    ends = (
        values + np.outer([-1, 1], margins) * backtest._per_year() ** 0.5
        if by == "sharpe"
        else values * np.exp(np.outer([-1, 1], margins))
    )
    p_values, (a, b) = np.ones((len(cells), len(cells))), np.triu_indices(len(cells), 1)
    if len(cells) > 1:
        p_values[a, b] = p_values[b, a] = Bootstrap.of(series, by, np.c_[a, b], seed).adjusted_p_values()
    table = pd.DataFrame(cells, columns=["strategy", "window"])
    table = table.assign(**{by: values}, low=ends[0], high=ends[1], p_against_best=p_values[order[0]])
    return table.assign(tied_with_best=table["p_against_best"] > 1 - level).iloc[order].reset_index(drop=True)


def _benchmark_for(backtest: Backtest, cell: Cell, benchmark: Any) -> Cell:
    if isinstance(benchmark, tuple) and benchmark in backtest._paths:
        return benchmark
    return key_of(benchmark, dict.fromkeys(name for name, _ in backtest._paths), "benchmark"), cell[1]


def _series(backtest: Backtest, cells: list[Cell], first: int, measure: Measure) -> np.ndarray:
    if (count := len(backtest._dates) - first) < LEAST_PERIODS:
        raise EstimationError(
            f"{count} periods out of sample are too few to test: shorten the window to leave {LEAST_PERIODS}"
        )
    series = np.column_stack([backtest._paths[cell].net[-count:] for cell in cells])
    return series - backtest.risk_free[first:, None] if measure == "sharpe" else series


def _annualised(backtest: Backtest, series: np.ndarray, measure: Measure) -> np.ndarray:
    spread = series.std(axis=0, ddof=1)
    return (series.mean(axis=0) / spread if measure == "sharpe" else spread) * backtest._per_year() ** 0.5
