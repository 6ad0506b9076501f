"""Turning a user's table into checked float64 values and labels."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.errors import InputError

MAX_ASSETS = 5_000
MAX_PERIODS = 10_000_000
_EARLIEST_MONTH = 180_001


class ReturnsData(NamedTuple):
    values: np.ndarray  # (T, N), or (B, T, N) for a stack
    dates: pd.Index
    assets: pd.Index
    labelled: bool
    notes: tuple[str, ...] = ()  # what was done to the rows, in sentences

    @property
    def names(self) -> list[Hashable]:
        return self.assets.tolist()

    def cell(self, where: np.ndarray) -> str:
        """The first cell of a mask, in words."""
        *stack, row, column = np.argwhere(where)[0]
        date = self.dates[row]
        date = date.date() if isinstance(date, pd.Timestamp) and date == date.normalize() else date
        return f"row {date}, column {self.names[column]!r}" + (f" of sample {stack[0]}" if stack else "")

    def vector(self, values: np.ndarray) -> Any:
        return pd.Series(values, self.assets) if self.labelled else values

    def matrix(self, values: np.ndarray) -> Any:
        return pd.DataFrame(values, self.assets, self.assets) if self.labelled else values


def as_table(returns: Any, *, stack: bool = False, gaps: bool = False) -> ReturnsData:
    """Check returns of any scale. `stack` admits (B, T, N), and `gaps` admits NaN."""
    if isinstance(returns, pd.Series):
        returns = returns.to_frame()
    labelled = isinstance(returns, pd.DataFrame)
    values = _frame_values(returns) if labelled else _array_values(returns)
    if values.ndim not in ((2, 3) if stack else (2,)) or not values.size:
        shapes = "(T, N) or (B, T, N)" if stack else "(T, N)"
        raise InputError(f"returns must be {shapes}, with periods down and assets across, not {values.shape}")
    n_periods, n_assets = values.shape[-2:]
    if n_periods < 2:
        raise InputError("returns need at least 2 periods")
    if n_assets > MAX_ASSETS or n_periods > MAX_PERIODS:
        raise InputError(
            f"returns are {n_periods:,} × {n_assets:,}, over the limit of "
            f"{MAX_PERIODS:,} periods and {MAX_ASSETS:,} assets"
        )
    axes = (returns.index, returns.columns) if labelled else (pd.RangeIndex(n_periods), pd.RangeIndex(n_assets))
    table = ReturnsData(values, *axes, labelled)
    _check_labels(table)
    if not np.isfinite(values).all():
        if np.isinf(values).any():
            raise InputError(f"returns contain infinity at {table.cell(np.isinf(values))}")
        if not gaps:
            raise InputError(
                f"returns contain NaN at {table.cell(np.isnan(values))}: drop those rows or assets "
                "(backtest and student_t_gibbs take missing values as they are)"
            )
    return table


def _array_values(returns: Any) -> np.ndarray:
    try:
        values = np.ma.filled(returns.astype(float), np.nan) if np.ma.isMaskedArray(returns) else np.asarray(returns)
        if values.dtype.kind not in "fiuO":
            raise TypeError(f"they are {values.dtype}")
        return np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"returns must be numbers (read_returns reads a file): {error}") from None


def _frame_values(frame: pd.DataFrame) -> np.ndarray:
    values = frame.to_numpy()
    if values.dtype.kind in "fiu":
        return np.ascontiguousarray(values, dtype=np.float64)
    columns = []
    for name, column in frame.items():
        if column.dtype.kind in "Mmbc":
            raise InputError(f"column {name!r} holds {column.dtype}, not returns: dates belong in the index")
        try:
            columns.append(pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"column {name!r} is not numeric: {error}") from None
    return np.column_stack(columns) if columns else np.empty(frame.shape)


def _check_labels(table: ReturnsData) -> None:
    if not table.assets.is_unique:
        raise InputError(f"duplicate asset name {table.assets[table.assets.duplicated()][0]!r}")
    dates = as_dates(table.dates)
    if dates is None or (dates.is_monotonic_increasing and dates.is_unique):
        return
    if dates.hasnans:
        raise InputError("a date is missing from the index")
    if not dates.is_unique:
        raise InputError(f"duplicate date {dates[dates.duplicated()][0]}")
    late = int(np.argmax(dates[1:] < dates[:-1]))
    raise InputError(f"dates are out of order: {dates[late + 1]} follows {dates[late]}. Sort them with .sort_index()")


def as_dates(index: pd.Index) -> pd.DatetimeIndex | None:
    """The index as dates, if it holds dates, periods, ISO text or numbers like 200701."""
    if isinstance(index, pd.DatetimeIndex):
        return index
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    layout = "ISO8601"
    if index.dtype.kind in "iu" and len(index) and index[0] >= _EARLIEST_MONTH:
        layout = "%Y%m" if index[0] < 100 * _EARLIEST_MONTH else "%Y%m%d"
    elif index.inferred_type not in ("string", "date", "datetime"):
        return None
    try:
        return pd.to_datetime(index.astype(str), format=layout)
    except ValueError:
        return None


def require_fractions(table: ReturnsData) -> None:
    """Refuse prices and percent, where compounding needs simple returns as fractions."""
    values, seen = table.values, ~np.isnan(table.values)
    counts = seen.sum(axis=0)
    levels = (counts >= 3) & ~(values <= 0).any(axis=0) & ((values > 0.5).sum(axis=0) > counts / 2)
    if levels.any():
        raise InputError(
            f"column {table.names[np.argmax(levels)]!r} looks like prices or percent, not returns as fractions: "
            'use .pct_change(), or read_returns(path, kind="price")'
        )
    remedy = 'divide percent by 100, or use read_returns(path, unit="percent")'
    if (values < -1).any():
        raise InputError(
            f"the return at {table.cell(values < -1)} is below −100%, "
            f"so these are not simple returns as fractions: {remedy}"
        )
    if (np.abs(values) > 0.3).sum() > np.count_nonzero(values[seen]) / 2:
        raise InputError(f"most returns are over 30% a period, which looks like percent, not fractions: {remedy}")
