"""Simulated backtests, and fitting GARCH."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference import histories as reference
from benchmarks.reference import markets as reference_markets
from benchmarks.workloads.builders import averaged, with_rival
from benchmarks.workloads.inputs import Pair, strategy
from mcalloc import engine
from mcalloc.estimators.garch import fit_garch

_COST_BPS = 10
_GARCH = {"alpha": 0.08, "beta": 0.89, "a": 0.03, "b": 0.94, "dof": 10.0}


def _gaussian(n_assets: int) -> Pair:
    mean, cov = reference_markets.equicorrelated(n_assets, 0.5, (0.04, 0.08), 4.0)
    return Pair(mc.GaussianMarket(mean, cov), reference_markets.gaussian_market(mean, cov))


def garch(n_assets: int) -> Pair:
    mean, cov = reference_markets.equicorrelated(n_assets, 0.5, (0.008, 0.02), 4.0)
    return Pair(mc.GarchMarket(mean, cov, **_GARCH), reference_markets.garch_market(mean, cov, **_GARCH))  # type: ignore[arg-type]


def histories(
    rule: str,
    n_assets: int,
    window: int,
    n_periods: int,
    n_paths: int,
    their_paths: int,
    *,
    kind: Callable[[int], Pair] = _gaussian,
) -> Workload:
    """With Ledoit-Wolf, costs and the summary. The reference does only `their_paths`."""
    market, method = kind(n_assets), strategy(rule, "Ledoit-Wolf")

    def ours() -> pd.DataFrame:
        return mc.simulate_backtest(market.ours, method.ours, window, n_periods, n_paths, cost_bps=_COST_BPS).summary()

    def answer(table: pd.DataFrame) -> Answer:
        rows = table.set_index("measure").loc[["volatility", "sharpe", "turnover"]]
        return Answer(rows["value"].to_numpy(), rows["std_error"].to_numpy())

    arguments = market.theirs, method.theirs, window, n_periods, their_paths
    theirs = partial(reference.simulate_backtest, *arguments, cost=_COST_BPS / 10_000)
    rivals = {"NumPy batched": Contender(theirs, averaged, their_paths / n_paths)}
    return Workload(Contender(ours, answer), rivals, n_paths)


def garch_fits(n_periods: int, n_series: int, their_series: int) -> Workload:
    """In percent, which `arch` needs. It does only `their_series`."""
    rows, _ = garch(n_series).theirs.draw(np.random.default_rng(0), (), n_periods)
    errors = 100 * (rows - rows.mean(axis=0))
    workload = Workload(Contender(lambda: engine.call(fit_garch, errors).log_likelihood), {}, n_series)
    share = their_series / n_series
    return with_rival(
        workload,
        "arch",
        "arch",
        lambda m: Contender(partial(m.log_likelihoods, errors[:, :their_series]), share=share, tolerance=1e-6),
    )


_SMALL = partial(histories, "minimum variance", 9, 60, 180)
ROWS = [
    Row("Simulated backtests: 400 paths of 180 periods, 9 assets, Ledoit-Wolf", partial(_SMALL, 400, 400)),
    Row("Simulated backtests: 4,000 paths of the same", partial(_SMALL, 4000, 2000), {"NumPy": (4, 15)}),
    Row("Simulated backtests: 40,000 paths of the same", partial(_SMALL, 40_000, 2000), {"NumPy": (4, 15)}),
    Row(
        "Simulated backtests: 1,000 paths of 240 months, 48 assets, long only",
        partial(histories, "long-only", 48, 120, 240, 1000, 90),
        {"NumPy": (5, 5)},
    ),
    Row(
        "Simulated backtests on GARCH: 1,000 paths of 504 days, 10 assets",
        partial(histories, "minimum variance", 10, 126, 504, 1000, 200, kind=garch),
    ),
    Row("GARCH fits: 10 series of 500 days", partial(garch_fits, 500, 10, 10), {"arch": (2, 10)}),
    Row("GARCH fits: 48 series of 1,500 days", partial(garch_fits, 1500, 48, 48), {"arch": (10, 10)}),
    Row("GARCH fits: 480 series of 1,500 days", partial(garch_fits, 1500, 480, 48), {"arch": (10, 10)}),
]
