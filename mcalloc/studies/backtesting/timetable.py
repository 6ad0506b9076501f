"""When a backtest decides, for each window."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.core.settings import whole_number
from mcalloc.errors import InputError
from mcalloc.io.frames import as_dates
from mcalloc.studies.arguments import as_list

WindowName = int | Literal["expanding"]

CALENDARS = {"weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}
_ALIASES = {code + end: code for code in CALENDARS.values() for end in ("", "E")} | CALENDARS


class Timetable(NamedTuple):
    """Each decision sees the rows before its stop."""

    stops: np.ndarray
    length: int  # of the window, or the least of an expanding one
    expanding: bool = False


def timetables(
    dates: pd.Index, windows: Any, rebalance: Any, align: bool, min_history: int | None, lag: int
) -> dict[WindowName, Timetable]:
    names = [w if w == "expanding" else whole_number(w, "a window", least=2) for w in as_list(windows, "windows")]
    fixed = [name for name in names if name != "expanding"]
    if "expanding" in names and min_history is None and not fixed:
        raise InputError("an expanding window needs min_history=, the number of periods that it starts from")
    least = None if min_history is None else whole_number(min_history, "min_history", least=2)
    firsts = {name: max(least or 0, name) if name != "expanding" else least or max(fixed) for name in names}
    n_periods, longest = len(dates), max(firsts.values())
    if longest + lag >= n_periods:
        raise InputError(
            f"a window of {longest} is too long for {n_periods} periods of data, "
            "as it leaves none to test on: use a shorter window"
        )
    return {
        name: Timetable(
            _rebalances(dates[: n_periods - lag], rebalance, longest if align else first).astype(np.int32),
            first if name == "expanding" else name,
            name == "expanding",
        )
        for name, first in firsts.items()
    }


def _rebalances(index: pd.Index, rebalance: Any, first: int) -> np.ndarray:
    if not isinstance(rebalance, str):
        return np.arange(first, len(index), whole_number(rebalance, "rebalance"))
    if rebalance not in _ALIASES:
        raise InputError(f"rebalance must be a number of periods or one of {list(CALENDARS)}, not {rebalance!r}")
    if (dates := as_dates(index)) is None:
        raise InputError(f"rebalance={rebalance!r} needs dates in the index: give a number of periods instead")
    periods = dates[first:].tz_localize(None).to_period(_ALIASES[rebalance]).asi8
    return first + np.flatnonzero(np.r_[True, periods[1:] != periods[:-1]])
