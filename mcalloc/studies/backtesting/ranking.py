"""Comparing and ranking the cells of a backtest. Both read one family of tests, so they cannot disagree."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcalloc.core.settings import scalar_setting, whole_number
from mcalloc.errors import EstimationError, InputError
from mcalloc.io.frames import as_table, require_fractions
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting.dated import complete_on_periods
from mcalloc.studies.backtesting.inference import MEASURES, PAIRED_MEASURES, Estimates, Measure, intervals
from mcalloc.studies.backtesting.record import Record, cell_table, merit, named
from mcalloc.studies.backtesting.tracking import contest, measured

if TYPE_CHECKING:
    from mcalloc.studies.backtesting.result import Backtest, Cell

# A tie that could hide this gap in the yearly Sharpe ratio, or this ratio of volatilities, says nothing.
_WIDE_SHARPE, _WIDE_RATIO = 0.5, 1.5
_PAIRS_AT_ONCE = 2**15


def compare(backtest: Backtest, benchmark: Any, seed: int) -> pd.DataFrame:
    seed, against = whole_number(seed, "seed", least=0), _benchmark_cells(backtest, benchmark)
    cells = [cell for cell, other in against.items() if cell != other]
    record = _with_benchmark(Record.of(backtest), benchmark)
    own, other = _pairs(record, cells, against)
    tested = (own >= 0) & (other >= 0)
    columns: dict[str, np.ndarray] = {}
    own, other = own[tested], other[tested]
    for measure in PAIRED_MEASURES:
        results = np.full((3, len(cells)), np.nan)
        if tested.any():
            estimates, values = Estimates.of(record.series(measure), measure), record.annualised(measure)
            gaps = values[own] - values[other]
            t_ratios = np.where(np.isnan(gaps), np.nan, estimates.t_ratios(own, other))
            results[:, tested] = gaps, estimates.p_values(t_ratios), estimates.family(seed).p_values(t_ratios)
        columns |= {f"{measure}_{end}": x for end, x in zip(("diff", "p", "p_adjusted"), results, strict=True)}
    table = cell_table(backtest, cells, **columns)
    table.attrs = record.attrs
    return table


def ranking(backtest: Backtest, by: Measure, level: float, seed: int, benchmark: Any, candidates: Any) -> pd.DataFrame:
    key_of(by, MEASURES, "by")
    level, seed = float(scalar_setting(level, "level", within=(0.5, 0.999))), whole_number(seed, "seed", least=0)
    if by == "tracking_error" and benchmark is not None:
        raise InputError("tracking error is against the benchmark that backtest was given: leave out benchmark= here")
    record = _with_benchmark(measured(contest(backtest, by), by), benchmark)
    cells, series, values = record.cells, record.series(by), record.annualised(by)
    estimates, each, sign = Estimates.of(series, by), np.arange(len(cells)), 1 if by == "sharpe" else -1
    family, has_figure = estimates.family(seed), ~np.isnan(values)
    may_win = _may_win(record, candidates) & has_figure[each]
    if not may_win.any():
        raise EstimationError(f"no candidate has a {by} to rank by. {' '.join(record.notes)}".strip())

    # Each cell answers to the candidate that beats it most clearly, which need not be the best.
    rivals, parts = each[may_win], np.array_split(each, 1 + len(each) ** 2 // _PAIRS_AT_ONCE)
    worst = np.concatenate([(sign * estimates.t_ratios(rivals, part[:, None])).max(axis=1) for part in parts])
    p_values = family.p_values(np.where(has_figure[each], np.maximum(worst, 0), np.nan))
    tied = may_win & (p_values > 1 - level)
    margins, root_year = intervals(series, by, level), backtest._per_year() ** 0.5
    low, high = values + margins * root_year if by == "sharpe" else values * np.exp(margins)
    columns = {by: values[each], "low": low[each], "high": high[each], "p_against_best": p_values}
    columns["tied_with_best"] = tied
    if benchmark is not None:
        own, other = _pairs(record, cells, _benchmark_cells(backtest, benchmark))
        t_ratios = np.where((other >= 0) & has_figure[own] & has_figure[other], estimates.t_ratios(own, other), 0)
        clear = family.p_values(t_ratios) <= 1 - level
        columns["against_benchmark"] = np.where(clear, np.where(sign * t_ratios > 0, "better", "worse"), "")

    order = np.lexsort((-merit(values[each], by), ~may_win))
    table = cell_table(backtest, cells, **columns).iloc[order].reset_index(drop=True)
    wide = _WIDE_SHARPE / root_year if by == "sharpe" else np.log(_WIDE_RATIO)
    too_short = _hides(estimates, order[0], each[tied], family.critical_value(level), wide)
    table.attrs = record.attrs | {"too_short": too_short}
    if barred := [cells[number] for number in np.flatnonzero(~has_figure[each])]:
        table.attrs["notes"].append(f"No Sharpe ratio, as the excess return never moves: {named(backtest, barred)}.")
    return table


def _hides(estimates: Estimates, best: int, tied: np.ndarray, critical: float, wide: float) -> bool:
    """Whether a wide gap lies among the ties, or the typical tie could hide one. Copies of the best are no ties."""
    gaps = np.abs(estimates.values[tied] - estimates.values[best])
    margins = critical * estimates.errors(tied, np.array(best))[gaps > 1e-9]
    return bool(len(margins) and max(gaps.max(), np.median(margins)) > wide)


def _benchmark_cells(backtest: Backtest, benchmark: Any) -> dict[Cell, Cell | None]:
    """The cell that each is set against, or `None` for a series from outside."""
    paths = backtest._paths
    if isinstance(benchmark, pd.Series):
        return dict.fromkeys(paths)
    if isinstance(benchmark, tuple) and benchmark in paths:
        return dict.fromkeys(paths, benchmark)
    name = key_of(benchmark, dict.fromkeys(name for name, _ in paths), "benchmark")
    return {cell: (name, cell[1]) for cell in paths}


def _pairs(record: Record, cells: list[Cell], against: dict[Cell, Cell | None]) -> tuple[np.ndarray, np.ndarray]:
    """The record's column for each cell and for its benchmark, or −1 where it has none."""
    columns = {cell: number for number, cell in enumerate([*record.cells, None])}
    own, other = ([columns.get(cell, -1) for cell in side] for side in (cells, map(against.get, cells)))
    return np.array(own, int), np.array(other, int)


def _with_benchmark(record: Record, benchmark: Any) -> Record:
    """A series from outside becomes one more column, after the cells'."""
    if not isinstance(benchmark, pd.Series) or not record.cells:
        return record
    tested = slice(record.first, None)
    returns = complete_on_periods(benchmark, record.backtest._panel.table, "benchmark", tested)[tested]
    require_fractions(as_table(pd.Series(returns, name="benchmark")))
    return dataclasses.replace(record, net=np.column_stack([record.net, returns]))


def _may_win(record: Record, candidates: Any) -> np.ndarray:
    if candidates is None:
        return np.ones(len(record.cells), bool)
    paths = record.backtest._paths
    known = {*paths, *(name for name, _ in paths)}
    single = not np.iterable(candidates) or (isinstance(candidates, Hashable) and candidates in known)
    given = [candidates] if single or isinstance(candidates, str) else list(candidates)
    if unknown := [item for item in given if not isinstance(item, Hashable) or item not in known]:
        raise InputError(f"each candidate must be a strategy's name or a (name, window), not {unknown[0]!r}")
    chosen = set(given)
    return np.array([cell in chosen or cell[0] in chosen for cell in record.cells])
