"""Today's trades, long only and under a turnover cap."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference.core import Array, Sample
from benchmarks.reference.estimators import ledoit_wolf
from benchmarks.reference.rules import capped_min_variance
from benchmarks.workloads.builders import with_rival
from benchmarks.workloads.inputs import LONG_ONLY, synthetic

_WINDOW, _CAP = 251, 0.2


def todays_trades(n_assets: int, after_backtest: bool) -> Workload:
    returns, holdings = synthetic(401, n_assets), np.random.default_rng(0).dirichlet(np.ones(n_assets))
    strategy = mc.Strategy(mc.MinVariance(LONG_ONLY, max_turnover=_CAP), mc.LedoitWolf())
    ours: Callable[[], Any] = partial(mc.rebalance, returns, strategy, holdings, window=_WINDOW)
    if after_backtest:
        ours = partial(mc.backtest(returns, strategy, _WINDOW, rebalance=21).next_rebalance, holdings=holdings)

    def theirs(optimise: Callable[[Array, Array, float], Array], tolerance: float) -> Contender:
        rows = returns.to_numpy()[-_WINDOW:]
        return Contender(lambda: optimise(ledoit_wolf(Sample(rows)).cov, holdings, _CAP), tolerance=tolerance)

    rivals = {"DAQP": theirs(capped_min_variance, 1e-5)}
    workload = Workload(Contender(ours, lambda result: Answer(result.weights)), rivals)
    return with_rival(workload, "cvxpy Clarabel", "cvxpy", lambda module: theirs(module.capped_min_variance, 5e-3))


ROWS = [
    *(Row(f"`rebalance`, N={n}", partial(todays_trades, n, False), {}) for n in (7, 43, 430)),
    Row("A backtest's `next_rebalance`, N=43", partial(todays_trades, 43, True), {}),
]
