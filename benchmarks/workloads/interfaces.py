"""The rules that other tables backtest, in one call and in simulations. All use the sample's moments."""

from collections.abc import Callable
from functools import partial

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Contender, Row, Workload
from benchmarks.reference import allocation
from benchmarks.reference import studies as reference
from benchmarks.reference.core import Array, Moments, Sample, quadratic, solve
from benchmarks.reference.rules import certainty_equivalent
from benchmarks.rivals import with_numpy
from benchmarks.workloads.builders import averaged, tabled
from benchmarks.workloads.inputs import LONG_ONLY, RISK_AVERSION, Pair, gaussian, synthetic
from benchmarks.workloads.mandates import risk_rules

_CVAR = "minimum CVaR"


def _hierarchical(mean: Array, cov: Array) -> Array:
    return np.vectorize(allocation.hierarchical_risk_parity, signature="(n),(n,n)->(n)")(mean, cov)


def _rule(name: str, cov: Array, n_obs: int) -> Pair:
    """The reference's CVaR rule reads rows, and its others a mean and a covariance."""
    rules = {
        _CVAR: (mc.MinCVaR(0.95, LONG_ONLY), allocation.min_cvar),
        "hierarchical risk parity": (mc.HierarchicalRiskParity(), _hierarchical),
        "Kan-Zhou": (mc.KanZhou(100), partial(allocation.kan_zhou, n_obs=n_obs, risk_aversion=100)),
        **risk_rules(len(cov), float(cov.mean()) ** 0.5),
    }
    return Pair(mc.Strategy(rules[name][0]), rules[name][1])


def one_call(name: str, n_obs: int, n_assets: int) -> Workload:
    returns = synthetic(n_obs, n_assets)
    rule, rows = _rule(name, returns.cov().to_numpy(), n_obs), returns.to_numpy()

    def theirs() -> Array:
        sample = Sample(rows)
        return rule.theirs(rows) if name == _CVAR else rule.theirs(sample.mean, sample.cov)

    ours = Contender(partial(mc.allocate, returns, rule.ours))
    return Workload(ours, {"NumPy loop": Contender(theirs, tolerance=1e-5)})


def true_variance(name: str, n_obs: int, n_assets: int, n_reps: int, their_reps: int) -> Workload:
    market = gaussian(n_assets)
    rule, truth = _rule(name, market.theirs.truth.cov, n_obs), market.theirs.truth

    def on_rows(sample: Sample, truth: Moments) -> Array:
        return quadratic(truth.cov, rule.theirs(sample.rows))

    theirs: Callable[[], reference.Average]
    if name == _CVAR:
        rival, theirs = (
            "HiGHS loop",
            partial(reference.simulate, market.theirs, on_rows, (), [n_obs], their_reps, 0, False),
        )
    else:
        metric = partial(quadratic, truth.cov)
        rival, theirs = "NumPy + Bartlett", partial(with_numpy.simulate, truth, rule.theirs, metric, n_obs, their_reps)
    metrics = {"variance": mc.metrics.true_variance}
    ours = Contender(lambda: mc.simulate(market.ours, rule.ours, n_obs, metrics, n_reps).summary(), tabled)
    return Workload(ours, {rival: Contender(theirs, averaged, their_reps / n_reps)}, n_reps)


def cost_with_cash(n_obs: int, n_assets: int, n_reps: int) -> Workload:
    market, gamma = gaussian(n_assets), RISK_AVERSION
    truth, rules = market.theirs.truth, [mc.MeanVariance(gamma, budget=None), mc.KanZhou(gamma), mc.TuZhou(gamma)]
    strategies, best = dict(enumerate(map(mc.Strategy, rules))), truth.mean @ solve(truth.cov, truth.mean) / (2 * gamma)

    def weights(mean: Array, cov: Array) -> Array:
        adjusted = [formula(mean, cov, n_obs, gamma) for formula in (allocation.kan_zhou, allocation.tu_zhou)]
        return np.array([solve(cov, mean) / gamma, *adjusted])

    ours = Contender(
        lambda: mc.opportunity_cost(market.ours, strategies, n_obs, gamma, n_reps, cash=True).summary(),
        partial(tabled, column="cost"),
    )
    theirs = partial(with_numpy.simulate, truth, weights, lambda w: best - certainty_equivalent(w, truth, gamma))
    return Workload(ours, {"NumPy + Bartlett": Contender(partial(theirs, n_obs, n_reps), averaged)}, n_reps)


_ALLOCATED = _CVAR, "hierarchical risk parity", "Kan-Zhou", "risk budgets", "long-only target risk"
# The repetitions that each rule's rival does.
_SIMULATED = {
    _CVAR: 101,
    "hierarchical risk parity": 503,
    "risk budgets": 5_003,
    "long-only maximum diversification": 5_003,
    "long-only target risk": 1_009,
    "volatility target": 5_003,
}

ROWS = [
    *(Row(f"Rule: {name}, `allocate`, 137 × 37", partial(one_call, name, 137, 37), {}) for name in _ALLOCATED),
    *(
        Row(f"Rule: {name}, simulation, 97 × 13", partial(true_variance, name, 97, 13, 5_003, their_reps))
        for name, their_reps in _SIMULATED.items()
    ),
    *(
        Row(f"Opportunity cost with cash, 3 rules, {t} × {n}", partial(cost_with_cash, t, n, n_reps))
        for t, n, n_reps in ((61, 7, 2_003), (97, 13, 20_011), (397, 130, 307))
    ),
]
