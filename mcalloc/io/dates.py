"""Dates as people and programs write them."""

import re
from datetime import datetime

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.calendar import infer_periods_per_year, trading_days
from mcalloc.io.table import quoted

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?:1[7-9]|2[01])\d\d"
TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?", re.IGNORECASE)
_CLOCK = rf"[ T]+(?P<clock>{TIME_OF_DAY.pattern}) ?(?P<zone>Z|UTC|[-+]\d\d:?\d\d)?"
_DAY_SHAPES = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}",
    rf"{_YEAR}[-/m]\d\d?|\d\d?[-/]{_YEAR}|{_YEAR}[- ]?q[1-4]",
    rf"(?:\d{{1,4}}[-/. ]*)?{_MONTH}[-/ ]*\d{{1,4}}(?:[-/, ]+\d{{2,4}})?",
)
WRITTEN_DATE = re.compile(rf"(?:{'|'.join(_DAY_SHAPES)})(?:{_CLOCK})?", re.IGNORECASE)
# These three could also be numbers, so the column's place or name must vouch for them.
COMPACT_DATE = re.compile(rf"{_YEAR}(?:[01]\d(?:[0-3]\d)?)?")
SERIAL_DATE = re.compile(r"[1-6]\d{4}(?:\.\d+)?")
UNIX_TIME = re.compile(r"(?:[3-9]|1\d)\d{8}(?:\d{3}){0,3}(?:\.0*)?")
_WORDED_DATE = re.compile(rf"(?:\d\d?\W*)?([^\W\d]{{3,}})\W*(?:\d\d?\W+)?(?:{_YEAR}|\d\d)")

# Formats apply once every run of punctuation has become one dash.
_YEAR_FIRST = ("%Y-%m-%d", "%Y%m%d", "%Y-%b-%d")
_NAMED_MONTH = ("%d-%b-%Y", "%b-%d-%Y", "%d-%b-%y", "%b-%d-%y")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
_WHOLE_MONTH = ("%Y%m", "%Y-%m", "%Y-M-%m", "%m-%Y", "%b-%Y", "%Y-%b", "%b-%y")
_DIGITS_OF = {"%Y%m%d": 8, "%Y%m": 6, "%Y": 4}


def looks_like_date(cell: str) -> bool:
    return any(shape.fullmatch(cell) for shape in (WRITTEN_DATE, COMPACT_DATE, SERIAL_DATE, UNIX_TIME))


def foreign_month(cell: str) -> str | None:
    """Why a cell is not read, if it is a date but for the name of its month."""
    if (match := _WORDED_DATE.fullmatch(cell)) and not re.fullmatch(_MONTH, match[1], re.IGNORECASE):
        return f"the month in {quoted(cell)} is in a language other than English; save the dates as 2024-01-31."
    return None


