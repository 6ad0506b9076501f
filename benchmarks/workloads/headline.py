"""The main workloads, and their targets."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Contender, Row, Workload
from benchmarks.reference import markets as reference_markets
from benchmarks.reference import studies as reference
from benchmarks.rivals import with_numpy
from benchmarks.workloads import inputs
from benchmarks.workloads.builders import (
    averaged,
    chains,
    costs,
    default_posterior,
    default_prior,
    draws_answer,
    niw_draws,
    rolling,
    simulation,
    with_rival,
)
from benchmarks.workloads.inputs import ESTIMATORS, RISK_AVERSION, strategy

STUDY_SIZES = [16, 24, 40, 80, 160, 320]
SWEEP_WINDOWS = [60, 72, 84, 96, 108, 120, 180, 240]


def opportunity_cost(n_assets: int, sizes: list[int], n_reps: int) -> Workload:
    market = inputs.gaussian(n_assets)
    arguments = market.theirs.truth, inputs.prior_for(market).theirs, sizes, RISK_AVERSION
    workload = costs(market, inputs.sample_and_bayes(market), sizes, n_reps)
    bartlett = Contender(partial(with_numpy.opportunity_cost, *arguments, n_reps // 10), averaged, 0.1)
    workload = dataclasses.replace(workload, rivals={**workload.rivals, "NumPy + Bartlett": bartlett})
    return with_rival(
        workload, "Numba", "numba", lambda m: Contender(partial(m.opportunity_cost, *arguments, n_reps), averaged)
    )


def covariance_loss() -> Workload:
    market, sizes, n_reps = mc.GaussianMarket.equicorrelated(10, 0.6, (0.1, 0.4), 0.5), [20, 40, 80], 20_000
    methods = [ESTIMATORS[name] for name in ("sample", "Ledoit-Wolf", "Schäfer-Strimmer")]
    theirs = reference_markets.gaussian_market(market.mean, market.cov)
    return simulation(
        lambda: mc.estimation_loss(market, dict(enumerate(m.ours for m in methods)), sizes, n_reps).summary(),
        "value",
        partial(reference.covariance_loss, theirs, [m.theirs for m in methods], sizes),
        n_reps,
        10 * sum(sizes),
    )


def sweep(n_assets: int = 48) -> Workload:
    names = ("sample", "Schäfer-Strimmer", "simple constant correlation")
    return rolling(
        inputs.industries().iloc[:, :n_assets], [strategy("minimum variance", name) for name in names], SWEEP_WINDOWS
    )


def ledoit_wolf(large: bool, long_only: bool) -> Workload:
    returns, window = (inputs.stocks(), 252) if large else (inputs.industries(), 120)
    rule, values, total = "long-only" if long_only else "minimum variance", returns.to_numpy(), len(returns) - window
    few = (10 if long_only else 60) if large else None
    workload = rolling(returns, [strategy(rule, "Ledoit-Wolf")], [window], few)

    def peer(dates: int, tolerance: float, **options: Any) -> Any:
        def make(module: Any) -> Contender:
            def run() -> Any:
                return np.asarray(module.backtest(values, window, max_dates=dates, **options))[:, None]

            return Contender(run, share=dates / total, tolerance=tolerance)

        return make

    if not long_only:
        workload = with_rival(workload, "scikit-learn", "sklearn", peer(few or total, 1e-8))
    # skfolio's interior-point solver stops short of the exact answer.
    return with_rival(workload, "skfolio", "skfolio", peer(3 if large else 40, 5e-3, long_only=long_only))


def posterior_draws() -> Workload:
    returns, count = inputs.industries().iloc[:, :10], 200_000

    def scipy(module: Any) -> Contender:
        return Contender(partial(module.sample_niw, default_posterior(returns), count), draws_answer)

    return with_rival(niw_draws(returns, count), "SciPy", "scipy", scipy)


def effective_draws() -> Workload:
    """Seconds for 20,000 effective draws of the worst-mixing parameter."""
    returns, count = inputs.industries().iloc[:, :10], 20_000

    def worst(draws: Any) -> float:
        from benchmarks.rivals.with_numpyro import least_effective_draws

        return least_effective_draws((draws.mean, draws.cov))  # type: ignore[arg-type]

    def nuts(module: Any) -> Contender:
        run = partial(module.nuts, returns.to_numpy(), default_prior(returns), 1000, 300, 2)
        return Contender(run, partial(draws_answer, inefficiency=4), yield_of=worst)

    workload = with_rival(Workload(chains(returns, count // 4, 4).mcalloc, {}, count), "NumPyro", "numpyro", nuts)
    return dataclasses.replace(
        workload, mcalloc=dataclasses.replace(workload.mcalloc, yield_of=worst if workload.rivals else None)
    )


def long_only_cost(n_assets: int, n_obs: int, n_reps: int) -> Workload:
    return costs(inputs.gaussian(n_assets), [strategy("long-only mean-variance", "Ledoit-Wolf")], [n_obs], n_reps)


ROWS = [
    Row(
        "Opportunity cost, N=8, 6 sizes, 200,000 repetitions",
        partial(opportunity_cost, 8, STUDY_SIZES, 200_000),
        {"NumPy": (20, 20), "Numba": (1, 2)},
    ),
    Row(
        "Opportunity cost, N=48, 2 sizes, 10,000 repetitions",
        partial(opportunity_cost, 48, [120, 240], 10_000),
        {"NumPy": (6, 12)},
    ),
    Row("Covariance loss, N=10, 3 estimators, 3 sizes", covariance_loss, {"NumPy": (2, 5)}),
    Row("Sweep of 8 windows × 3 estimators, 48 industries", sweep, {"NumPy": (4, 8)}),
    Row(
        "Ledoit-Wolf backtest, 48 industries",
        partial(ledoit_wolf, False, False),
        {"NumPy": (2, 4), "skfolio": (300, 300)},
    ),
    Row("Ledoit-Wolf backtest, 452 stocks, daily", partial(ledoit_wolf, True, False), {"NumPy": (15, 40)}),
    Row("200,000 NIW draws, N=10", posterior_draws, {"NumPy": (2, 4)}),
    Row(
        "Gibbs, N=2, one chain of 50,000",
        lambda: chains(inputs.industries().iloc[:52, :2], 50_000, 1),
        {"NumPy": (50, 200)},
    ),
    Row(
        "Gibbs, N=10, 64 chains of 2,000",
        lambda: chains(inputs.industries().iloc[:, :10], 2_000, 64),
        {"NumPy": (2, 4)},
    ),
    Row("20,000 effective posterior draws, N=10", effective_draws, {"NumPyro": (2, 2)}),
    Row(
        "Long-only backtest, 48 industries", partial(ledoit_wolf, False, True), {"NumPy": (5, 5), "skfolio": (300, 300)}
    ),
    Row("Long-only backtest, 452 stocks, daily", partial(ledoit_wolf, True, True), {"NumPy": (20, 20)}),
    Row("Long-only opportunity cost, N=8", partial(long_only_cost, 8, 40, 20_000), {"NumPy": (3, 3)}),
    Row("Long-only opportunity cost, N=48", partial(long_only_cost, 48, 120, 4_000), {"NumPy": (3, 3)}),
]
