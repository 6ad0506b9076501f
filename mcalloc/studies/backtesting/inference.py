"""Tests of Sharpe ratios and volatilities that survive fat tails and long spells of volatility.

A figure's error is judged from the slowest few cosine waves in its history: the equal-weighted cosine estimator.
Dependence that dies out within a wave does it no harm, and with ν waves the t-ratio has ν degrees of freedom.
For a volatility the history is the logarithm of each stretch's, which one crisis cannot dominate.

All pairs of series are tested at once, against the largest t-ratio that chance gives among them: the range
statistic of a model confidence set, in a single step.
"""

import dataclasses
from typing import Literal, get_args

import numpy as np
import scipy  # which loads `special` on first use, and a plain backtest needs none of it

Measure = Literal["sharpe", "volatility", "tracking_error"]
MEASURES: tuple[Measure, ...] = get_args(Measure)
# Those in which a cell can be tested against a benchmark, which has no tracking error of its own.
PAIRED_MEASURES: tuple[Measure, ...] = ("sharpe", "volatility")

LEAST_PERIODS = 24
LEAST_VARIANCE = 1e-24

_LEAST_WAVES, _MOST_WAVES = 5, 40
_PERIODS_PER_WAVE = 110  # of volatility. Shorter waves fall inside the spells of daily returns.
_LONE_WAVES = 3
_SHORTEST_STRETCH = 4
_MOST_SCORES = 256
_MOST_DRAWS, _LEAST_DRAWS = 1999, 199
_PAIR_DRAWS = 5e7  # the work above which draws are cut, down to the least
_MOST_SIMULATED = 6_000  # series
_TILE = 256


