"""Backtests with dated inputs, gaps in the prices, or a strategy from outside. All trade every fifth day."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference.accounts import decide_among, net_returns, windows_before
from benchmarks.reference.core import Array, Sample, chunks
from benchmarks.reference.estimators import ledoit_wolf
from benchmarks.reference.rules import two_funds
from benchmarks.workloads.inputs import strategy, synthetic

_EVERY, _COST_BPS, _RISK_AVERSION = 5, 10, 200
_SHRUNK = strategy("minimum variance", "Ledoit-Wolf")


class Case(NamedTuple):
    returns: pd.DataFrame
    strategy: Any
    decide: Callable[[np.ndarray], Array]  # the rival's weights, from the rows before each of these
    options: dict[str, Any]


def _inverse_variances(window: pd.DataFrame) -> pd.Series:
    precisions = 1 / window.var()
    return precisions / precisions.sum()


def target_weights(returns: pd.DataFrame, window: int) -> Case:
    growth = (1 + returns).cumprod()
    frame = growth.div(growth.sum(axis=1), axis=0)
    return Case(returns, frame, lambda stops: frame.to_numpy()[stops - 1], {"cost_bps": _COST_BPS})


def external(returns: pd.DataFrame, window: int) -> Case:
    """Both sides call the same function, so this times what is around it."""

    def decide(stops: np.ndarray) -> Array:
        return np.array([_inverse_variances(returns.iloc[stop - window : stop]).to_numpy() for stop in stops])

    return Case(returns, mc.External(_inverse_variances), decide, {"cost_bps": _COST_BPS})


def neutral_forecasts(returns: pd.DataFrame, window: int) -> Case:
    forecasts, n = 0.1 * returns.rolling(window, min_periods=1).mean(), returns.shape[1]
    values, means = np.ascontiguousarray(returns), forecasts.to_numpy()

    def decide(stops: np.ndarray) -> Array:
        weights = np.empty((len(stops), n))
        for index, _ in chunks(len(stops), n * max(n, window), batched=True):
            cov = ledoit_wolf(Sample(windows_before(values, stops[index], window))).cov
            weights[index] = two_funds(means[stops[index] - 1], cov)[1] / _RISK_AVERSION
        return weights

    estimator = mc.PlugIn(mc.Forecast(mc.Dated(forecasts)), mc.LedoitWolf())
    return Case(returns, mc.Strategy(mc.MeanVariance(_RISK_AVERSION, budget=0), estimator), decide, {})


def index_members(returns: pd.DataFrame, window: int) -> Case:
    """A fifth of the assets are out of the index, and which they are changes each quarter."""
    (t, n), values = returns.shape, returns.to_numpy()
    members = (np.arange(t)[:, None] // 63 + np.arange(n)) % 5 > 0
    universe = pd.DataFrame(members, returns.index, returns.columns)
    options = {"universe": universe, "benchmark": returns.mean(axis=1), "lag": 2, "cost_bps": np.linspace(5, 30, n)}

    def decide(stops: np.ndarray) -> Array:
        return decide_among(values, stops, window, members[stops - 1], _SHRUNK.theirs)

    return Case(returns, _SHRUNK.ours, decide, options)


def ragged(returns: pd.DataFrame, window: int) -> Case:
    """A quarter of the assets list late, a quarter delist, and a quarter have holidays, though never before a trade."""
    (t, n), rng = returns.shape, np.random.default_rng(0)
    rows, kinds, turns = np.arange(t)[:, None], np.arange(n) % 4, rng.integers(window, t, n)
    holidays = (rows - window) % (7 * _EVERY) == 2
    blank = np.select([kinds == 1, kinds == 2, kinds == 3], [rows < turns, rows > turns, holidays], False)
    blank[0, kinds == 3] = False
    returns = returns.mask(blank)

    def decide(stops: np.ndarray) -> Array:
        values = returns.to_numpy()[: stops[-1]]
        priced = ~np.isnan(values)
        listed = priced[stops - 1] & priced.any(axis=0) & (priced.argmax(axis=0) <= stops[:, None] - window)
        return decide_among(np.where(priced, values, 0), stops, window, listed, _SHRUNK.theirs)

    return Case(returns, _SHRUNK.ours, decide, {})


def backtest(make: Callable[[pd.DataFrame, int], Case], n_periods: int, n_assets: int, window: int) -> Workload:
    """With the summary. A rival that factorises large covariances does only the first dates."""
    case = make(synthetic(n_periods, n_assets), window)
    end = window + 23 * _EVERY if n_assets > 100 and isinstance(case.strategy, mc.Strategy) else n_periods
    lag, costs = case.options.get("lag", 0), case.options.get("cost_bps", 0) / 10_000

    def ours() -> Any:
        result = mc.backtest(case.returns, {"ours": case.strategy}, window, rebalance=_EVERY, **case.options)
        result.summary()
        return result

    def theirs() -> Array:
        stops, values = np.arange(window, end - lag, _EVERY), case.returns.to_numpy()[:end]
        return net_returns(np.where(np.isnan(values), 0, values), stops + lag, case.decide(stops), costs)

    rival = Contender(theirs, share=(end - window) / (n_periods - window), tolerance=1e-7)
    return Workload(Contender(ours, lambda r: Answer(r.returns())), {"NumPy batched": rival}, n_periods - window)


_CASES = {
    "A frame of target weights": target_weights,
    "`External`": external,
    "Dated forecasts, dollar neutral": neutral_forecasts,
    "Universe, benchmark, lag and costs by asset": index_members,
    "Holidays, listings and delistings": ragged,
}

ROWS = [
    Row(f"{title}, {t:,} days × {n}", partial(backtest, make, t, n, window), {})
    for title, make in _CASES.items()
    for t, n, window in ((311, 7, 63), (1_511, 53, 127), (1_511, 530, 127))
]
