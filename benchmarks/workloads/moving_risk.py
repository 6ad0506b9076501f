"""The DCC estimator, and tuning a half-life, on returns whose risk moves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference import estimators, rules
from benchmarks.reference import studies as reference
from benchmarks.workloads.builders import tabled, with_rival
from benchmarks.workloads.histories import garch

_WINDOW, _EVERY, _DATES = 751, 21, 25
_DCC = mc.DCC(mc.LedoitWolf())
# arch's optimiser stops short of the peak, where the likelihood is flat.
_TOLERANCE = 5e-3


def _history(n_periods: int, n_assets: int) -> pd.DataFrame:
    rows, _ = garch(n_assets).theirs.draw(np.random.default_rng(0), (), n_periods)
    return pd.DataFrame(rows, pd.bdate_range("2000", periods=n_periods))


def dcc_estimate(n_assets: int) -> Workload:
    returns = _history(_WINDOW, n_assets)
    workload = Workload(Contender(lambda: mc.estimate(returns, _DCC).cov), {})
    return with_rival(
        workload,
        "arch and SciPy",
        "arch",
        lambda m: Contender(partial(m.dcc, returns.to_numpy()), tolerance=_TOLERANCE),
    )


def dcc_backtest(n_assets: int, their_dates: int) -> Workload:
    returns = _history(_WINDOW + _EVERY * _DATES, n_assets)
    windows = [returns.to_numpy()[_EVERY * date :][:_WINDOW] for date in range(their_dates)]

    def ours() -> Any:
        result = mc.backtest(returns, mc.Strategy(mc.MinVariance(), _DCC), _WINDOW, rebalance=_EVERY)
        result.summary()
        return result

    def theirs(module: Any) -> Contender:
        def run() -> Any:
            return [rules.min_variance(rows.mean(axis=0), module.dcc(rows)) for rows in windows]

        return Contender(run, share=their_dates / _DATES, tolerance=_TOLERANCE)

    workload = Workload(Contender(ours, lambda result: Answer(result.weights())), {}, _DATES)
    return with_rival(workload, "arch and SciPy", "arch", theirs)


def tuned_halflife(n_assets: int, n_reps: int) -> Workload:
    """Against seven half-lives that are already placed around the best."""
    market, n_obs, risk_aversion, their_reps = garch(n_assets), 131, 5, 401
    start = mc.Strategy(mc.MinVariance(), mc.Exponential(63))
    grid = [
        rules.Strategy(rules.min_variance, partial(estimators.exponentially_weighted, halflife=halflife))
        for halflife in np.geomspace(6, 48, 7)
    ]
    ours = Contender(
        partial(mc.tune, market.ours, start, n_obs, risk_aversion, n_reps=n_reps),
        lambda result: tabled(result.costs.summary().tail(1), "cost"),
    )
    theirs = Contender(
        partial(reference.opportunity_cost, market.theirs, grid, [n_obs], risk_aversion, their_reps),
        lambda costs: Answer(costs.mean.min(), costs.std_error.flat[costs.mean.argmin()]),
        their_reps / n_reps,
    )
    return Workload(ours, {"NumPy batched": theirs}, n_reps)


ROWS = [
    *(Row(f"DCC, `estimate`, {_WINDOW} × {n}", partial(dcc_estimate, n)) for n in (3, 11, 110)),
    *(
        Row(f"DCC, backtest, N={n}, {_DATES} dates", partial(dcc_backtest, n, dates))
        for n, dates in ((3, 5), (11, 2), (110, 1))
    ),
    *(
        Row(f"Tuning a half-life on GARCH, N={n}, {n_reps:,} repetitions", partial(tuned_halflife, n, n_reps))
        for n, n_reps in ((3, 503), (7, 503), (7, 5_003))
    ),
]