@dataclasses.dataclass(frozen=True)
class Estimates:
    """The per-period Sharpe ratio, or the log volatility, of each of K series, and what their errors are made of."""

    values: np.ndarray
    typical: np.ndarray  # the same, averaged over stretches
    waves: np.ndarray  # (ν, K), scaled so that the length of a column, or of a difference, is its standard error
    scores: np.ndarray  # (many, K): a finer history, which shows how the errors are correlated

    @classmethod
    def of(cls, series: np.ndarray, measure: Measure) -> "Estimates":
        """From (T, K) returns, in excess of the risk-free rate for a Sharpe ratio."""
        n_periods, mean = len(series), series.mean(axis=0)
        spread = np.sqrt(np.maximum(series.var(axis=0), LEAST_VARIANCE))
        standard = (series - mean) / spread
        if measure == "sharpe":
            values = mean / spread
            influence = standard - values / 2 * (standard**2 - 1)
            n_waves = int(np.clip(0.8 * n_periods**0.5, _LEAST_WAVES, _MOST_WAVES))
            return cls(values, values, _waves(influence, n_waves), _stretch_means(influence, _MOST_SCORES))
        n_waves = int(np.clip(round(n_periods / _PERIODS_PER_WAVE), _LEAST_WAVES, _MOST_WAVES))
        history, scores = (
            np.log(np.maximum(_stretch_means(standard**2, min(count, n_periods // _SHORTEST_STRETCH)), 1e-12)) / 2
            for count in (3 * n_waves, _MOST_SCORES)
        )
        return cls(np.log(spread), np.log(spread) + history.mean(axis=0), _waves(history, n_waves), scores)

    @property
    def dof(self) -> int:
        return len(self.waves)

    def errors(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of series `a` less series `b`, for any indices that broadcast."""
        squares = sum((wave[a] - wave[b]) ** 2 for wave in self.waves)
        return np.sqrt(np.asarray(squares) + _rounding(self.waves))

    def t_ratios(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A difference counts only as far as it shows both in the whole record and in a typical stretch."""
        whole, typical = self.values[a] - self.values[b], self.typical[a] - self.typical[b]
        agreed = np.clip(typical, np.minimum(whole, 0), np.maximum(whole, 0))
        return np.where(np.abs(agreed) < 1e-9, 0, agreed) / self.errors(a, b)

    def p_values(self, t_ratios: np.ndarray) -> np.ndarray:
        """Two-sided, for one pair chosen beforehand."""
        return 2 * scipy.special.stdtr(self.dof, -np.abs(t_ratios))

    def family(self, seed: int) -> "Family":
        n_series = len(self.values)
        n_pairs = max(n_series * (n_series - 1) // 2, 1)
        n_draws = int(np.clip(_PAIR_DRAWS / n_pairs, _LEAST_DRAWS, _MOST_DRAWS))
        largest = _largest_by_chance(self.scores, self.dof, n_draws * (2 < n_series <= _MOST_SIMULATED), seed)
        return Family(self, n_pairs, np.sort(largest))


@dataclasses.dataclass(frozen=True)
class Family:
    """Tests of every pair at once, which hold the chance of any false finding among them."""

    estimates: Estimates
    n_pairs: int
    largest: np.ndarray  # sorted draws of the largest |t| where no series differ

    def p_values(self, t_ratios: np.ndarray) -> np.ndarray:
        """Bonferroni's bound takes over where the draws run out."""
        alone, n_draws = self.estimates.p_values(t_ratios), len(self.largest)
        drawn = (1 + n_draws - np.searchsorted(self.largest, np.abs(t_ratios))) / (1 + n_draws)
        return np.clip(drawn, alone, alone * self.n_pairs)

    def critical_value(self, level: float) -> float:
        bound = -scipy.special.stdtrit(self.estimates.dof, (1 - level) / 2 / self.n_pairs)
        return float(min(bound, np.quantile(self.largest, level)) if len(self.largest) else bound)


def intervals(series: np.ndarray, measure: Measure, level: float) -> np.ndarray:
    """The (2, K) distances from each Sharpe ratio, or log volatility, to the ends of its interval."""
    if measure == "sharpe":
        estimates = Estimates.of(series, measure)
        errors = np.linalg.norm(estimates.waves, axis=0)
        return np.outer([-1, 1], errors) * scipy.special.stdtrit(estimates.dof, (1 + level) / 2)
    # Alone, a series has no partner to cancel its spells of volatility, so only the slowest waves are trusted.
    squares = (series - series.mean(axis=0)) ** 2 + LEAST_VARIANCE
    history = _stretch_means(squares / squares.mean(axis=0), min(4 * _LONE_WAVES, len(series) // _SHORTEST_STRETCH))
    errors = np.maximum(*(np.linalg.norm(_waves(x / 2, _LONE_WAVES), axis=0) for x in (history, np.log(history))))
    quantile = scipy.special.stdtrit(_LONE_WAVES, (1 + level) / 2)
    # Most records miss the rare crises that make up much of the variance, so the upper end is further off.
    # How far the typical stretch falls short of the whole record measures that skew.
    skew = -np.log(history).mean(axis=0) / 2
    return quantile * np.stack([-errors, errors + skew])


def _stretch_means(values: np.ndarray, count: int) -> np.ndarray:
    edges = np.linspace(0, len(values), min(count, len(values)) + 1).round().astype(int)
    return np.add.reduceat(values, edges[:-1]) / np.diff(edges)[:, None]


def _waves(history: np.ndarray, count: int) -> np.ndarray:
    times = (np.arange(len(history)) + 0.5) / len(history)
    return np.cos(np.pi * np.outer(np.arange(1, count + 1), times)) @ history * (np.sqrt(2 / count) / len(history))


def _rounding(waves: np.ndarray) -> float:
    """A floor for squared errors, so that series that differ only by rounding do not differ."""
    return 1e-13 * float(np.max(np.sum(waves**2, axis=-2))) + 1e-30


def _largest_by_chance(scores: np.ndarray, dof: int, n_draws: int, seed: int) -> np.ndarray:
    """Each draw has Gaussian errors and waves with the scores' correlations. Pairs are met a tile at a time."""
    rng, n_series, largest = np.random.default_rng(seed), scores.shape[1], np.zeros(n_draws)
    root = np.linalg.qr(scores - scores.mean(axis=0), mode="r")
    tiles = [slice(first, first + _TILE) for first in range(0, n_series, _TILE)]
    batch = max(_TILE**2 // (n_series * max(n_series, dof)), 1)
    for first in range(0, n_draws, batch):
        found = largest[first : first + batch]
        drawn = rng.standard_normal((len(found), dof + 1, len(root))) @ root
        errors, waves = drawn[:, 0], drawn[:, 1:] / np.sqrt(dof)
        # With these two rows added, one product gives every squared distance.
        lengths = np.sum(waves**2, axis=1, keepdims=True) + _rounding(waves) / 2
        left = np.concatenate([-2 * waves, lengths, np.ones_like(lengths)], axis=1).mT.copy()
        right = np.concatenate([waves, np.ones_like(lengths), lengths], axis=1)
        for number, rows in enumerate(tiles):
            for columns in tiles[: number + 1]:
                squares = errors[:, rows, None] - errors[:, None, columns]
                squares *= squares
                squares /= left[:, rows] @ right[:, :, columns]
                np.maximum(found, squares.max(axis=(1, 2)), out=found)
    return np.sqrt(largest)
