"""Monte-Carlo averages that say when they cannot be trusted."""

import math
from typing import NamedTuple

import numpy as np

from mcalloc.engine import Tally

_LEAST_DRAWS_FOR_TAILS = 100
_NO_MEAN = "too heavy-tailed for a mean, which may be infinite: read the quantiles"
_NO_ERROR = "heavy-tailed, so the standard error understates the doubt: read the quantiles"


class Averages(NamedTuple):
    """One entry for each column of a tally. `value` is NaN after any failure, or where no mean seems to exist."""

    value: np.ndarray
    std_error: np.ndarray
    heavy_tailed: np.ndarray
    note: list[str]

    @classmethod
    def of(cls, tally: Tally) -> "Averages":
        index, doubt = np.transpose([tail_index(draws) for draws in tally.draws])
        # A variance needs a tail index above 2, and a mean one above 1. Near 1 an average never settles.
        heavy, hopeless = index < 2, index * (1 + 2 * doubt) < 1.5
        withheld = np.where((tally.failures > 0) | hopeless, np.nan, 1)
        notes = [
            tally.reason(column) or (_NO_MEAN if hopeless[column] else _NO_ERROR if heavy[column] else "")
            for column in range(len(index))
        ]
        return cls(tally.mean * withheld, np.sqrt(np.diag(tally.covariance_of_means())) * withheld, heavy, notes)


def tail_index(draws: np.ndarray) -> tuple[float, float]:
    """Hill's estimate of α in P(|x| > t) ∝ t^−α, from the largest √n draws, and its relative error."""
    sizes = np.abs(_successes(draws))
    if len(sizes) < _LEAST_DRAWS_FOR_TAILS:
        return math.inf, 0.0
    count = math.isqrt(len(sizes))
    sizes.partition(-count - 1)
    threshold, largest = sizes[-count - 1], sizes[-count:]
    excess = np.log(largest / threshold).mean() if threshold > 0 else 0
    return (1 / excess if excess > 0 else math.inf), count**-0.5


def quantiles(tally: Tally, levels: list[float]) -> np.ndarray:
    """(levels, columns), over the successes among the kept draws."""
    result = np.full((len(levels), len(tally.mean)), np.nan)
    for column, draws in enumerate(tally.draws):
        # One vectorised sort is faster than np.quantile's selection.
        if len(ordered := np.sort(_successes(draws))):
            places = np.multiply(levels, len(ordered) - 1)
            below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
            result[:, column] = below + (above - below) * (places % 1)
    return result


def mean_of_successes(tally: Tally) -> np.ndarray:
    return np.where(tally.successes > 0, tally.mean, np.nan)


def paired_errors(tally: Tally, benchmark: int) -> np.ndarray:
    """The standard error of each column's mean less the benchmark's."""
    covariance = tally.covariance_of_means()
    return np.sqrt(np.maximum(np.diag(covariance) + covariance[benchmark, benchmark] - 2 * covariance[benchmark], 0))


def _successes(draws: np.ndarray) -> np.ndarray:
    failed = np.isnan(draws)
    return draws[~failed] if failed.any() else draws
