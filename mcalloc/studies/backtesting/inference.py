"""Tests of Sharpe ratios and volatilities that survive fat tails and volatility clustering.

The studentised circular block bootstrap of Ledoit and Wolf (2008, 2011). All series are resampled
on the same dates, so tests are paired, and Romano and Wolf's (2005) step-down corrects for how
many there are while allowing for their correlation.
"""

import dataclasses
from typing import Literal

import numpy as np

Measure = Literal["sharpe", "volatility"]

LEAST_PERIODS = 24
_LEAST_BLOCKS = 6
_RESAMPLES = 1999
_FLOATS_AT_ONCE = 2**21


@dataclasses.dataclass(frozen=True)
class Bootstrap:
    """Contrasts of a per-period Sharpe ratio, or of log volatility."""

    values: np.ndarray
    errors: np.ndarray
    null: np.ndarray  # (resamples, contrasts): |t| where the true contrast is known

    @classmethod
    def of(cls, series: np.ndarray, measure: Measure, pairs: np.ndarray, seed: int) -> "Bootstrap":
        """Each row of `pairs` is two columns of (T, K) `series`, to subtract. A second column of −1 stands for zero."""
        n_periods, n_series = series.shape
        centre = series.mean(axis=0)
        length = min(round(1.5 * n_periods**0.5), n_periods // _LEAST_BLOCKS)
        n_blocks = n_periods // length
        first, second = _block_moments(series - centre, length)
        values, variances = _estimates(series, length, measure, pairs)
        # Blocks miss the dependence that crosses their ends. Halving them doubles that loss, and so measures it.
        halved = _estimates(series, length // 2, measure, pairs)[1]
        errors = np.sqrt(variances * np.clip(variances / np.maximum(halved, 1e-300), 0.5, 2))
        starts = np.random.default_rng(seed).integers(n_periods, size=(_RESAMPLES, n_blocks))
        null = []
        for part in np.array_split(
            starts, min(1 + _RESAMPLES * n_series * (n_series + n_blocks) // _FLOATS_AT_ONCE, _RESAMPLES)
        ):
            resampled, variances = _contrasts(first[part], second[part], centre, measure, pairs)
            null.append(_size(resampled - values, np.sqrt(variances / (n_blocks - 1))))
        return cls(values, errors, np.concatenate(null))

    @property
    def statistics(self) -> np.ndarray:
        return _size(self.values, self.errors)

    def p_values(self) -> np.ndarray:
        return _share_beyond(self.null, self.statistics)

    def adjusted_p_values(self) -> np.ndarray:
        """The chance of any result this strong among the contrasts that are no stronger."""
        order = np.argsort(self.statistics)
        raw = _share_beyond(np.maximum.accumulate(self.null[:, order], axis=1), self.statistics[order])
        return np.maximum.accumulate(raw[::-1])[::-1][np.argsort(order)]

    def margins(self, level: float) -> np.ndarray:
        """Half-widths of symmetric intervals."""
        return np.quantile(self.null, level, axis=0, method="higher") * self.errors


def _block_moments(centred: np.ndarray, length: int) -> list[np.ndarray]:
    """The mean and the mean square of the block that starts at each date, wrapping round."""
    wrapped = np.concatenate([0 * centred[:1], centred, centred[: length - 1]])
    totals = (np.cumsum(wrapped**power, axis=0) for power in (1, 2))
    return [(total[length:] - total[:-length]) / length for total in totals]


def _estimates(series: np.ndarray, length: int, measure: Measure, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each contrast, and its variance as judged from all blocks of this length."""
    centre = series.mean(axis=0)
    first, second = _block_moments(series - centre, length)
    values, variances = _contrasts(first[None], second[None], centre, measure, pairs)
    # Deviations from their own mean understate the spread of blocks, here as in each resample.
    return values[0], variances[0] / (len(series) / length - 1)


def _contrasts(
    first: np.ndarray, second: np.ndarray, centre: np.ndarray, measure: Measure, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From (samples, blocks, K) block moments: each contrast, and the variance of one block's influence on it."""
    shift, square = first.mean(axis=1, keepdims=True), second.mean(axis=1, keepdims=True)
    variance = np.maximum(square - shift**2, 1e-100)
    on_log_volatility = (second - square - 2 * shift * (first - shift)) / (2 * variance)
    if measure == "sharpe":
        value = (centre + shift) / np.sqrt(variance)
        influence = (first - shift) / np.sqrt(variance) - value * on_log_volatility
    else:
        value, influence = np.log(variance) / 2, on_log_volatility
    value = np.pad(value[:, 0], ((0, 0), (0, 1)))
    cov = np.pad(influence.mT @ influence / first.shape[1], ((0, 0), (0, 1), (0, 1)))
    a, b = pairs.T
    return value[:, a] - value[:, b], np.maximum(cov[:, a, a] + cov[:, b, b] - 2 * cov[:, a, b], 0)


def _size(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """|t|. Series that differ only by rounding do not differ."""
    return np.where(np.abs(values) < 1e-9, 0, np.abs(values) / np.maximum(errors, 1e-9))


def _share_beyond(null: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    return (1 + (null >= statistics).sum(axis=0)) / (1 + len(null))
