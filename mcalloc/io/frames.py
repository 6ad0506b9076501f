"""Turning a user's table into checked float64 values and labels."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.errors import InputError
from mcalloc.io.calendar import common_calendar
from mcalloc.io.lookalikes import price_column, refuse_covariance

MAX_ASSETS = 5_000
MAX_PERIODS = 10_000_000
_NARROW = 32
_EARLIEST_MONTH = 180_001
_YEAR = 365 * 86_400  # seconds


class ReturnsData(NamedTuple):
    values: np.ndarray  # (T, N), or (B, T, N) for a stack
    dates: pd.Index
    assets: pd.Index
    labelled: bool
    notes: tuple[str, ...] = ()  # what was done to the rows, in sentences
    rows: np.ndarray | slice = slice(None)  # the given rows that remain, for whatever else was given by position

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
    """Check returns of any scale. `gaps` admits NaN, on the assets' common calendar.

    `stack` admits (B, T, N). A pass over one is slow, so the caller sees to `require_finite`, if its sums are not.
    """
    returns = _as_pandas(returns)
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
    dates = as_dates(table.dates)
    _check_labels(table.assets, dates)
    is_complete = np.isfinite(values if values.ndim == 2 else values[0]).all()
    if not is_complete:
        require_finite(table, gaps=gaps and values.ndim == 2)
    _refuse_lookalikes(table, dates)
    return table if is_complete else _on_common_calendar(table, dates)


def require_finite(table: ReturnsData, *, gaps: bool = False) -> None:
    values = table.values
    if np.isinf(values).any():
        raise InputError(f"returns contain infinity at {table.cell(np.isinf(values))}")
    if not gaps and np.isnan(values).any():
        raise InputError(
            f"returns contain NaN at {table.cell(np.isnan(values))}: drop those rows or assets "
            "(backtest, rebalance, allocate and student_t_gibbs take missing values as they are)"
        )


def _as_pandas(returns: Any) -> Any:
    """Any kind of frame as a DataFrame with dates in its index and names of one level. An array stays as it is."""
    if isinstance(returns, pd.Series):
        return returns.to_frame()
    if isinstance(returns, pd.DataFrame):
        if not isinstance(names := returns.columns, pd.MultiIndex):
            return returns
        levels = [level for level in map(names.get_level_values, range(names.nlevels)) if level.nunique() > 1]
        parts = zip(*(levels or [names.get_level_values(-1)]), strict=True)
        return returns.set_axis([" ".join(map(str, part)).strip() for part in parts], axis="columns")
    if not (hasattr(returns, "schema") and hasattr(returns, "to_pandas")):
        return returns
    # polars and Arrow have no index, so their dates are a column.
    frame = returns.to_pandas()
    dated = (name for name, column in frame.items() if as_dates(pd.Index(column)) is not None)
    return frame if (name := next(dated, None)) is None else frame.set_index(name)


def _refuse_lookalikes(table: ReturnsData, dates: pd.DatetimeIndex | None) -> None:
    values = table.values[0] if table.values.ndim == 3 else table.values
    refuse_covariance(values)
    per_year = 12 if dates is None else (len(values) - 1) * _YEAR / (dates[-1] - dates[0]).total_seconds()
    column = price_column(values, per_year)
    if column is not None:
        raise InputError(
            f"column {table.names[column]!r} looks like prices, not returns: use .pct_change(), or read the file with "
            "read_returns. If these are returns in percent, divide them by 100"
        )


def _on_common_calendar(table: ReturnsData, dates: pd.DatetimeIndex | None) -> ReturnsData:
    values, rows, days, notes = common_calendar(table.values, dates)
    if len(rows) < 2:
        raise InputError("returns need at least 2 periods that are not all NaN")
    labels = table.dates[rows] if days is None else days
    return table._replace(values=values, dates=labels, notes=tuple(notes), rows=rows)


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


def _check_labels(assets: pd.Index, dates: pd.DatetimeIndex | None) -> None:
    if not assets.is_unique:
        raise InputError(f"duplicate asset name {assets[assets.duplicated()][0]!r}")
    if dates is None or (dates.is_monotonic_increasing and dates.is_unique):
        return
    if dates.hasnans:
        raise InputError("a date is missing from the index")
    if not dates.is_unique:
        raise InputError(f"duplicate date {dates[dates.duplicated()][0]}")
    late = int(np.argmax(dates[1:] < dates[:-1]))
    raise InputError(
        f"dates are out of order: {dates[late + 1]} follows {dates[late]}. "
        "Sort them with .sort_index(), after pd.to_datetime if they are text"
    )


def as_dates(index: pd.Index) -> pd.DatetimeIndex | None:
    """The index as dates, if it holds dates, periods, dates as text or numbers like 200701."""
    if isinstance(index, pd.DatetimeIndex):
        return index
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind == "M":
        return pd.DatetimeIndex(index.astype(object))
    layout = "ISO8601"
    if index.dtype.kind in "iu" and len(index) and not index.hasnans and index[0] >= _EARLIEST_MONTH:
        layout = "%Y%m" if index[0] < 100 * _EARLIEST_MONTH else "%Y%m%d"
    elif index.inferred_type not in ("string", "date", "datetime"):
        return None
    try:
        return pd.to_datetime(index.astype(str), format=layout)
    except ValueError:
        return _written_dates(index)


def _written_dates(index: pd.Index) -> pd.DatetimeIndex | None:
    from mcalloc.io.dates import WRITTEN_DATE, parse_dates

    if not WRITTEN_DATE.fullmatch(str(index[0]).strip()):
        return None
    try:
        return parse_dates(pd.Series(index), None, [])
    except InputError as error:
        raise InputError(
            f"dates such as {index[0]!r} have no single clear reading: convert them with pd.to_datetime and a format"
        ) from error


def require_fractions(table: ReturnsData, per_year: float | None = None) -> None:
    """Refuse prices and percent, where compounding needs simple returns as fractions."""
    # By asset, since NumPy is slow to count down the columns of a narrow table.
    values = np.asfortranarray(table.values) if table.values.shape[1] <= _NARROW else table.values
    counts = len(values) - np.isnan(values).sum(axis=0)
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
    # No market's typical move comes to 150% a year.
    large = min(0.3, 1.5 / min(per_year or 1, 365) ** 0.5)
    if np.count_nonzero(np.abs(values) > large) > np.count_nonzero(np.abs(values) > 0) / 2:
        raise InputError(
            f"most returns are over {large:.0%} a period, which looks like percent, not fractions: {remedy}"
        )
    # Nor does anything earn 200% a year with hardly a loss, as a cash fund in percent seems to.
    if per_year and (steady := ((values < 0).sum(axis=0) < counts / 4) & (counts >= 20)).any():
        yearly = np.nanmean(values[:, steady], axis=0) * per_year
        if np.count_nonzero(yearly > 2) >= len(counts) / 2:
            raise InputError(f"these returns earn {yearly.max():.0%} a year, which looks like percent: {remedy}")