def parse_dates(cells: pd.Series, dayfirst: bool | None, notes: list[str]) -> pd.DatetimeIndex:
    """One date a cell, with no time zone. The time of day is kept only if some day has several."""
    # A long table repeats each date once an asset.
    text = cells.drop_duplicates()
    positions = cells.factorize()[0]
    if text.isna().any():
        raise InputError(f"row {text.isna().idxmax()} has values but no date.")
    text = text.astype(str).str.strip()
    if text.str.fullmatch(SERIAL_DATE.pattern).all():
        notes.append("Dates were read as spreadsheet serial numbers, counted from 1900.")
        moments = pd.to_datetime(text.astype(float), unit="D", origin="1899-12-30").dt.round("s")
    elif text.str.fullmatch(UNIX_TIME.pattern).all():
        notes.append("Dates were read as Unix times, in UTC.")
        counts = text.astype(float)
        moments = pd.to_datetime(counts // 1000.0 ** ((np.log10(counts) - 8) // 3), unit="s")
    else:
        moments = _parse_written(text, dayfirst, notes)
    dates = pd.DatetimeIndex(moments)
    if dates.normalize().nunique() == dates.nunique():
        dates = trading_days(dates, notes)
    return dates.rename("date").as_unit("us")[positions]


def _parse_written(text: pd.Series, dayfirst: bool | None, notes: list[str]) -> pd.Series:
    days = _parse_days(text.str.replace(rf"(?i){_CLOCK}$", "", regex=True), dayfirst, notes)
    if not text.str.contains(":", regex=False).any():
        return days
    times = text.str.extract(rf"(?i){_CLOCK}$")
    # With one time a day, the day as written is the market's own.
    zones = times["zone"].where(days.duplicated().any() & times["zone"].notna())
    stamps = days.astype(str) + " " + times["clock"].fillna("00:00") + " " + zones.fillna("")
    moments = pd.to_datetime(stamps, format="mixed", utc=True, errors="coerce")
    if moments.isna().any():
        raise _not_a_date(text, moments)
    if zones.notna().any():
        notes.append("Times were converted to UTC.")
    return moments.dt.tz_localize(None)


def _parse_days(text: pd.Series, dayfirst: bool | None, notes: list[str]) -> pd.Series:
    dashed = (
        text.str.replace(r"([A-Za-z]{1,3})[A-Za-z]*", r"-\1-", regex=True)
        .str.replace(r"[-/., ]+", "-", regex=True)
        .str.strip("-")
    )
    if dashed.str.fullmatch(rf"{_YEAR}-[Qq]-[1-4]").all():
        notes.append("Each quarter is dated by its last day.")
        quarters = pd.PeriodIndex(dashed.str.replace("-", "").str.upper(), freq="Q")
        return pd.Series(quarters.end_time.normalize(), index=text.index)

    orders = {True: _DAY_FIRST, False: _MONTH_FIRST, None: _DAY_FIRST + _MONTH_FIRST}[dayfirst]
    formats = (*_YEAR_FIRST, *_NAMED_MONTH, *orders, *_WHOLE_MONTH, "%Y")
    readings = {form: _read_as(dashed, form) for form in formats if _fits(dashed.iloc[0], form)}
    complete = {form: dates for form, dates in readings.items() if dates.notna().all()}
    if not complete:
        raise _not_a_date(text, max(readings.values(), key=pd.Series.count, default=text.where(text.isna())))
    even = {form: dates for form, dates in complete.items() if len(complete) > 1 and _is_even(dates)}
    (form, dates), *rivals = (even or complete).items()
    for _, other in rivals:
        if (differ := dates != other).any():
            raise InputError(
                f"the date {quoted(text[differ].iloc[0])} in row {differ.idxmax()} could be day first or "
                f"month first; say which with {option('dayfirst')}.",
                option="dayfirst",
            )
    return _complete(dates, form, notes)


def _is_even(dates: pd.Series) -> bool:
    days = pd.DatetimeIndex(dates).unique().sort_values()
    # Up to twelve firsts of the month could as well be days in a row.
    return len(days) > 12 and infer_periods_per_year(days) is not None


def _fits(cell: str, form: str) -> bool:
    try:
        datetime.strptime(cell, form)
    except ValueError:
        return False
    return True


def _read_as(dashed: pd.Series, form: str) -> pd.Series:
    # strptime takes one-digit months and days, and so would read 192611 as 1 January.
    if form in _DIGITS_OF:
        dashed = dashed.where(dashed.str.len() == _DIGITS_OF[form])
    dates = pd.to_datetime(dashed, format=form, errors="coerce")
    return dates.where(dates.dt.year.between(1700, 2199) & dashed.str.contains(r"\d", na=False))


def _complete(dates: pd.Series, form: str, notes: list[str]) -> pd.Series:
    """Supply what the format leaves out, and say so."""
    if form in _DAY_FIRST + _MONTH_FIRST:
        notes.append(f"Dates were read {'day' if form in _DAY_FIRST else 'month'} first.")
    if "%y" in form:
        notes.append("Two-digit years were read as the latest such year that is not in the future.")
        dates = dates.mask(dates.dt.year > pd.Timestamp.now().year, dates - pd.DateOffset(years=100))
    if form in _WHOLE_MONTH:
        notes.append("Each month is dated by its last day.")
        return dates + pd.offsets.MonthEnd(0)
    if form == "%Y":
        notes.append("Each year is dated by its last day.")
        return dates + pd.offsets.YearEnd(0)
    return dates


def _not_a_date(text: pd.Series, parsed: pd.Series) -> InputError:
    row = parsed.isna().idxmax()
    if cause := foreign_month(text[row]):
        return InputError(f"in row {row}, {cause}")
    return InputError(
        f"{quoted(text[row])} in row {row} is not a date in the form of the others; correct it or remove "
        f"the row ({option('dayfirst')} sets the order of day and month).",
        option="dayfirst",
    )
