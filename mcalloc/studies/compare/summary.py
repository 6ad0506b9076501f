"""One table of every cell: its statistics, its place in the ranking, and the constraints that it broke."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.errors import EstimationError
from mcalloc.rules.heuristics import EqualWeight
from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.compare.labels import cell_name
from mcalloc.studies.compare.limits import Mandate
from mcalloc.studies.compare.measures import benchmark_returns, compound_return, concentration, track_record
from mcalloc.studies.compare.options import Options
from mcalloc.studies.compare.verdict import LEVEL

CELL = ["strategy", "window"]


def cells_of(table: pd.DataFrame) -> list[tuple[str, Any]]:
    return list(zip(table["strategy"], table["window"], strict=True))


def summarise(
    backtest: Backtest, strategies: dict[str, Any], benchmark: Any, mandate: Mandate, options: Options
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Cells from best to worst, then those with no score; and the ranking's `attrs`.

    `benchmark` is a strategy's name, or a Series of returns.
    """
    per_year, by, first = options.periods_per_year, options.rank_by, options.windows[0]
    windowless = {name for name, each in strategies.items() if _ignores_window(backtest, name, each, options.windows)}
    table = backtest.summary(options.risk_aversion)
    table = table[~table["strategy"].isin(windowless) | (table["window"] == first)].reset_index(drop=True)
    rows = []
    for name, window in cells_of(table):
        returns, weights = backtest.returns(name, window), backtest.weights(name, window)
        rows.append(
            {
                "label": name if name in windowless else cell_name(name, window, per_year),
                "compound_return": compound_return(returns[~backtest._path(name, window).in_cash], per_year),
                "rebalances_per_year": len(weights) * per_year / len(returns),
                **concentration(weights),
                "breaks": mandate.breaches(backtest, name, window),
            }
        )
    table = table.join(pd.DataFrame(rows))
    table["turnover_per_year"] = table["turnover"] * table.pop("rebalances_per_year")

    candidates = cells_of(table[table["breaks"] == ""])
    ranking = _ranking(backtest, options, None if by == "tracking_error" else benchmark, candidates)
    places = ranking.reset_index(names="rank").rename(columns={by: "ranked_value"})
    table = table.merge(places[[*CELL, *places.columns.difference(table.columns, sort=False)]], how="left", on=CELL)
    tests = backtest.compare(benchmark, options.seed)
    table = table.merge(tests[[*CELL, *tests.columns.difference(table.columns, sort=False)]], how="left", on=CELL)
    table = table.sort_values("rank", kind="stable").reset_index(drop=True)
    table["ranked"] = table.pop("ranked_value").notna()
    del table["rank"]
    if ranking.attrs["first_date"] != backtest.returns(*cells_of(table)[0]).index[0]:
        # The ranking starts late, and what is shown beside its verdict must cover the same dates.
        for row, cell in enumerate(cells_of(table)):
            if table.at[row, "ranked"]:
                tracked = benchmark_returns(backtest, cell[1]) if by == "tracking_error" else None
                record = track_record(backtest.returns(*cell).loc[ranking.attrs["first_date"] :], backtest, tracked)
                table.loc[row, list(record)] = list(record.values())
    table["tied_with_best"] = table["tied_with_best"].eq(True)
    table["against_benchmark"] = table["against_benchmark"].fillna("") if "against_benchmark" in table else ""
    table.attrs = {}
    return table, dict(ranking.attrs)


def _ranking(backtest: Backtest, options: Options, benchmark: Any, candidates: list[Any]) -> pd.DataFrame:
    rank = functools.partial(backtest.ranking, options.rank_by, LEVEL, options.seed, benchmark=benchmark)
    try:
        return rank(candidates=candidates)
    except EstimationError:
        # If no candidate has a score, the others are still worth showing. Any other fault is raised again.
        return rank().assign(tied_with_best=False)


def _ignores_window(backtest: Backtest, name: str, strategy: Any, windows: list[Any]) -> bool:
    """Even 1/N depends on the window where that decides which assets have enough history."""
    if not isinstance(strategy, pd.DataFrame) and type(getattr(strategy, "rule", None)) is not EqualWeight:
        return False
    first, *others = (backtest.returns(name, window) for window in windows)
    return all(np.allclose(first, other, rtol=0, atol=1e-14, equal_nan=True) for other in others)
