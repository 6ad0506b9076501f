"""Tracking error as a measure to rank by: the volatility of a cell's return over the backtest's benchmark."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from mcalloc.errors import EstimationError, InputError
from mcalloc.studies.backtesting.inference import Measure
from mcalloc.studies.backtesting.record import Record, named

if TYPE_CHECKING:
    from mcalloc.studies.backtesting.result import Backtest, Cell

_ROUNDING = 1e-12


def benchmark_returns(backtest: Backtest, cells: list[Cell], first: int) -> np.ndarray:
    """(periods, cells) from row `first`. A benchmark that is a strategy differs by window."""
    columns = []
    for _, window in cells:
        if (returns := backtest._benchmarks[window]) is None:
            raise InputError("tracking error needs a benchmark: pass benchmark= to backtest", option="benchmark")
        columns.append(returns[first:])
    return np.column_stack(columns)


def is_benchmark(active: np.ndarray) -> np.ndarray:
    """Which columns of returns over the benchmark's never leave zero."""
    return ~(np.abs(active) > _ROUNDING).any(axis=0)


def contest(backtest: Backtest, by: Measure) -> Record:
    """The record of the cells that can be ranked. The benchmark would track itself best, so it is not among them."""
    record = Record.of(backtest).required()
    if by != "tracking_error":
        return record
    active = measured(record, by).net
    if not np.isfinite(active).all():
        raise EstimationError("there is no tracking error to rank by, as the benchmark failed or was ruined")
    same = is_benchmark(active)
    if same.all():
        raise EstimationError("there is no tracking error to rank by, as every cell has the benchmark's own returns")
    copies, cells = ([record.cells[number] for number in np.flatnonzero(flags)] for flags in (same, ~same))
    notes = [f"Unranked, as the returns are the benchmark's own: {named(backtest, copies)}."] if copies else []
    return dataclasses.replace(record, cells=cells, net=record.net[:, ~same], notes=[*record.notes, *notes])


def measured(record: Record, by: Measure) -> Record:
    """For tracking error, the returns become those over the benchmark, whose volatility it is."""
    if by != "tracking_error":
        return record
    return dataclasses.replace(record, net=record.net - benchmark_returns(record.backtest, record.cells, record.first))
