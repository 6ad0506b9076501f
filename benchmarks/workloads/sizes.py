"""The shapes of work where mcalloc's lead is thinnest, at sizes beside those of the main table."""

from functools import partial

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Contender, Row, Workload
from benchmarks.reference.core import Sample, chunks
from benchmarks.workloads import inputs
from benchmarks.workloads.builders import rolling
from benchmarks.workloads.headline import STUDY_SIZES, opportunity_cost, sweep
from benchmarks.workloads.inputs import strategy, synthetic
from benchmarks.workloads.methods import backtest_by_size, stack


def stocks(estimator: str, window: int) -> Workload:
    returns = inputs.stocks().iloc[: window + 400, :430]
    return rolling(returns, [strategy("minimum variance", estimator)], [window], 60 if window > 200 else 20)


def estimates(count: int, n_periods: int, n_assets: int) -> Workload:
    values = np.random.default_rng(0).normal(0.005, 0.04, (count, n_periods, n_assets))
    ours, theirs = inputs.ESTIMATORS["Ledoit-Wolf"]

    def batched() -> np.ndarray:
        covariances = np.empty((count, n_assets, n_assets))
        for index, _ in chunks(count, n_periods * n_assets, batched=True):
            covariances[index] = theirs(Sample(values[index])).cov
        return covariances

    return Workload(Contender(lambda: mc.estimate(values, ours).cov), {"NumPy batched": Contender(batched)}, count)


def exponential(n_assets: int) -> Workload:
    return rolling(synthetic(2_128, n_assets), [strategy("minimum variance", "exponential")], [127])


def expanding(n_dates: int, n_assets: int, start: int = 250) -> Workload:
    """Against cumulative sums, which take linear time too."""
    returns, pair = synthetic(n_dates + start, n_assets), strategy("minimum variance", "sample")
    values = np.ascontiguousarray(returns)

    def cumulative() -> np.ndarray:
        counts = np.arange(1.0, len(values))[:, None]
        means, weights = values[:-1].cumsum(axis=0) / counts, np.empty((n_dates, n_assets))
        total = values[: start - 1].T @ values[: start - 1]
        for first in range(start - 1, len(counts), 256):
            rows, mean, count = (x[first : first + 256] for x in (values[:-1], means, counts))
            sums = total + np.cumsum(rows[:, :, None] * rows[:, None], axis=0)
            total, cov = sums[-1], sums / count[..., None] - mean[:, :, None] * mean[:, None]
            weights[first + 1 - start :][:256] = pair.theirs.rule(mean, cov)
        return np.vecdot(weights, values[start:])

    ours = Contender(lambda: mc.backtest(returns, pair.ours, "expanding", min_history=start).returns())
    return Workload(ours, {"NumPy batched": Contender(cumulative, tolerance=1e-7)}, n_dates)


ROWS = [
    Row("Sweep of 8 windows × 3 estimators, 46 industries", partial(sweep, 46), {"NumPy": (4, 8)}),
    Row(
        "Opportunity cost, N=46, 2 sizes, 10,000 repetitions",
        partial(opportunity_cost, 46, [120, 240], 10_000),
        {"NumPy": (10, 10), "Numba": (1, 2)},
    ),
    Row(
        "Opportunity cost, N=9, 6 sizes, 100,000 repetitions",
        partial(opportunity_cost, 9, STUDY_SIZES, 100_000),
        {"Numba": (2, 3)},
    ),
    Row("Ledoit-Wolf backtest, 430 stocks, 400 dates", partial(stocks, "Ledoit-Wolf", 252), {"NumPy": (12, 20)}),
    *(
        Row(f"Backtest of the {name}, 430 stocks, window 200", partial(stocks, name, 200), {"NumPy": (3, 8)})
        for name in ("quadratic inverse", "factor model")
    ),
    Row("`estimate` on a stack of 4,000 × 75 × 19", partial(estimates, 4_000, 75, 19), {"NumPy": (2, 4)}),
    Row("Own `jit(vmap(strategy))`, 1,000 × 130 × 39", partial(stack, 1_000, 130, 39, True), {"NumPy": (1, 2)}),
    *(
        Row(f"Ledoit-Wolf backtest, N={n}, 2,001 dates", partial(backtest_by_size, 2_128, n, 127), {"NumPy": (2.5, 5)})
        for n in (4, 12, 23)
    ),
    *(
        Row(f"Exponentially weighted backtest, N={n}, 2,001 dates", partial(exponential, n), {"NumPy": (2.5, 5)})
        for n in (12, 46)
    ),
    *(Row(f"Expanding window, N={n}, 20,000 dates", partial(expanding, 20_000, n), {}) for n in (20, 30)),
]
