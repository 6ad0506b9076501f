"""Choosing among (T, K) series of returns by their Sharpe ratios."""

import itertools

import numpy as np
from scipy import fft, special

from benchmarks.reference.accounts import net_returns
from benchmarks.reference.core import Array

_MOST_STRETCHES = 256


def adjusted_p_values(series: Array, n_draws: int, against: int | None = None, *, seed: int = 0) -> Array:
    """Of each series against one, or by default against the one that beats it most clearly, allowing for all pairs."""
    (t, k), rng = series.shape, np.random.default_rng(seed)
    ratios, dof = series.mean(axis=0) / series.std(axis=0), int(np.clip(0.8 * t**0.5, 5, 40))
    standard = series / series.std(axis=0) - ratios
    influence = standard - ratios / 2 * (standard**2 - 1)
    t_ratios = _t_ratios(ratios, fft.dct(influence, axis=0, norm="ortho")[1 : dof + 1] / np.sqrt(t * dof))
    tested = t_ratios.max(axis=0) if against is None else np.abs(t_ratios[against])

    edges = np.linspace(0, t, min(_MOST_STRETCHES, t) + 1).round().astype(int)
    scores = np.add.reduceat(influence, edges[:-1]) / np.diff(edges)[:, None]
    root, largest = np.linalg.qr(scores - scores.mean(axis=0), mode="r"), []
    for part in np.array_split(np.arange(n_draws), min(1 + n_draws * k * max(k, dof) // 2**16, n_draws)):
        drawn = rng.standard_normal((len(part), dof + 1, len(root))) @ root
        largest.append(_t_ratios(drawn[:, 0], drawn[:, 1:] / dof**0.5).max(axis=(1, 2)))
    beyond = 1 + n_draws - np.searchsorted(np.sort(np.concatenate(largest)), tested)
    alone = 2 * special.stdtr(dof, -tested)
    return np.clip(beyond / (1 + n_draws), alone, alone * k * (k - 1) / 2)


def _t_ratios(values: Array, waves: Array) -> Array:
    """Row less column. The length of a difference of waves is its standard error."""
    squares = waves.mT @ (-2 * waves)
    lengths = (0.5 + 1e-13) * -squares.diagonal(axis1=-2, axis2=-1)
    squares += lengths[..., None]
    squares += lengths[..., None, :]
    gaps = values[..., None] - values[..., None, :]
    gaps /= np.sqrt(squares, out=squares)
    return gaps


def walk_forward(returns: Array, series: Array, weights: Array, lookback: int, every: int, cost: float) -> Array:
    """The returns from following the best of the last `lookback` periods. `weights` is (T, K, N)."""
    rows = np.arange(lookback, len(series))
    dates = rows[::every]
    sums, squares = (np.vstack([np.zeros(series.shape[1]), x.cumsum(axis=0)]) for x in (series, series**2))
    mean, square = ((totals[dates] - totals[dates - lookback]) / lookback for totals in (sums, squares))
    chosen = (mean / np.sqrt(square - mean**2)).argmax(axis=1)
    return net_returns(returns, rows, weights[rows, chosen.repeat(every)[: len(rows)]], cost)


def overfitting(series: Array, n_blocks: int) -> tuple[float, float]:
    """The probability of backtest overfitting, and the deflated Sharpe ratio."""
    (t, k), blocks = series.shape, np.array_split(series, n_blocks)
    totals = np.array([[np.full(k, len(x)), x.sum(axis=0), (x * x).sum(axis=0)] for x in blocks]).swapaxes(0, 1)
    # A split and its mirror image share their figures, so only those without the last block are listed.
    members = np.array(list(itertools.combinations(range(n_blocks - 1), n_blocks // 2)))
    halves, sides = np.zeros((len(members), n_blocks)), []
    np.put_along_axis(halves, members, 1, axis=1)
    for part in np.array_split(halves, 1 + len(halves) * k // 2**15):
        one, other = (s / np.sqrt(n * q - s * s) for n, s, q in (part @ totals, (1 - part) @ totals))
        for inside, outside in ((one, other), (other, one)):
            own = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
            sides.append(np.sign((k - 1) / 2 - (outside < own).sum(axis=1)))

    ratios = series.mean(axis=0) / series.std(axis=0, ddof=1)
    quantiles = special.ndtri([1 - 1 / k, 1 - 1 / (k * np.e)])
    luck = ratios.std(ddof=1) * (quantiles @ [1 - np.euler_gamma, np.euler_gamma])
    best, returns = ratios.max(), series[:, ratios.argmax()]
    standard = (returns - returns.mean()) / returns.std()
    variance = 1 - np.mean(standard**3) * best + (np.mean(standard**4) - 1) / 4 * best**2
    return (1 + np.concatenate(sides).mean()) / 2, special.ndtr((best - luck) * np.sqrt((t - 1) / variance))
