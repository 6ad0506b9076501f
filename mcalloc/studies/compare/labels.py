"""How cells, windows and dates are named to a reader."""

from typing import Any

import pandas as pd

from mcalloc.studies.compare.defaults import DAILY
from mcalloc.studies.words import counted

_PERIODS = {52: "week", 26: "fortnight", 12: "month", 4: "quarter", 1: "year"}


def period_name(per_year: float) -> str:
    return "day" if DAILY <= per_year <= 366 else _PERIODS.get(round(per_year), "period")


def window_name(window: Any, per_year: float) -> str:
    return "an expanding window" if window == "expanding" else counted(window, period_name(per_year))


def cell_name(strategy: str, window: Any, per_year: float) -> str:
    """Such as "ledoit-wolf on 126 days"."""
    return f"{strategy} on {window_name(window, per_year)}"


def date_name(date: Any) -> str:
    if not isinstance(date, pd.Timestamp):
        return f"row {date}"
    return str(date.date() if date == date.normalize() else date)
