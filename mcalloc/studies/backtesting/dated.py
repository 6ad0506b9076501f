"""Lining up dated inputs with the returns, so that a decision gets only what was known."""

from typing import Any

import jax
import numpy as np
import pandas as pd

from mcalloc.core.labels import Dated, History, Trailing
from mcalloc.errors import InputError
from mcalloc.io.calendar import infer_periods_per_year
from mcalloc.io.frames import ReturnsData, as_dates
from mcalloc.trading.schedule import ByDecision

PERIOD_CODES = {52: "W", 12: "M", 4: "Q", 1: "Y"}
# A month's last trading day is at most this many days before its end.
_MONTH_END_DAYS = 4


def label(index: pd.Index, row: int) -> str:
    date = index[row]
    return str(date.date() if isinstance(date, pd.Timestamp) and date == date.normalize() else date)


def known_rows(index: pd.Index, table: ReturnsData, name: str) -> np.ndarray:
    """For the close of each period of the returns, the last row of `index` that is known by then, or −1."""
    theirs, ours = _closes(index), _closes(table.dates)
    if (theirs is None) != (ours is None):
        lacking = name if theirs is None else "the returns"
        raise InputError(f"{name} cannot be lined up with the returns, as there are no dates in the index of {lacking}")
    if theirs is None or ours is None:
        theirs, ours = index, table.dates
        if not (theirs.dtype.kind in "iuf" and ours.dtype.kind in "iuf"):
            raise InputError(f"{name} and the returns must both have dates, or both row numbers, in the index")
    elif _all_month_ends(theirs) and _all_month_ends(ours):
        theirs, ours = theirs.to_period("M"), ours.to_period("M")
    else:
        theirs, ours = _end_of_day(theirs, theirs.is_normalized), _end_of_day(ours, ours.normalize().is_unique)
    if not (theirs.is_monotonic_increasing and theirs.is_unique):
        raise InputError(f"{name} must have each date once, oldest first: sort it with .sort_index()")
    return np.searchsorted(theirs.to_numpy(), ours.to_numpy(), side="right") - 1


def _closes(index: pd.Index) -> pd.DatetimeIndex | None:
    """A label such as 2020-01 or 202001 names a whole month, which is not over until its end."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp(how="end").floor("s")
    if (dates := as_dates(index)) is None:
        return None
    names_months = not isinstance(index, pd.DatetimeIndex) and len(str(index[0])) <= len("2020-01")
    return dates.tz_localize(None) + pd.offsets.MonthEnd(0) if names_months else dates.tz_localize(None)


def _end_of_day(dates: pd.DatetimeIndex, whole_days: bool) -> pd.DatetimeIndex:
    return dates.normalize() + pd.Timedelta(days=1, seconds=-1) if whole_days else dates


def _all_month_ends(dates: pd.DatetimeIndex) -> bool:
    return bool((dates.days_in_month - dates.day <= _MONTH_END_DAYS).all()) and dates.to_period("M").is_unique


def standing(setting: Dated, table: ReturnsData, stops: np.ndarray) -> np.ndarray:
    """The row that stands at each decision, for a setting whose columns are in the order of the returns."""
    rows = known_rows(setting.frame.index, table, setting.name)[stops - 1]
    if rows[0] < 0:
        raise InputError(
            f"{setting.name} starts on {label(setting.frame.index, 0)}, so it has no row for the decision at the close "
            f"of {label(table.dates, stops[0] - 1)}: give an earlier row, or start later"
        )
    return setting.frame.to_numpy()[rows]


def on_periods(series: Any, table: ReturnsData, name: str) -> Any:
    """A series or frame with a row for each period of the returns, NaN where it has none.

    They are matched by calendar period, since sources date a month differently.
    """
    if not series.index.is_unique:
        raise InputError(f"{name} has duplicate dates")
    theirs, ours = as_dates(series.index), as_dates(table.dates)
    if theirs is None or ours is None:
        return series.reindex(table.dates)
    theirs, ours = theirs.tz_localize(None), ours.tz_localize(None)
    frequency, their_frequency = infer_periods_per_year(ours), infer_periods_per_year(theirs.sort_values())
    if frequency and their_frequency and not 2 / 3 < frequency / their_frequency < 3 / 2:
        raise InputError(
            f"{name} has {their_frequency} periods a year and the returns have {frequency}: they must match"
        )
    code = PERIOD_CODES.get(frequency or 0, "D" if frequency else None)
    if code and theirs.to_period(code).is_unique:
        return series.set_axis(theirs.to_period(code)).reindex(ours.to_period(code))
    return series.set_axis(theirs).reindex(ours)


def complete_on_periods(series: Any, table: ReturnsData, name: str, rows: slice = slice(None)) -> np.ndarray:
    """Its values by period, which must be finite in `rows`."""
    values = on_periods(series, table, name).to_numpy(np.float64)
    finite = np.isfinite(values[rows]).reshape(len(values[rows]), -1).all(axis=1)
    if not finite.all():
        raise InputError(f"{name} has no finite value for {label(table.dates[rows], int(np.argmin(finite)))}")
    return values


def for_decisions(block: Any, table: ReturnsData, stops: np.ndarray, n_rows: int, n_assets: int) -> Any:
    """The block with each dated setting cut to these decisions, and padded to a panel of this shape."""

    def cut(leaf: Any) -> Any:
        if isinstance(leaf, Dated):
            return ByDecision(np.pad(standing(leaf, table, stops), ((0, 0), (0, n_assets - len(table.assets)))))
        if isinstance(leaf, History):
            values = np.nan_to_num(complete_on_periods(leaf.frame, table, leaf.name, slice(stops[-1])))
            return Trailing(np.pad(values, ((0, n_rows - len(values)), (0, 0))), np.int32(stops[-1]))
        return leaf

    return jax.tree.map(cut, block)


def at_end(block: Any, table: ReturnsData) -> Any:
    """The block as it stands after the last period."""
    if not block.dated_settings():
        return block
    n_rows, n_assets = table.values.shape[-2:]
    cut = for_decisions(block, table, np.array([n_rows]), n_rows, n_assets)
    return jax.tree.map(
        lambda x: x.values[0] if isinstance(x, ByDecision) else x, cut, is_leaf=lambda x: isinstance(x, ByDecision)
    )
