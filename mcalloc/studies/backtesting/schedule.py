"""When a backtest rebalances, which rows each decision sees, and which assets it may hold."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.core.arrays import Parameter
from mcalloc.core.settings import whole_number
from mcalloc.errors import InputError
from mcalloc.io.frames import ReturnsData, as_dates
from mcalloc.studies.arguments import as_list

WindowName = int | Literal["expanding"]

CALENDARS = {"weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}
_ALIASES = {code + end: code for code in CALENDARS.values() for end in ("", "E")} | CALENDARS


class Schedule(NamedTuple):
    """For each rebalance, the rows `start:stop` that it sees. It is held from row `stop`."""

    starts: Parameter
    stops: Parameter
    listed: Parameter | None  # (rebalances, assets): those with a full window. `None` if nothing is missing.

    def where(self, chosen: range) -> "Schedule":
        return Schedule(*(None if field is None else field[chosen.start : chosen.stop] for field in self))


def schedules(
    table: ReturnsData, windows: Any, rebalance: Any, align: bool, min_history: int | None
) -> dict[WindowName, Schedule]:
    names = [w if w == "expanding" else whole_number(w, "a window", least=2) for w in as_list(windows, "windows")]
    fixed = [name for name in names if name != "expanding"]
    if "expanding" in names and min_history is None and not fixed:
        raise InputError("an expanding window needs min_history=, the number of periods that it starts from")
    least = None if min_history is None else whole_number(min_history, "min_history", least=2)
    firsts = {name: max(least or 0, name) if name != "expanding" else least or max(fixed) for name in names}
    n_periods, longest = len(table.dates), max(firsts.values())
    if longest >= n_periods:
        raise InputError(
            f"a window of {longest} is too long for {n_periods} periods of data, "
            "as it leaves none to test on: use a shorter window"
        )
    missing = np.isnan(table.values)
    gaps_before = (
        np.cumsum(np.vstack([np.zeros_like(missing[0]), missing]), axis=0, dtype=np.int32) if missing.any() else None
    )
    result = {}
    for name, first in firsts.items():
        stops = _rebalances(table.dates, rebalance, longest if align else first).astype(np.int32)
        starts = np.zeros_like(stops) if name == "expanding" else stops - name
        result[name] = Schedule(
            starts, stops, None if gaps_before is None else gaps_before[stops] == gaps_before[starts]
        )
    return result


def _rebalances(index: pd.Index, rebalance: Any, first: int) -> np.ndarray:
    if not isinstance(rebalance, str):
        return np.arange(first, len(index), whole_number(rebalance, "rebalance"))
    if rebalance not in _ALIASES:
        raise InputError(f"rebalance must be a number of periods or one of {list(CALENDARS)}, not {rebalance!r}")
    if (dates := as_dates(index)) is None:
        raise InputError(f"rebalance={rebalance!r} needs dates in the index: give a number of periods instead")
    periods = dates[first:].tz_localize(None).to_period(_ALIASES[rebalance]).asi8
    return first + np.flatnonzero(np.r_[True, periods[1:] != periods[:-1]])
