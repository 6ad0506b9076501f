"""Simulated backtests in NumPy, batched over paths."""

import numpy as np

from benchmarks.reference.core import Sample, chunks
from benchmarks.reference.markets import Market
from benchmarks.reference.rules import Strategy
from benchmarks.reference.studies import Average


def simulate_backtest(
    market: Market, strategy: Strategy, window: int, n_periods: int, n_paths: int, *, cost: float = 0.0, seed: int = 0
) -> Average:
    """Volatility, Sharpe ratio and turnover a period, rebalancing every period from holdings that drift."""
    rng, n = np.random.default_rng(seed), len(market.truth.mean)
    measures = np.empty((3, n_paths))
    for index, batch in chunks(n_paths, n * max(n, window), batched=True):
        rows, _ = market.draw(rng, batch, n_periods)
        net, traded = np.empty((2, n_periods - window, *batch))
        held = np.zeros((*batch, n))
        for step, row in enumerate(np.moveaxis(rows[:, window:], 1, 0)):
            weights = strategy(Sample(rows[:, step : step + window]))
            growth, traded[step] = 1 + np.vecdot(weights, row), np.abs(weights - held).sum(axis=-1)
            net[step] = (1 - cost * traded[step]) * growth - 1
            held = weights * (1 + row) / growth[:, None]
        volatility = net.std(axis=0, ddof=1)
        measures[:, index] = volatility, net.mean(axis=0) / volatility, traded[1:].mean(axis=0)
    return Average(measures.mean(axis=1), measures.std(axis=1, ddof=1) / np.sqrt(n_paths))
