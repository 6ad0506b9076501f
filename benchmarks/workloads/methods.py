"""Every estimator, rule, market and study, through each interface, at sizes that nothing was tuned to."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import NUMPY_FORMS, Answer, Contender, Row, Workload
from benchmarks.reference import bayes as reference_bayes
from benchmarks.reference import markets as reference_markets
from benchmarks.reference import questions as reference_questions
from benchmarks.reference import studies as reference
from benchmarks.reference.core import Sample
from benchmarks.workloads import inputs
from benchmarks.workloads.builders import (
    chains,
    costs,
    default_posterior,
    draws_answer,
    niw_draws,
    rolling,
    simulation,
    with_rival,
)
from benchmarks.workloads.inputs import ESTIMATORS, RISK_AVERSION, RULES, Pair, strategy, synthetic


def estimator_backtest(name: str) -> Workload:
    returns = inputs.industries().set_axis(range(48), axis=1)
    method = inputs.black_litterman(48) if name == "Black-Litterman" else ESTIMATORS[name]
    return rolling(returns, [strategy("cautious mean-variance", method)], [90, 120, 150])


def estimator_simulation(name: str) -> Workload:
    method = inputs.black_litterman(11) if name == "Black-Litterman" else ESTIMATORS[name]
    return costs(inputs.gaussian(11), [strategy("mean-variance", method)], [75], 20_001)


def rule_backtest(name: str) -> Workload:
    return rolling(inputs.industries(), [strategy(name, "Ledoit-Wolf")], [90, 120, 150])


def market_simulation(kind: str) -> Workload:
    history, plain = 100 * inputs.industries().iloc[:, :9], inputs.gaussian(9).ours
    market = {
        "Student-t": lambda: Pair(
            mc.StudentTMarket(plain.mean, plain.cov, 6), reference_markets.student_t_market(plain.mean, plain.cov, 6)
        ),
        "bootstrap": lambda: Pair(
            mc.BootstrapMarket(history, 6), reference_markets.bootstrap_market(history.to_numpy(), 6)
        ),
        "posterior": lambda: Pair(
            mc.PosteriorMarket.fit(history), reference_markets.posterior_market(default_posterior(history))
        ),
    }[kind]()
    return costs(
        market, [strategy("mean-variance", "sample"), strategy("mean-variance", "Ledoit-Wolf")], [60, 120], 20_000
    )


def cost_by_size(n_assets: int, n_reps: int) -> Workload:
    market = inputs.gaussian(n_assets)
    return costs(market, inputs.sample_and_bayes(market), [3 * n_assets + 31], n_reps)


def backtest_by_size(n_periods: int, n_assets: int, window: int, dates: int | None = None) -> Workload:
    return rolling(synthetic(n_periods, n_assets), [strategy("minimum variance", "Ledoit-Wolf")], [window], dates)


def frontier() -> Workload:
    market, targets = inputs.gaussian(8), np.linspace(0.6, 5, 25)

    def ours() -> pd.DataFrame:
        table = mc.frontier_study(market.ours, mc.PlugIn(), 24, targets).summary()
        return table.rename(columns={"delivered_volatility_std_error": "std_error"})

    def theirs(**options: Any) -> Any:
        return reference.frontier(
            market.theirs, ESTIMATORS["sample"].theirs, 24, targets, **options
        ).delivered_volatility

    return simulation(ours, "delivered_volatility", theirs, 20_000, 24 * 8)


def breakdown() -> Workload:
    market = inputs.gaussian(8)
    pairs = inputs.sample_and_bayes(market)

    def ours() -> pd.DataFrame:
        table = mc.cost_breakdown(market.ours, dict(enumerate(p.ours for p in pairs)), 40, RISK_AVERSION).summary()
        order = [(number, part) for number in range(len(pairs)) for part in reference_questions.COST_PARTS]
        return table.set_index(["strategy", "source"]).loc[order]

    theirs = partial(reference_questions.cost_split, market.theirs, [p.theirs for p in pairs], [40], RISK_AVERSION)
    return simulation(ours, "cost", theirs, 20_000, 40 * 8)


def break_even() -> Workload:
    market, sample, equal = inputs.gaussian(8), strategy("mean-variance", "sample"), strategy("1/N", "sample")
    ours = partial(mc.break_even, market.ours, {"sample": sample.ours, "1/N": equal.ours}, "1/N", RISK_AVERSION)
    theirs = partial(reference_questions.break_even, market.theirs, sample.theirs, equal.theirs, RISK_AVERSION, 1000)
    return Workload(
        Contender(ours, lambda r: Answer(r.summary()["n_obs"], 10)), {"NumPy batched": Contender(theirs, share=1 / 20)}
    )


def tuning() -> Workload:
    """Against a 7 × 7 grid that is already placed around the optimum."""
    market = inputs.gaussian(8)
    grids = np.geomspace(20, 1280, 7).tolist(), np.geomspace(10, 1e6, 7).tolist()
    ours = partial(mc.tune, market.ours, inputs.sample_and_bayes(market)[1].ours, 24, RISK_AVERSION)
    prior = inputs.prior_for(market).theirs
    theirs = partial(reference_questions.tune_prior, market.theirs, prior, grids[0], grids[1], 24, RISK_AVERSION, 2000)
    rival = Contender(theirs, lambda result: Answer(result[1].min(), 2e-4), share=0.1)
    return Workload(Contender(ours, lambda r: Answer(r.costs.summary()["cost"][1])), {"NumPy batched": rival})


def weight_intervals(rule: str) -> Workload:
    returns, count = 100 * inputs.industries().iloc[:, :12], 20_000

    def answer(weights: np.ndarray) -> Answer:
        return Answer(weights.mean(axis=0), weights.std(axis=0) / len(weights) ** 0.5 + 1e-4)

    theirs = partial(reference_bayes.posterior_weights, default_posterior(returns), RULES[rule].theirs, count)
    ours = Contender(lambda: mc.sample_posterior(returns, n_draws=count).weights(RULES[rule].ours).draws, answer)
    return Workload(ours, {"NumPy batched": Contender(theirs, answer)}, count)


def student_t(size: tuple[int, int] | None = None) -> Workload:
    returns = 100 * (synthetic(*size) if size else inputs.industries().iloc[:, :10])
    t, n = returns.shape
    returns.iloc[: 10 * t // 33, 4 * n // 5 :] = returns.iloc[: 20 * t // 33, n // 2] = np.nan
    prior, answer = inputs.prior_for(inputs.gaussian(n)), partial(draws_answer, inefficiency=5)
    theirs = partial(reference_bayes.student_t_gibbs, returns.to_numpy(), prior.theirs, 6, 400, 100, 4)
    rivals = {
        name: Contender(partial(theirs, batched=form), lambda d: answer((d[0], 1.5 * d[1])))
        for name, form in NUMPY_FORMS.items()
    }
    return Workload(Contender(partial(mc.student_t_gibbs, returns, prior.ours, 400, 100, 4, dof=6), answer), rivals)


def one_call(n_periods: int, n_assets: int, weights: bool) -> Workload:
    returns, pair = synthetic(n_periods, n_assets), strategy("minimum variance", "Ledoit-Wolf")
    values = returns.to_numpy()
    if weights:
        return Workload(
            Contender(lambda: mc.allocate(returns, pair.ours)),
            {"NumPy loop": Contender(lambda: pair.theirs(Sample(values)))},
        )
    theirs = Contender(lambda: pair.theirs.estimator(Sample(values)).cov)
    workload = Workload(Contender(lambda: mc.estimate(returns, pair.ours.estimator).cov), {"NumPy loop": theirs})

    def scikit_learn(module: Any) -> Contender:
        return Contender(lambda: module.LedoitWolf(store_precision=False).fit(returns).covariance_)

    return with_rival(workload, "scikit-learn", "sklearn", scikit_learn)


def stack(count: int, n_periods: int, n_assets: int, own_vmap: bool) -> Workload:
    values = np.random.default_rng(0).normal(0.005, 0.04, (count, n_periods, n_assets))
    pair = strategy("minimum variance", "Ledoit-Wolf")
    batched = jax.jit(jax.vmap(pair.ours))
    with jax.enable_x64(True):
        on_device = jax.device_put(values)

    def in_jax() -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(batched(on_device).weights)

    def theirs() -> np.ndarray:
        return np.concatenate([pair.theirs(Sample(part)) for part in np.array_split(values, 1 + values.size // 2**16)])

    ours = Contender(in_jax if own_vmap else lambda: mc.allocate(values, pair.ours))
    return Workload(ours, {"NumPy batched": Contender(theirs)}, count)


def reading() -> Workload:
    folder = tempfile.TemporaryDirectory()
    synthetic(5_000, 1_050).rename(columns="S{}".format).round(6).to_csv(
        Path(folder.name, "returns.csv"), index_label="date"
    )
    theirs = Contender(lambda: pd.read_csv(Path(folder.name, "returns.csv"), index_col=0, parse_dates=True))
    return Workload(Contender(lambda: mc.read_returns(Path(folder.name, "returns.csv"))), {"pandas": theirs})


_METHODS = [*(name for name in ESTIMATORS if name != "simple constant correlation"), "Black-Litterman"]
_SIZES = {3: 200_001, 17: 30_001, 24: 10_001, 25: 10_001, 30: 10_001, 100: 1_001, 250: 201}

ROWS = [
    *(Row(f"Estimator: {name}, backtest, N=48", partial(estimator_backtest, name)) for name in _METHODS),
    *(Row(f"Estimator: {name}, simulation, N=11", partial(estimator_simulation, name)) for name in _METHODS),
    *(
        Row(f"Rule: {name}, backtest, N=48", partial(rule_backtest, name))
        for name in ("1/N", "target return", "maximum Sharpe", "inverse volatility", "equal risk")
    ),
    *(
        Row(f"Market: {kind}, N=9", partial(market_simulation, kind))
        for kind in ("Student-t", "bootstrap", "posterior")
    ),
    Row("Study: frontier, N=8, 25 targets", frontier),
    Row("Study: cost breakdown, N=8", breakdown),
    Row("Study: break-even, N=8", break_even),
    Row("Study: tuning a prior, N=8", tuning),
    Row("Study: weight intervals, N=12", partial(weight_intervals, "mean-variance")),
    Row("Study: long-only weight intervals, N=12", partial(weight_intervals, "long-only")),
    Row("Study: Student-t Gibbs with gaps, 660 × 10", student_t),
    *(
        Row(f"Study: Student-t Gibbs with gaps, {t:,} × {n}", partial(student_t, (t, n)))
        for t, n in ((97, 3), (5_903, 11))
    ),
    *(Row(f"Size: opportunity cost, N={n}", partial(cost_by_size, n, n_reps)) for n, n_reps in _SIZES.items()),
    *(
        Row(
            f"Size: backtest, N={n}, 2,001 dates",
            partial(backtest_by_size, 2_001 + 127, n, 127, 200 if n > 50 else None),
        )
        for n in _SIZES
    ),
    Row("Size: backtest, N=1,000, 301 dates", partial(backtest_by_size, 553, 1_000, 252, 8)),
    Row("Size: backtest, N=61, 5,000 dates", partial(backtest_by_size, 5_500, 61, 500, 1000)),
    Row("Size: 5,001 NIW draws, N=37", lambda: niw_draws(synthetic(300, 37), 5_001)),
    Row("Size: Gibbs, N=37, 3 chains of 1,001", lambda: chains(synthetic(300, 37), 1_001, 3)),
    Row("One call: estimate, 60 × 5", partial(one_call, 60, 5, False), {}),
    Row("One call: allocate, 60 × 5", partial(one_call, 60, 5, True), {}),
    Row("One call: estimate, 250 × 1,000", partial(one_call, 250, 1_000, False)),
    Row("One call: allocate, 250 × 1,000", partial(one_call, 250, 1_000, True)),
    *(
        Row(f"Stack: {how}, {count:,} × {t} × {n}", partial(stack, count, t, n, how == "own jit(vmap)"))
        for how in ("allocate", "own jit(vmap)")
        for count, t, n in ((20_001, 60, 5), (1_001, 130, 41))
    ),
    Row("Reading a 50 MB CSV", reading, {}),
]
