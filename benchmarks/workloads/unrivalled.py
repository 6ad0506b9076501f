"""Calls that are timed alone, since no rival does the whole of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import Contender, Row, Workload
from benchmarks.workloads.inputs import LONG_ONLY, RISK_AVERSION, gaussian, synthetic

_RESAMPLED = mc.Strategy(mc.Resampled(mc.MinVariance(LONG_ONLY), 53))
_STUDENT_T = mc.Strategy(mc.MinVariance(), mc.StudentT())


def _resampled_cost(returns: pd.DataFrame) -> Any:
    n_obs, n_assets = returns.shape
    return mc.opportunity_cost(gaussian(n_assets).ours, _RESAMPLED, n_obs, RISK_AVERSION, 101).summary()["cost"]


_CALLS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "`mc.compare`": lambda returns: mc.compare(returns).summary()["volatility"],
    "`GarchMarket.fit`": lambda returns: mc.GarchMarket.fit(returns).cov,
    "`Resampled` long only, `allocate`": lambda returns: mc.allocate(returns, _RESAMPLED),
    "`Resampled` long only, 101 repetitions": _resampled_cost,
    "`StudentT`, yearly backtest": lambda returns: mc.backtest(returns, _STUDENT_T, 131, "yearly").weights(),
}


def alone(name: str, n_periods: int, n_assets: int) -> Workload:
    return Workload(Contender(partial(_CALLS[name], synthetic(n_periods, n_assets))), {})


ROWS = [
    Row(f"{name}, {t:,} × {n}", partial(alone, name, t, n), {})
    for name in _CALLS
    for t, n in ((311, 7), (523, 37), (5_231, 37))
]
