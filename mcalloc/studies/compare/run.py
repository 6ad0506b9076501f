"""The `compare` function."""

from typing import Any

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.rules.optimisers import AbstractOptimiser
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.compare.defaults import with_defaults
from mcalloc.studies.compare.inputs import read_inputs
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.options import LIMITS, OPTIONS, Options, describe, require_known
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.simulation import simulate
from mcalloc.studies.compare.strategies import build_strategies
from mcalloc.studies.words import in_words


def compare(returns: Any, strategies: Any = None, windows: Any = None, **options: Any) -> Comparison:
    """Backtest strategies over windows on common dates, beside 1/N, and test which are really better.

    Args:
        returns: a table of simple returns as fractions, or the path of one file or several.
        {options}

    Example:
        `compare("prices.csv", ["sample", "ledoit-wolf"], windows=[60, 120], long_only=True).write("comparison")`
    """
    require_known(options, OPTIONS, "option")
    asked = Options(strategies, windows, **options)
    returns, risk_free, notes, files = read_inputs(returns, asked)
    chosen = with_defaults(asked, returns)
    named = build_strategies(chosen, list(returns))
    only_risk = all(isinstance(strategy.rule, mc.MinVariance | mc.EqualWeight) for strategy in named.values())
    rank_by = key_of(chosen.rank_by or ("volatility" if only_risk else "sharpe"), ("sharpe", "volatility"), "rank_by=")
    assert chosen.rebalance is not None
    backtest = mc.backtest(
        returns,
        named,
        chosen.windows,
        chosen.rebalance,
        chosen.cost_bps,
        risk_free=risk_free,
        delisting_return=chosen.delisting_return,
        periods_per_year=chosen.periods_per_year,
    )
    excess = returns.sub(backtest.risk_free, axis="index")
    summary = _summary(backtest, chosen, rank_by, is_ragged=bool(returns.isna().any(axis=None)))
    # Best first and 1/N last, as in the other charts, so that each strategy keeps its colour.
    in_order = {name: named[name] for name in sorted(summary["strategy"], key=lambda name: name == EQUAL_WEIGHT)}
    return Comparison(
        backtest,
        summary,
        _weights_now(returns, backtest.risk_free, named, chosen.windows),
        str(rank_by),
        [*notes, *_assumptions(chosen, named, backtest)],
        simulate(excess, in_order, chosen) if chosen.simulate else None,
        files,
    )


if compare.__doc__:
    compare.__doc__ = compare.__doc__.format(
        options="\n        ".join(f"{name}: {describe(name)}." for name in OPTIONS)
    )


def _summary(backtest: Backtest, options: Options, rank_by: Any, *, is_ragged: bool) -> pd.DataFrame:
    """Every cell from best to worst, with its statistics and tests. Those with no score come last."""
    table = backtest.summary(options.risk_aversion)
    ranking = backtest.ranking(rank_by, seed=options.seed).drop(columns=rank_by)
    table = table.merge(ranking.reset_index(names="rank"), how="left").sort_values("rank", kind="stable")
    table = table.merge(backtest.compare(EQUAL_WEIGHT, options.seed), how="left").drop(columns="rank")
    if not is_ragged:
        # With every asset always there, 1/N is one portfolio whatever the window.
        table = table[(table["strategy"] != EQUAL_WEIGHT) | (table["window"] == options.windows[0])]
    return table.assign(tied_with_best=table["tied_with_best"].eq(True)).reset_index(drop=True)


def _weights_now(returns: pd.DataFrame, rates: np.ndarray, strategies: Any, windows: list[Any]) -> pd.DataFrame:
    """What each cell would buy after the last date. As one more rebalance, it picks its assets as the others did."""
    extended = returns.reset_index(drop=True).reindex(range(len(returns) + 1), fill_value=0.0)
    final = mc.backtest(extended, strategies, windows, risk_free=np.r_[rates, 0], min_history=len(returns))
    weights = {(name, window): final.weights(name, window).iloc[0] for name in strategies for window in windows}
    return pd.DataFrame(weights).rename_axis(index="asset", columns=["strategy", "window"])


def _assumptions(options: Options, strategies: dict[str, mc.Strategy], backtest: Backtest) -> list[str]:
    every = "every period" if options.rebalance == 1 else f"every {options.rebalance} periods"
    n_scored = len(backtest.returns(EQUAL_WEIGHT, options.windows[0]))
    notes = [
        f"Windows, in periods: {in_words(options.windows)}. All are scored on the last {n_scored:,} periods, "
        f"annualised at {options.periods_per_year:g} a year.",
        f"Portfolios are rebalanced {options.rebalance if isinstance(options.rebalance, str) else every}, drift in "
        f"between, and pay {options.cost_bps:g} basis points on what they trade.",
        f"A holding that never trades again is booked at a return of {options.delisting_return:.0%}.",
        f"Certainty equivalents are for a risk aversion of {options.risk_aversion:g}.",
    ]
    if not isinstance(options.strategies, dict):
        notes.append("A strategy that names no rule is minimum variance.")
        notes += ["Weights have no limits, so short sales are allowed."] * (not options.given(LIMITS))
    if limits := options.given(LIMITS):
        free = [name for name, strategy in strategies.items() if not isinstance(strategy.rule, AbstractOptimiser)]
        stated = "; ".join(_in_short(name, value) for name, value in limits.items())
        notes.append(f"Constraints: {stated}. They bind optimisers, so {in_words(free)} may break them.")
    if options.turnover_penalty is not None:
        notes.append("Today's weights are bought from cash: the turnover penalty does not know what you hold.")
    return notes


def _in_short(name: str, value: Any) -> str:
    if name == "bounds":
        return f"each weight {_between(*value)}"
    if name == "asset_bounds":
        return "; ".join(f"{asset} {_between(*pair)}" for asset, pair in value.items())
    if name == "groups" and isinstance(value, dict):
        return "; ".join(f"group {key} {_between(group.lower, group.upper)}" for key, group in value.items())
    return name.replace("_", " ") + f" {value}" * (name not in ("long_only", "groups"))


def _between(low: float | None, high: float | None) -> str:
    ends = {"at least": low, "at most": high}
    stated = [f"{words} {end:g}" for words, end in ends.items() if end is not None and np.isfinite(end)]
    return " and ".join(stated) or "free"
