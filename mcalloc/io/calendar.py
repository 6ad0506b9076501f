"""The periods a year of a run of dates, and one calendar for assets that trade on different days."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mcalloc.errors import InputError

# Periods a year, by the shortest and longest gap in days that such data ordinarily has.
_GAPS_IN_DAYS = {
    252: (1, 4),
    52: (5, 9),
    26: (12, 16),
    12: (26, 35),
    4: (85, 96),
    2: (178, 187),
    1: (360, 370),
}
_SHARE_OF_ORDINARY_GAPS = 0.9
_WEEKDAYS = np.array(["Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays"])
_MONDAY, _FRIDAY, _SATURDAY, _SUNDAY = 0, 4, 5, 6
_DAY = np.timedelta64(1, "D")


class CommonCalendar(NamedTuple):
    values: np.ndarray
    rows: np.ndarray  # the given rows that remain
    days: pd.DatetimeIndex | None  # their new dates, if times of day were taken off
    notes: list[str]


def infer_periods_per_year(index: pd.Index) -> int | None:
    """The periods a year of ascending dates, or `None` unless they leave one reasonable reading."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 3:
        return None
    days = (index if index.tz is None else index.tz_localize(None)).to_numpy().astype("datetime64[D]")
    gaps = np.diff(days.view(np.int64))
    for periods, (shortest, longest) in _GAPS_IN_DAYS.items():
        if np.mean((gaps >= shortest) & (gaps <= longest)) >= _SHARE_OF_ORDINARY_GAPS:
            return _days_per_year(gaps) if periods == 252 else periods
    return None


def _days_per_year(gaps: np.ndarray) -> int | None:
    """Tell trading days from calendar days. Six-day weeks and every-other-day data are neither."""
    if gaps.min() < 1:
        return None
    if gaps.mean() < 1.05:
        return 365 if len(gaps) > 5 else None
    return 252 if 1.2 < gaps.mean() < 1.65 else None


def part_periods(dates: pd.DatetimeIndex) -> tuple[bool, bool]:
    """Whether the first and the last step of weekly or slower dates fall short of a period."""
    periods = infer_periods_per_year(dates[1:-1])
    if periods is None or periods > 52:
        return False, False
    shortest = _GAPS_IN_DAYS[periods][0]
    return (dates[1] - dates[0]).days < shortest, (dates[-1] - dates[-2]).days < shortest


def trading_days(moments: pd.DatetimeIndex, notes: list[str]) -> pd.DatetimeIndex:
    """The day of each moment. A midnight east of Greenwich is the day before in UTC, so weeks end on Thursday."""
    is_late = (moments.hour >= 10) & (moments == moments.floor("15min"))
    weekdays = set(moments.day_of_week[is_late])
    if _SUNDAY not in weekdays or weekdays & {_FRIDAY, _SATURDAY}:
        return moments.normalize()
    notes.append("Late times from Sunday to Thursday were read as the next midnight, in a time zone ahead of UTC.")
    return moments.normalize() + is_late * _DAY


def common_calendar(returns: np.ndarray, dates: pd.DatetimeIndex | None) -> CommonCalendar:
    """Put (T, N) returns with NaN on the periods that their markets share, and lose no move.

    Empty rows go. Rows that date one period differently become one, and a weekday on which a market never opens is
    compounded into the next day. A holiday, a halt, a late listing or a delisting costs no other asset a row.
    """
    rows = np.flatnonzero(~np.isnan(returns).all(axis=1))
    notes = [f"Rows with no value were left out: {len(returns) - len(rows):,}."] if len(rows) < len(returns) else []
    values = returns[rows] if notes else returns
    if dates is None or len(rows) < 3:
        return CommonCalendar(values, rows, None, notes)
    dates = dates.tz_localize(None)
    _require_mondays(returns, dates)
    moments = dates[rows]
    days, is_early = _same_periods(~np.isnan(values), moments, notes)
    if is_early.any():
        notes.append(f"Rows that date one period differently for different assets were joined: {is_early.sum():,}.")
        values, rows, days = _compound(values, is_early), rows[~is_early], days[~is_early]
    by_asset = _closed_weekdays(values, days)
    # An asset that is priced once a week or a month is no market's calendar.
    closed = by_asset[:, by_asset.sum(axis=0) <= 2].sum(axis=1) > 0
    if (is_closed := closed[days.day_of_week]).any():
        notes.append(
            f"Some assets do not trade on {' and '.join(_WEEKDAYS[closed])}: the others' returns on those "
            "days were compounded into the next day."
        )
        values, rows, days = _compound(values, is_closed), rows[~is_closed], days[~is_closed]
    return CommonCalendar(values, rows, None if days.equals(dates[rows]) else days, notes)


