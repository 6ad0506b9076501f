"""Monte-Carlo averages that say when they cannot be trusted."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from mcalloc.engine.tally import Tally
from mcalloc.errors import EstimationError

# Quantiles, tails and paired errors are judged on this many draws, which places a median within 0.16% of the mass.
DRAWS_JUDGED = 100_000
_PILOT_ITEMS = 2_000
_LEAST_DRAWS_FOR_TAILS = 100
_INFINITE = "so heavy-tailed that the mean is infinite, whatever the draws average: read the quantiles"
_NO_MEAN = "too heavy-tailed for a mean, which may be infinite: read the quantiles"
_NO_ERROR = "heavy-tailed, so the standard error understates the doubt: read the quantiles"


class Averages:
    """An entry for each column of a tally. `value` is NaN after any failure, or where no mean exists.

    `theory` has each column's tail index, or NaN where it must be judged from the draws.
    """

    def __init__(self, tally: Tally, theory: Sequence[float]) -> None:
        self.tally, self._draws = tally, tally.draws[:, :DRAWS_JUDGED]
        known = ~np.isnan(theory)
        pairs = zip(theory, self._draws, strict=True)
        index, doubt = np.transpose([tail_index(draws) if math.isnan(tail) else (tail, 0) for tail, draws in pairs])
        # Near an index of 1 an average never settles, so an estimate must be well above that.
        no_mean = np.where(known, index <= 1, index * (1 + 2 * doubt) < 1.5)
        self.heavy_tailed = (index <= 2) & (tally.successes > 0)
        self.failures, self.n_reps = tally.failures, np.full(len(index), tally.n_items)
        withheld = (self.failures > 0) | no_mean
        self.value, self.std_error = (np.where(withheld, np.nan, x) for x in (tally.mean, tally.std_error))
        self.mean_of_successes = np.where(tally.successes > 0, tally.mean, np.nan)
        tails = np.select([no_mean & known, no_mean, self.heavy_tailed], [_INFINITE, _NO_MEAN, _NO_ERROR], "")
        self.note = [tally.reason(column) or str(note) for column, note in enumerate(tails)]

    @functools.cached_property
    def quantiles(self) -> dict[str, np.ndarray]:
        """Over the successes."""
        result = np.full((3, len(self._draws)), np.nan)
        for column, draws in enumerate(self._draws):
            # One vectorised sort is faster than np.quantile's selection.
            if len(ordered := np.sort(_successes(draws))):
                places = np.multiply([0.05, 0.5, 0.95], len(ordered) - 1)
                below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
                result[:, column] = below + (above - below) * (places % 1)
        return dict(zip(("q05", "median", "q95"), result, strict=True))

    def column(self, name: str) -> np.ndarray:
        return getattr(self, name) if hasattr(self, name) else self.quantiles[name]

    def differences(self, against: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean less that of the column it is set against, and the standard error of the paired gap."""
        gaps, errors = self.value - self.value[list(against)], np.full(len(self.value), np.nan)
        for column in np.flatnonzero(~np.isnan(gaps) & (self._draws.shape[1] > 1)).tolist():
            each = self._draws[column] - self._draws[against[column]]
            errors[column] = np.std(each - each[0], ddof=1) / math.sqrt(self.tally.n_items)
        return gaps, errors


def run_to(
    goal: float, cap: int, run: Callable[..., list[Tally]], theory: Sequence[float], labels: Sequence[str]
) -> Averages:
    """Call `run(n_items, first=)`, which gives one tally, until each standard error is `goal` times its mean."""
    (tally,) = run(min(_PILOT_ITEMS, cap), first=0)
    while True:
        averages = Averages(tally, theory)
        errors = np.nan_to_num(averages.std_error)
        with np.errstate(divide="ignore", invalid="ignore"):
            excess = np.where(errors > 0, errors / (goal * np.abs(averages.value)), 0)
        # More draws cannot mend a failure, and do not make a heavy tail's standard error true.
        excess[averages.heavy_tailed & (tally.n_items >= min(10 * _PILOT_ITEMS, cap))] = 0
        if excess.max() <= 1:
            for label, note in dict.fromkeys(zip(labels, averages.note, strict=True)):
                if note:
                    warnings.warn(f"rel_error cannot be met for {label}: {note}", stacklevel=4)
            return averages
        needed = tally.n_items * excess.max() ** 2
        if tally.n_items >= cap or (needed > 4 * cap and not averages.heavy_tailed.any()):
            raise EstimationError(
                f"rel_error={goal:g} is out of reach for {labels[int(excess.argmax())]}: it needs about "
                f"{needed:.1e} repetitions, and max_reps is {cap:,}. Raise either"
            )
        # The margin makes stopping depend little on the luck of the draws so far.
        total = int(min(1.1 * needed, 10 * tally.n_items, cap))
        tally += run(total - tally.n_items, first=tally.n_items)[0]


def tail_index(draws: np.ndarray) -> tuple[float, float]:
    """Hill's estimate of α in P(|x| > t) ∝ t^−α, from the largest √n draws, and its relative error."""
    sizes = np.abs(_successes(draws))
    # A figure that is mostly zero, such as a shortfall, is judged on the rest.
    if (n_positive := np.count_nonzero(sizes)) < _LEAST_DRAWS_FOR_TAILS:
        return math.inf, 0.0
    count = math.isqrt(n_positive)
    sizes.partition(-count - 1)
    threshold, largest = sizes[-count - 1], sizes[-count:]
    excess = np.log(largest / threshold).mean()
    return (1 / excess if excess > 0 else math.inf), count**-0.5


def _successes(draws: np.ndarray) -> np.ndarray:
    failed = np.isnan(draws)
    return draws[~failed] if failed.any() else draws
