"""A backtest's accounts, and decisions in a changing universe, with no loop over periods."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.reference.core import Array, Sample, chunks
from benchmarks.reference.rules import Strategy


def net_returns(returns: Array, rows: np.ndarray, targets: Array, costs: Array | float = 0.0) -> Array:
    """From `rows[0]` on, for targets bought at the start of those rows and left to drift. The rest is cash."""
    starts = rows - rows[0]
    growth = np.ones((len(returns) - rows[0] + 1, returns.shape[1]))
    np.cumprod(1 + returns[rows[0] :], axis=0, out=growth[1:])
    spans, units = np.diff(starts, append=len(growth) - 1), targets / growth[starts]
    # Wealth is measured from 1 at the last trade.
    wealth = np.vecdot(units.repeat(spans, axis=0), growth[1:]) + (1 - targets.sum(axis=1)).repeat(spans)
    trades = targets.copy()
    trades[1:] -= units[:-1] * growth[starts[1:]] / wealth[starts[1:] - 1, None]
    before = np.roll(wealth, 1)
    before[starts] = 1 / (1 - (np.abs(trades) * costs).sum(axis=1))
    return wealth / before - 1


def windows_before(returns: Array, stops: np.ndarray, window: int) -> Array:
    return sliding_window_view(returns, window, axis=0).mT[stops - window]


def decide_among(returns: Array, stops: np.ndarray, window: int, listed: np.ndarray, strategy: Strategy) -> Array:
    """Weights on the assets `listed` at each stop. Each run of dates with the same assets is batched."""
    weights = np.zeros(listed.shape)
    changes = 1 + np.flatnonzero((listed[1:] != listed[:-1]).any(axis=1))
    for run in np.split(np.arange(len(stops)), changes):
        assets, first = np.flatnonzero(listed[run[0]]), stops[run[0]] - window
        values = returns[first : stops[run[-1]], assets]
        for index, _ in chunks(len(run), len(assets) * max(len(assets), window), batched=True):
            rows = windows_before(values, stops[run[index]] - first, window)
            weights[np.ix_(run[index], assets)] = strategy(Sample(rows))
    return weights
