"""Saying which assets a backtest could not hold, and why."""

from collections.abc import Mapping

import numpy as np

from mcalloc.core.words import named
from mcalloc.studies.backtesting.eligibility import Barred
from mcalloc.studies.backtesting.timetable import WindowName
from mcalloc.trading.schedule import Schedule

_SELDOM = 0.5  # of the rebalances


def left_out_notes(assets: np.ndarray, barred: np.ndarray) -> list[str]:
    """For one decision."""
    causes = [cause for cause in list(Barred)[1:] if (barred == cause).any()]
    return [f"Left out, as {cause.reason}: {named(assets[barred == cause])}." for cause in causes]


def barred_notes(assets: np.ndarray, barred: Mapping[WindowName, np.ndarray]) -> list[str]:
    """A sentence for each cause. An asset is judged on the window that serves it worst."""
    by_cause = np.array([[(each == cause).mean(axis=0) for cause in Barred] for each in barred.values()])
    shares = np.take_along_axis(by_cause, by_cause[:, Barred.NO].argmin(axis=0)[None, None], axis=0)[0]
    investable, causes = shares[Barred.NO], 1 + shares[1:].argmax(axis=0)
    where = "" if len(barred) == 1 else " on some window"
    groups = {
        "Never investable": investable == 0,
        "Investable at under half of the rebalances": (investable > 0) & (investable < _SELDOM),
    }
    notes = [
        f"{how}{where}, {'mostly ' * (how != 'Never investable')}as {cause.reason}: {named(assets[chosen])}."
        for how, group in groups.items()
        for cause in list(Barred)[1:]
        if (chosen := group & (causes == cause)).any()
    ]
    if (stale := (shares[Barred.STALE] > 0) & ((investable >= _SELDOM) | (causes != Barred.STALE))).any():
        notes.append(f"Not bought at some rebalances, as {Barred.STALE.reason}: {named(assets[stale])}.")
    return notes


def expanding_notes(schedules: Mapping[WindowName, Schedule]) -> list[str]:
    if (schedule := schedules.get("expanding")) is None or not schedule.starts.any():
        return []
    lengths = schedule.stops - schedule.starts
    return [
        "The expanding window goes back only as far as the shortest record among the investable assets: "
        f"{lengths.min():,} to {lengths.max():,} periods here."
    ]
