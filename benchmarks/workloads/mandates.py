"""Rules with a risk target or budget, and a large benchmark-relative mandate."""

import importlib
import importlib.util
from functools import partial
from typing import Any

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload, has_library
from benchmarks.reference import rules
from benchmarks.workloads import inputs
from benchmarks.workloads.builders import rolling, with_rival
from benchmarks.workloads.inputs import LONG_ONLY, Pair

WINDOW = 120
_SKFOLIO_DATES = 40
_CVXPY_DATES = 8
_CVXPY = ("cvxpy Clarabel", "cvxpy OSQP")


def risk_rules(n_assets: int, equal_weight_volatility: float) -> dict[str, tuple[Any, Any, Any]]:
    """mcalloc's rule, the reference's, and skfolio's settings if it has one."""
    # A little over 1/N's volatility, which the long-only rule can always get under.
    volatility, budgets = 1.1 * equal_weight_volatility, np.linspace(1, 3, n_assets)
    return {
        "risk budgets": (
            mc.EqualRiskContribution(budgets),
            partial(rules.equal_risk_contribution, budgets=budgets),
            {"model": "RiskBudgeting", "risk_budget": budgets},
        ),
        "maximum diversification": (mc.MaxDiversification(), rules.max_diversification, None),
        "long-only maximum diversification": (
            mc.MaxDiversification(LONG_ONLY),
            rules.long_only_max_diversification,
            {"model": "MaximumDiversification"},
        ),
        "target risk": (mc.TargetRisk(volatility), partial(rules.target_risk, volatility=volatility), None),
        "long-only target risk": (
            mc.TargetRisk(volatility, LONG_ONLY),
            partial(rules.long_only_target_risk, volatility=volatility),
            {"model": "MeanRisk", "max_standard_deviation": volatility},
        ),
        "volatility target": (
            mc.VolatilityTarget(mc.MinVariance(), volatility / 2),
            partial(rules.volatility_target, rule=rules.min_variance, volatility=volatility / 2),
            None,
        ),
    }


def risk_rule(name: str, n_assets: int = 48) -> Workload:
    large = n_assets > 48
    returns = inputs.synthetic(WINDOW + 53, n_assets) if large else inputs.industries().iloc[:, :n_assets]
    ours, theirs, peer = risk_rules(n_assets, returns.mean(axis=1).std())[name]
    estimator = inputs.ESTIMATORS["Ledoit-Wolf"]
    strategy = Pair(mc.Strategy(ours, estimator.ours), rules.Strategy(theirs, estimator.theirs))
    workload = rolling(returns, [strategy], [WINDOW], 3 if large else None)
    if peer is None or large:
        return workload

    def skfolio(_: Any) -> Contender:
        module = importlib.import_module("benchmarks.rivals.with_skfolio_rules")
        dates = min(_SKFOLIO_DATES, workload.n_items)
        run = partial(module.backtest, returns.to_numpy()[: WINDOW + dates], WINDOW, **peer)
        # Its interior-point solver stops short of the exact answer.
        return Contender(run, lambda earned: Answer(earned[:, None]), dates / workload.n_items, 5e-3)

    return with_rival(workload, "skfolio", "skfolio", skfolio)


def mandate(n_assets: int = 452, n_periods: int | None = None) -> Workload:
    """Monthly, long only, on momentum forecasts, near a drifting index, with eleven groups and a turnover cap."""
    returns, window = inputs.stocks().iloc[:n_periods, :n_assets], 252
    growth = (1 + returns).cumprod()
    values = growth * np.exp(np.random.default_rng(0).normal(size=n_assets))
    index = values.div(values.sum(axis=1), axis=0)
    forecasts = 0.1 * returns.rolling(window, min_periods=1).mean()
    members = (np.arange(n_assets) % 11 == np.arange(11)[:, None]).astype(float)
    shares = index.to_numpy() @ members.T
    floors, ceilings = shares.min(axis=0) - 0.01, shares.max(axis=0) + 0.01
    groups = [
        mc.Group(returns.columns[row > 0], *limits) for row, *limits in zip(members, floors, ceilings, strict=True)
    ]
    settings = {"risk_aversion": 20.0, "max_turnover": 0.2}
    rule = mc.MeanVariance(bounds=LONG_ONLY, groups=groups, benchmark=mc.Dated(index), active_bounds=0.01, **settings)
    strategy = mc.Strategy(rule, mc.PlugIn(mc.Forecast(mc.Dated(forecasts)), mc.LedoitWolf()))

    def ours() -> Any:
        result = mc.backtest(returns, strategy, window, rebalance=21)
        result.summary()
        return result

    rows = range(window, len(returns), 21)
    rivals = {}
    if has_library("cvxpy"):
        loop = importlib.import_module("benchmarks.rivals.with_cvxpy").mandate
        arrays = returns.to_numpy(), rows[:_CVXPY_DATES], window, forecasts.to_numpy(), index.to_numpy()
        run = partial(loop, *arrays, (members, floors, ceilings), active_bound=0.01, **settings)
        share = len(rows[:_CVXPY_DATES]) / len(rows)
        rivals["cvxpy Clarabel"] = Contender(partial(run, solver="CLARABEL"), share=share, tolerance=5e-3)
        rivals["cvxpy OSQP"] = Contender(partial(run, solver="OSQP"), share=share, tolerance=5e-2)
    return Workload(Contender(ours, lambda result: Answer(result.weights().to_numpy())), rivals, len(rows))


_RULES = [
    "risk budgets",
    "maximum diversification",
    "long-only maximum diversification",
    "target risk",
    "long-only target risk",
    "volatility target",
]

ROWS = [
    *(Row(f"Rule: {name}, backtest, N={n}", partial(risk_rule, name, n)) for n in (48, 10, 470) for name in _RULES),
    Row("Mandate: 452 stocks, monthly, ten years", mandate, dict.fromkeys(_CVXPY, (20, 20))),
    Row("Mandate: 100 stocks, monthly, ten years", partial(mandate, 100), dict.fromkeys(_CVXPY, (5, 20))),
    Row("Mandate: 23 stocks, monthly, ten years", partial(mandate, 23), {}),
]