def _same_periods(seen: np.ndarray, moments: pd.DatetimeIndex, notes: list[str]) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """The rows' dates, and which rows share a period with the next: two midnights, or two ends of one month."""
    is_apart = np.append(~(seen[1:] & seen[:-1]).any(axis=1), False)
    counts = seen.sum(axis=0)
    if not is_apart.any() or counts.max() < 3:
        return moments, np.zeros_like(is_apart)
    times = moments.to_numpy()
    spans = (times[-1 - seen[::-1].argmax(axis=0)] - times[seen.argmax(axis=0)]) / _DAY
    step = np.median(spans[counts >= 3] / (counts[counts >= 3] - 1))
    if step < 0.95:
        return moments, np.zeros_like(is_apart)
    days = trading_days(moments, notes)
    is_near = np.diff(days.to_numpy()) / _DAY < step / 4
    # Vendors date a whole month by its first day, which is not the day after the month before.
    is_near &= (np.diff(days.month) == 0) | (step < _GAPS_IN_DAYS[12][0])
    is_early = is_apart & np.append(is_near, False)
    return (days, is_early) if days[~is_early].is_unique else (moments, np.zeros_like(is_apart))


def _closed_weekdays(returns: np.ndarray, dates: pd.DatetimeIndex) -> np.ndarray:
    """(7, N): the days of the week that have rows, but hardly ever a return, between an asset's first and last."""
    weekday = dates.day_of_week.to_numpy()
    if weekday.max() < _SATURDAY or np.median(np.diff(dates.to_numpy()) / _DAY).round(1) != 1:
        return np.zeros((7, returns.shape[1]), bool)
    seen = ~np.isnan(returns)
    is_listed = np.logical_or.accumulate(seen) & np.logical_or.accumulate(seen[::-1])[::-1]
    traded, listed = (np.array([mask[weekday == day].sum(axis=0) for day in range(7)]) for mask in (seen, is_listed))
    # An asset with a short life can miss a few Mondays by chance.
    enough = np.clip(np.bincount(weekday, minlength=7) // 2, 2, 8)[:, None]
    return (listed >= enough) & (traded < 0.1 * listed)


def _require_mondays(returns: np.ndarray, dates: pd.DatetimeIndex) -> None:
    closed = _closed_weekdays(returns, dates)
    if (closed[_MONDAY] & closed[_SUNDAY] & ~closed[_MONDAY + 1 : _SATURDAY].any(axis=0)).any():
        raise InputError(
            "some assets never have a return on a Monday, as when pct_change() meets empty weekends: use "
            "prices.ffill().pct_change().where(prices.notna()), or give read_returns the prices"
        )


def _compound(returns: np.ndarray, is_carried: np.ndarray) -> np.ndarray:
    """Drop some rows, and compound each into the next that stays."""
    ends = np.flatnonzero(~is_carried)
    starts = np.append(0, ends[:-1] + 1)
    returns = returns[: ends[-1] + 1]
    # Only returns within a day or two are compounded, and as fractions no asset moves by 20% on most days.
    one = 100 if ((np.abs(returns) > 0.2).sum(axis=0) > (~np.isnan(returns)).sum(axis=0) / 2).any() else 1
    counts = np.add.reduceat(~np.isnan(returns), starts, dtype=np.int32)
    growth = np.multiply.reduceat(1 + np.nan_to_num(returns) / one, starts)
    return np.where(counts > 1, one * (growth - 1), np.fmax.reduceat(returns, starts))
