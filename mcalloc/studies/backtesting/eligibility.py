"""Which assets a decision may hold, judged from the rows before it alone."""

import enum
from typing import Any, NamedTuple

import numpy as np

# A holiday, or a price that stands still, lasts no longer than this many periods.
_SHORT_SPELL = 5
# A price has stopped if its own record gives so long a standstill no more chance than this.
_STALE_CHANCE = 1e-6


class Barred(enum.IntEnum):
    """Why an asset is not investable."""

    NO = 0
    SHORT_RECORD = 1
    GAPS = 2
    UNPRICED = 3
    STALE = 4
    OUTSIDE_UNIVERSE = 5

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    Barred.SHORT_RECORD: "its record is shorter than the window",
    Barred.GAPS: "too many of its returns are missing",
    Barred.UNPRICED: "it has no current price",
    Barred.STALE: "its price has stopped moving, which is not a lack of risk",
    Barred.OUTSIDE_UNIVERSE: "it is outside the universe",
}


def allowance(length: int | np.ndarray) -> Any:
    """The periods that a window may miss: a tenth of it, or if that is more, five and at most a quarter."""
    return np.maximum(length // 10, np.minimum(_SHORT_SPELL, length // 4))


class Records(NamedTuple):
    """The flaws in each asset's record. Arrays are (periods, flawed assets), as known at the end of each period."""

    n_assets: int
    flawed: np.ndarray  # the columns that have any
    unpriced_for: np.ndarray
    stale: np.ndarray
    lapsed_for: np.ndarray  # without a price, or with a stale one
    lapses: np.ndarray  # so far, with a leading row of zeros
    reopened: np.ndarray  # whether it has ever come back from a gap
    first: np.ndarray  # (flawed assets,): the first row with a return

    @classmethod
    def of(cls, values: np.ndarray) -> "Records":
        missing, flat = np.isnan(values), values == 0
        spells = flat[_SHORT_SPELL - 1 :].copy()
        for back in range(1, _SHORT_SPELL):
            spells &= flat[_SHORT_SPELL - 1 - back : -back]
        if not (missing.any() or spells.any()):
            none = np.zeros((len(values), 0), np.int32)
            return cls(values.shape[1], none[0], none, none, none, none, none, none[0])
        flawed = np.flatnonzero(missing.any(axis=0) | spells.any(axis=0))
        missing, flat = missing[:, flawed], flat[:, flawed]
        started = np.logical_or.accumulate(~missing, axis=0)
        stale = _stale(flat, missing)
        lapsed = stale | (missing & started)
        returned = np.vstack([np.zeros_like(missing[:1]), (missing & started)[:-1] & ~missing[1:]])
        lapses = np.cumsum(np.vstack([np.zeros_like(lapsed[:1]), lapsed]), axis=0, dtype=np.int32)
        return cls(
            values.shape[1],
            flawed,
            _run_lengths(missing),
            stale,
            _run_lengths(lapsed),
            lapses,
            np.logical_or.accumulate(returned, axis=0),
            (~started).sum(axis=0),
        )

    def judge(
        self, stops: np.ndarray, length: int, *, expanding: bool = False, members: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For decisions that need `length` rows before each stop: the first row of each, and each asset's `Barred`.

        An expanding window goes back as far as the shortest record among the assets that it admits.
        """
        barred = np.zeros((len(stops), self.n_assets), np.int8)
        if members is not None:
            barred[~members] = Barred.OUTSIDE_UNIVERSE
        starts = np.zeros_like(stops) if expanding else stops - length
        if not len(self.flawed):
            return starts, barred
        now, allowed = stops - 1, allowance(length)
        # Only an asset that has come back before is taken to be on holiday, at the end of its record or the start.
        grace = self.reopened[now] * min(allowed, _SHORT_SPELL)
        periods = np.arange(1, len(self.stale) + 1, dtype=np.int32)[:, None]
        # The return that ends a long gap has the whole gap's move, so the record starts again after it.
        restart = np.maximum.accumulate(np.where(self.lapsed_for > allowed, periods + 1, 0), axis=0)[now]
        begins = np.maximum(restart, np.where(self.first <= grace, 0, self.first))
        since = np.minimum(begins, stops[:, None]) if expanding else starts[:, None]
        lapses = self.lapses[stops] - np.take_along_axis(self.lapses, since, axis=0)
        causes = {
            Barred.OUTSIDE_UNIVERSE: barred[:, self.flawed] != Barred.NO,
            Barred.SHORT_RECORD: self.first >= stops[:, None],
            Barred.UNPRICED: self.unpriced_for[now] > grace,
            Barred.STALE: self.stale[now],
            Barred.GAPS: (lapses > allowance(stops[:, None] - since)) | (restart > (stops - length)[:, None]),
        }
        short = np.where(begins > (stops - length)[:, None], Barred.SHORT_RECORD, Barred.NO)
        barred[:, self.flawed] = verdicts = np.select(list(causes.values()), list(causes), short)
        if expanding:
            starts = np.where(verdicts == Barred.NO, begins, 0).max(axis=1).astype(stops.dtype)
        return starts, barred


def _run_lengths(flags: np.ndarray) -> np.ndarray:
    periods = np.arange(1, len(flags) + 1, dtype=np.int32)[:, None]
    return periods - np.maximum.accumulate(np.where(flags, 0, periods), axis=0)


def _stale(flat: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A coarsely quoted price, such as a T-bill fund's, often stands still, so it may do so for longer."""
    still_for = _run_lengths(flat | missing) - _run_lengths(missing)
    moves = np.cumsum(~flat & ~missing, axis=0)
    standstills = np.cumsum(still_for == 1, axis=0)
    chance = np.minimum(standstills / (moves + 10), 0.9)
    stale = still_for >= _SHORT_SPELL
    stale[stale] = chance[stale] ** still_for[stale] < _STALE_CHANCE
    return stale
