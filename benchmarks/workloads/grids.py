"""`simulate` over a grid of strategies."""

from functools import partial

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Contender, Row, Workload
from benchmarks.reference.grids import shrunk_min_variance
from benchmarks.workloads.builders import averaged, tabled


def shrinkage_grid(n_assets: int, n_points: int, n_reps: int) -> Workload:
    market, intensities = mc.GaussianMarket.equicorrelated(n_assets), np.linspace(0.01, 1, n_points)
    strategies = mc.grid(lambda a: mc.Strategy(mc.MinVariance(), mc.LedoitWolf(a)), a=intensities)
    ours = Contender(
        lambda: mc.simulate(market, strategies, 120, {"variance": mc.metrics.true_variance}, n_reps).summary(),
        tabled,
    )
    theirs = Contender(partial(shrunk_min_variance, market.cov, intensities, 120, n_reps), averaged)
    return Workload(ours, {"NumPy batched": theirs}, n_reps)


ROWS = [
    Row(f"Grid: {points} intensities, N={n}, {n_reps:,} repetitions", partial(shrinkage_grid, n, points, n_reps))
    for n, points, n_reps in [(5, 4, 20_000), (10, 20, 20_000), (10, 200, 20_000), (48, 20, 2_000)]
]
