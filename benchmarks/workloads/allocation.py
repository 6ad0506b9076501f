"""Minimum CVaR, hierarchical risk parity, the rules that allow for estimation error, and spectral estimators."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference import allocation as reference
from benchmarks.reference import rules as reference_rules
from benchmarks.reference.core import Array, Sample
from benchmarks.workloads import inputs
from benchmarks.workloads.builders import rolling
from benchmarks.workloads.inputs import LONG_ONLY, Pair, strategy, synthetic

Panel = Callable[[], pd.DataFrame]
# A function from a window to weights, how many dates it is timed on, and how closely it must agree.
Rival = tuple[Callable[[Array], Array], int, float]


def date_by_date(returns: pd.DataFrame, ours: mc.Strategy, window: int, rivals: dict[str, Rival]) -> Workload:
    """A backtest with its summary, against loops that only find the weights, and only for the first dates."""
    values, total = returns.to_numpy(), len(returns) - window

    def backtest() -> Any:
        result = mc.backtest(returns, {"ours": ours}, window)
        result.summary()
        return result

    def contender(weights_of: Callable[[Array], Array], dates: int, tolerance: float) -> Contender:
        starts = range(min(dates, total))
        return Contender(
            lambda: [weights_of(values[start : start + window]) for start in starts],
            share=len(starts) / total,
            tolerance=tolerance,
        )

    contenders = {name: contender(*rival) for name, rival in rivals.items()}
    return Workload(Contender(backtest, lambda result: Answer(result.weights("ours", window))), contenders, total)


def _peer(library: str, module: str, function: str, dates: int, tolerance: float, **options: Any) -> dict[str, Rival]:
    if importlib.util.find_spec(library) is None:
        return {}
    weights_of = getattr(importlib.import_module(f"benchmarks.rivals.{module}"), function)
    return {library: (partial(weights_of, **options), dates, tolerance)}


def min_cvar(panel: Panel, window: int, dates: int) -> Workload:
    rivals: dict[str, Rival] = {"HiGHS loop": (reference.min_cvar, dates, 1e-5)}
    rivals |= _peer("skfolio", "skfolio_rules", "min_cvar", max(dates // 5, 1), 1e-3)
    rivals |= _peer("qpax", "with_qpax", "min_cvar", max(dates // 5, 1), 5e-3) if window <= 120 else {}
    return date_by_date(panel(), mc.Strategy(mc.MinCVaR(0.95, LONG_ONLY)), window, rivals)


def hierarchical(panel: Panel, window: int, dates: int, linkage: str) -> Workload:
    def scipy(rows: Array) -> Array:
        sample = Sample(rows)
        return reference.hierarchical_risk_parity(sample.mean, sample.cov, linkage)

    peer = _peer("skfolio", "skfolio_rules", "hierarchical_risk_parity", min(dates, 10), 1e-8, linkage=linkage)
    ours = mc.Strategy(mc.HierarchicalRiskParity(linkage))
    return date_by_date(panel(), ours, window, {"SciPy loop": (scipy, dates, 1e-8)} | peer)


def allowing_for_error(panel: Panel, window: int, dates: int, name: str) -> Workload:
    rule, formula = {"Kan-Zhou": (mc.KanZhou, reference.kan_zhou), "Tu-Zhou": (mc.TuZhou, reference.tu_zhou)}[name]
    theirs = reference_rules.Strategy(partial(formula, n_obs=window, risk_aversion=100))  # type: ignore[arg-type]
    return rolling(panel(), [Pair(mc.Strategy(rule(100)), theirs)], [window], dates)


def resampled(panel: Panel, window: int, dates: int, rule: str, n_draws: int = 100) -> Workload:
    """The two sides draw different numbers, so they agree within the spread of the draws."""
    returns, pair = panel(), inputs.RULES[rule]
    values, total = returns.to_numpy(), len(returns) - window

    def theirs() -> Array:
        rng, samples = np.random.default_rng(0), (Sample(values[start : start + window]) for start in range(dates))
        return np.array([reference.resampled_draws(s.mean, s.cov, window, pair.theirs, n_draws, rng) for s in samples])

    def their_answer(draws: Array) -> Answer:
        return Answer(draws.mean(axis=1), (2 / n_draws) ** 0.5 * draws.std(axis=1).max())

    ours = date_by_date(returns, mc.Strategy(mc.Resampled(pair.ours, n_draws)), window, {}).mcalloc
    return Workload(ours, {"NumPy batched": Contender(theirs, their_answer, dates / total)}, total)


def spectral(panel: Panel, window: int, dates: int, name: str) -> Workload:
    return rolling(panel(), [strategy("minimum variance", name)], [window], dates)


def observed_factors(panel: Panel, window: int, dates: int) -> Workload:
    """NumPy gets the same low-rank solve."""
    returns = panel()
    factors = pd.DataFrame({k: returns.iloc[:, k::3].mean(axis=1) for k in range(3)})
    both, total = np.hstack([returns, factors]), len(returns) - window

    def weights_of(rows: Array) -> Array:
        centred = (rows - rows.mean(axis=0)) / window**0.5
        assets = centred[:, :-3]
        loadings = np.linalg.qr(centred[:, -3:])[0].T @ assets
        precisions = 1 / (np.einsum("ti,ti->i", assets, assets) - (loadings**2).sum(axis=0))
        weighted = loadings * precisions
        direction = precisions - np.linalg.solve(np.eye(3) + weighted @ loadings.T, weighted.sum(axis=1)) @ weighted
        return direction / direction.sum()

    ours = date_by_date(returns, mc.Strategy(mc.MinVariance(), mc.FactorModel(factors=factors)), window, {}).mcalloc
    theirs = Contender(
        lambda: [weights_of(both[start : start + window]) for start in range(dates)], share=dates / total
    )
    return Workload(ours, {"NumPy loop": theirs}, total)


def _stocks(n_rows: int) -> pd.DataFrame:
    """430 of those whose price never stands still for long, which a backtest would leave out."""
    returns = inputs.stocks().iloc[-n_rows:]
    return returns.loc[:, (returns == 0).rolling(3).sum().max() < 3].iloc[:, :430]


def _sizes(window: int, n_rows: int) -> dict[str, tuple[Panel, int, int]]:
    """Each panel, its window, and the dates that a rival is timed on."""
    many = partial(_stocks, n_rows), window, 20
    return {"N=8": (_SMALL, 60, 2_000), "48 industries": (_INDUSTRIES, 120, 540), "430 stocks": many}


_SMALL, _INDUSTRIES, _WIDE = partial(synthetic, 2_060, 8), inputs.industries, partial(synthetic, 704, 470)
_CVAR, _HIERARCHICAL, _SPECTRAL = {"HiGHS loop": (3, 10)}, {"SciPy loop": (3, 10)}, {"NumPy": (3, 8)}

ROWS = [
    Row("Minimum CVaR, N=8, window 60", partial(min_cvar, _SMALL, 60, 200), _CVAR),
    Row("Minimum CVaR, 48 industries, window 120", partial(min_cvar, _INDUSTRIES, 120, 200), _CVAR),
    Row("Minimum CVaR, N=48, window 1,200", partial(min_cvar, partial(synthetic, 1_330, 48), 1_200, 10), _CVAR),
    *(
        Row(f"Hierarchical risk parity, {linkage}, {title}", partial(hierarchical, *size, linkage), _HIERARCHICAL)
        for linkage in ("single", "ward")
        for title, size in _sizes(200, 400).items()
    ),
    *(
        Row(f"{name}, {title}", partial(allowing_for_error, *size, name))
        for name in ("Kan-Zhou", "Tu-Zhou")
        for title, size in _sizes(700, 900).items()
    ),
    Row("Resampled minimum variance, N=8", partial(resampled, _SMALL, 60, 500, "minimum variance")),
    Row("Resampled minimum variance, 48 industries", partial(resampled, _INDUSTRIES, 120, 50, "minimum variance")),
    Row("Resampled minimum variance, N=470, 3 dates", partial(resampled, _WIDE, 701, 1, "minimum variance", 31)),
    Row("Resampled long-only, 48 industries", partial(resampled, _INDUSTRIES, 120, 20, "long-only")),
    *(
        Row(
            f"Estimator: {name}, 430 stocks, window 200",
            partial(spectral, partial(_stocks, 712), 200, 30, name),
            _SPECTRAL,
        )
        for name in ("quadratic inverse", "factor model")
    ),
    Row("Observed factors, N=8", partial(observed_factors, _SMALL, 60, 2_000)),
    Row("Observed factors, 48 industries", partial(observed_factors, _INDUSTRIES, 120, 540)),
    Row("Observed factors, 430 stocks, window 200", partial(observed_factors, partial(_stocks, 1_200), 200, 500)),
]
