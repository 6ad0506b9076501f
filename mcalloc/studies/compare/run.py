"""The `compare` function."""

import dataclasses
from typing import Any

import pandas as pd

from mcalloc.errors import EstimationError, option
from mcalloc.rules.heuristics import EqualWeight
from mcalloc.rules.optimisers import MinVariance
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting.rebalancing import checked_holdings
from mcalloc.studies.backtesting.result import Backtest, Cell
from mcalloc.studies.backtesting.run import backtest as run_backtest
from mcalloc.studies.compare.defaults import with_defaults
from mcalloc.studies.compare.inputs import read_inputs
from mcalloc.studies.compare.limits import Mandate, constraint_keywords
from mcalloc.studies.compare.measures import benchmark_returns, largest_moves
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.notes import assumptions
from mcalloc.studies.compare.options import OPTIONS, Options, describe, require_known
from mcalloc.studies.compare.result import Comparison, Selection
from mcalloc.studies.compare.simulation import simulate
from mcalloc.studies.compare.strategies import build_strategies
from mcalloc.studies.compare.summary import cells_of, summarise
from mcalloc.studies.compare.today import decide_today
from mcalloc.studies.compare.verdict import MEASURES, contenders, verdict
from mcalloc.studies.compare.watch import what_to_watch

_TO_BACKTEST = "windows rebalance cost_bps risk_free delisting_return periods_per_year universe lag seed".split()


def compare(returns: Any, strategies: Any = None, windows: Any = None, **options: Any) -> Comparison:
    """Backtest strategies over windows on common dates, beside a benchmark, and test which are really better.

    Wherever an option takes a file, it also takes the Series or DataFrame that the file would hold. `strategies`
    may be a dict by label, of short names, estimators, `Strategy`s, frames of target weights or `External`s.

    Args:
        returns: a table of simple returns as fractions, or the path of one file or several.
        {options}

    Example:
        `compare("prices.csv", ["sample", "ledoit-wolf"], windows=[60, 120], long_only=True).write("comparison")`
    """
    require_known(options, OPTIONS, "option")
    returns, asked, notes, files = read_inputs(returns, Options(strategies, windows, **options))
    chosen, assets = with_defaults(asked, returns), returns.columns.tolist()
    limits = constraint_keywords(chosen, assets)
    named, label = build_strategies(chosen, limits, returns.index[:1])
    chosen = dataclasses.replace(chosen, rank_by=_measure(chosen, named, label, limits))
    # A benchmark that came ready built has not been given the constraints.
    mandate = Mandate(limits, assets, {n: s for n, s in named.items() if s is not chosen.benchmark})
    if chosen.holdings is not None:
        for strategy in named.values():
            checked_holdings(chosen.holdings, assets, strategy)

    given = label if label in named else chosen.benchmark
    backtest = run_backtest(returns, named, benchmark=given, **{name: getattr(chosen, name) for name in _TO_BACKTEST})
    benchmark = label if label in named else benchmark_returns(backtest, chosen.windows[0])
    table, ranking = summarise(backtest, named, benchmark, mandate, chosen)
    field = contenders(table)
    leader = (field if len(field) else table).iloc[0]
    moves = largest_moves(returns)
    # Best first and the benchmark last, as in the other charts, so that each strategy keeps its colour.
    in_order = {name: named[name] for name in sorted(table["strategy"], key=lambda name: name == label)}
    excess = returns.sub(backtest.risk_free, axis="index")
    return Comparison(
        backtest=backtest,
        options=chosen,
        benchmark=label,
        benchmark_returns=benchmark_returns(backtest, leader["window"]).rename(label),
        leader=leader,
        first_date=ranking["first_date"],
        conclusion=verdict(table, chosen.rank_by, label, ranking),
        watch=what_to_watch(leader if len(field) else None, returns, moves, mandate, chosen),
        notes=[*notes, *assumptions(chosen, named, backtest)],
        today=decide_today(backtest, _every_cell(table, chosen), returns.columns, chosen.holdings),
        selection=_selection(backtest, table, chosen.rank_by),
        simulation=simulate(excess, in_order, label, chosen, cash=_holds_cash(backtest, table))
        if chosen.simulate
        else None,
        exposures=mandate.exposures(backtest, leader["strategy"], leader["window"]),
        largest_moves=moves,
        _summary=table,
        _inputs=files,
    )


if compare.__doc__:
    compare.__doc__ = compare.__doc__.format(
        options="\n        ".join(f"{name}: {describe(name)}." for name in OPTIONS)
    )


def _measure(options: Options, strategies: dict[str, Any], benchmark: str, limits: dict[str, Any]) -> Any:
    rules = [getattr(each, "rule", None) for name, each in strategies.items() if name not in (benchmark, EQUAL_WEIGHT)]
    only_risk = "benchmark" not in limits and all(isinstance(rule, MinVariance | EqualWeight) for rule in rules)
    return key_of(options.rank_by or ("volatility" if only_risk else "sharpe"), MEASURES, option("rank_by"))


def _holds_cash(backtest: Backtest, table: pd.DataFrame) -> bool:
    totals = (backtest.weights(*cell).sum(axis="columns", min_count=1) for cell in cells_of(table))
    return any(((total - 1).abs() > 1e-9).any() for total in totals)


def _every_cell(table: pd.DataFrame, options: Options) -> list[Cell]:
    """A strategy that is listed once has weights today on each window all the same."""
    return [(name, window) for name in table["strategy"].unique() for window in options.windows]


def _selection(backtest: Backtest, table: pd.DataFrame, by: Any) -> Selection:
    """Only cells that keep to the constraints may be chosen, but one that was ruined later could have been."""
    if len(contenders(table)) < 2:
        return Selection(None, None)
    cells = cells_of(table[table["breaks"] == ""])
    allowed = dataclasses.replace(backtest, _paths={cell: backtest._paths[cell] for cell in cells})
    results: list[Any] = []
    for study in (allowed.walk_forward, allowed.overfitting):
        try:
            results.append(study(by))
        except EstimationError:
            results.append(None)
    return Selection(*results)
