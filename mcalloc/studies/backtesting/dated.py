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
# A longer gap in daily returns is a stretch that was cut out, and not a closed market.
_LONGEST_CLOSURE = pd.Timedelta(days=12)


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
    """A label such as 2020-01 or 202001 names a whole month, and 2020 a year, which is not over until its end."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp(how="end").floor("s")
    if (dates := as_dates(index)) is None:
        return None
    dates, written = dates.tz_localize(None), len(str(index[0]))
    if written > len("2020-01"):
        return dates
    return dates + (pd.offsets.YearEnd(0) if written == len("2020") else pd.offsets.MonthEnd(0))


def _end_of_day(dates: pd.DatetimeIndex, whole_days: bool) -> pd.DatetimeIndex:
    return dates.normalize() + pd.Timedelta(days=1, seconds=-1) if whole_days else dates


def _all_month_ends(dates: pd.DatetimeIndex) -> bool:
    return bool((dates.days_in_month - dates.day <= _MONTH_END_DAYS).all()) and dates.to_period("M").is_unique


def standing(setting: Dated, table: ReturnsData, stops: np.ndarray) -> np.ndarray:
    """The row that stands at each decision, for a setting whose columns are in the order of the returns."""
    rows = known_rows(setting.frame.index, table, setting.name)[stops - 1]
    _refuse_period_starts(setting, table)
    if rows[0] < 0:
        raise InputError(
            f"{setting.name} starts on {label(setting.frame.index, 0)}, so it has no row for the decision at the close "
            f"of {label(table.dates, stops[0] - 1)}: give an earlier row, or start later"
        )
    return setting.frame.to_numpy()[rows]


def _refuse_period_starts(setting: Dated, table: ReturnsData) -> None:
    """Many sources date a month's figures by its first day, which would show them to the month's own decisions."""
    theirs, ours = _closes(setting.frame.index), _closes(table.dates)
    if theirs is None or ours is None or not (theirs.day == 1).all():
        return
    frequency = infer_periods_per_year(theirs)
    if frequency and (ours[-1] - ours[0]) / (len(ours) - 1) < pd.Timedelta(days=365) / (1.5 * frequency):
        span = {12: "month", 4: "quarter"}.get(frequency, "year")
        raise InputError(
            f"{setting.name} has a row for each {span}, dated by a first day such as {label(theirs, 0)}, and the "
            f"returns are more frequent, so a decision could see its own future. Date figures about a {span} by its "
            "last day, and figures that were known as it began by the day before"
        )


def on_periods(series: Any, table: ReturnsData, name: str, *, is_rate: bool = False) -> Any:
    """A series or frame with a row for each period of the returns, NaN where it has none.

    They are matched by calendar period, since sources date a month differently. Returns must cover the same days,
    but a rate is much the same on any.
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
    if not (code and theirs.to_period(code).is_unique):
        return series.set_axis(theirs).reindex(ours)
    if code == "W" and not is_rate:
        _require_same_weeks(theirs, ours, name)
    if code == "D" and not is_rate:
        return _compounded(series.set_axis(theirs.normalize()), ours.normalize())
    return series.set_axis(theirs.to_period(code)).reindex(ours.to_period(code))


def _require_same_weeks(theirs: pd.DatetimeIndex, ours: pd.DatetimeIndex, name: str) -> None:
    """A week that ends on Friday may be dated by its Monday, or by the weekend after it."""
    their_day, our_day = (dates.day_name().value_counts().idxmax() for dates in (theirs, ours))
    if their_day != our_day and {their_day, our_day} & {"Tuesday", "Wednesday", "Thursday"}:
        raise InputError(
            f"the weeks of {name} end on {their_day} and those of the returns on {our_day}: they must match"
        )


def _compounded(series: Any, days: pd.DatetimeIndex) -> Any:
    """What it earns while the assets' market is closed goes into their next day."""
    closed = series[~series.index.isin(days) & (series.index > days[0]) & (series.index < days[-1])]
    after = days.searchsorted(closed.index)
    brief = days[after] - days[after - 1] <= _LONGEST_CLOSURE
    carried = (1 + closed[brief]).groupby(days[after[brief]]).prod().reindex(days, fill_value=1) - 1
    own = series.reindex(days)
    return own + carried * (1 + own)


def complete_on_periods(
    series: Any, table: ReturnsData, name: str, rows: slice = slice(None), *, is_rate: bool = False
) -> np.ndarray:
    """Its values by period, which must be finite in `rows`."""
    values = on_periods(series, table, name, is_rate=is_rate).to_numpy(np.float64)
    finite = np.isfinite(values[rows]).reshape(len(values[rows]), -1).all(axis=1)
    if not finite.all():
        raise InputError(f"{name} has no finite value for {label(table.dates[rows], int(np.argmin(finite)))}")
    return values


def outdated(setting: Dated, table: ReturnsData, stop: int) -> bool:
    """Whether a frame that came regularly has missed more than two rows by this decision."""
    theirs, ours = _closes(setting.frame.index), _closes(table.dates)
    if theirs is None or ours is None or not (frequency := infer_periods_per_year(theirs)):
        return False
    return bool(ours[stop - 1] - theirs[-1] > max(pd.Timedelta(days=3 * 365) / frequency, _LONGEST_CLOSURE))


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
