"""The sections of the comparison's report. Each takes the summary, which runs from best to worst."""

import functools
from typing import Any

import pandas as pd

from mcalloc.report.document import Figure, Part, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.verdict import MEASURES, labels

_CELL = ["strategy", "window"]
_MOST_LINES = 7
_MOST_HOLDINGS = 20


def ranking_excerpt(table: pd.DataFrame, by: str) -> pd.DataFrame:
    other = "sharpe" if by == "volatility" else "volatility"
    columns = [*_CELL, by, "low", "high", "tied_with_best", other, "turnover", "failures", "ruined"]
    return table[columns].rename(columns={"low": f"low_{by}", "high": f"high_{by}"})


def ranking_chart(table: pd.DataFrame, by: str, ax: Any) -> Any:
    rows = table.assign(label=labels(table)).dropna(subset="p_against_best")
    rows[[by, "low", "high"]] *= 100 if by == "volatility" else 1
    label = "volatility (% a year)" if by == "volatility" else "Sharpe ratio"
    return charts.intervals(rows, "label", by, "low", "high", ax, axis_label=label, faint=~rows["tied_with_best"])


def ranking(table: pd.DataFrame, by: str) -> Section:
    caption = f"Ranked by {MEASURES[by]} after costs, annualised, with 95% intervals."
    return Section(
        "The ranking",
        [
            "Each strategy estimates from a window of past returns and is scored on what came next. Some will look "
            "best by luck, so each is tested against the leader on the same dates, allowing for fat tails, "
            "clustered volatility and the number tried. Such a paired test can part two strategies whose intervals "
            "overlap. Among those tied with the best, prefer the simplest or the cheapest to trade.",
            Figure(
                "ranking",
                f"{caption} Grey rows are clearly behind the best. Windows are in brackets.",
                [functools.partial(ranking_chart, table, by)],
                height=min(1 + 0.22 * len(table), 14),
            ),
            ReportTable("summary", f"{caption} The file has every statistic.", table, ranking_excerpt(table, by)),
        ],
    )


def against_benchmark(table: pd.DataFrame) -> Section:
    columns = [f"{measure}_{part}" for measure in MEASURES for part in ("diff", "p", "p_adjusted")]
    return Section(
        f"Against {EQUAL_WEIGHT}",
        [
            f"{EQUAL_WEIGHT} holds every asset equally and estimates nothing. A p-value is the chance of so large "
            "a gap between equally good strategies. Read the adjusted ones, which allow for how many were tried.",
            ReportTable(
                "against_equal_weight",
                f"Each strategy less {EQUAL_WEIGHT}, annualised.",
                table.loc[table["strategy"] != EQUAL_WEIGHT, [*_CELL, *columns]],
            ),
        ],
    )


def _leaders(table: pd.DataFrame) -> pd.DataFrame:
    """The best few strategies and 1/N, each on its best window."""
    best = table.assign(label=labels(table)).drop_duplicates("strategy")
    is_benchmark = best["strategy"] == EQUAL_WEIGHT
    return pd.concat([best[~is_benchmark].head(_MOST_LINES), best[is_benchmark]])


def wealth(table: pd.DataFrame, paths: pd.DataFrame) -> Section:
    paths = table[_CELL].merge(paths)
    rows = _leaders(table)[[*_CELL, "label"]].merge(paths).dropna(subset="wealth")
    rows = rows.assign(wealth=rows["wealth"].where(rows["wealth"] > 0), drawdown=-100 * rows["drawdown"])
    chart = functools.partial(charts.lines, rows, "date", by="label")
    growth = table[[*_CELL, "mean", "max_drawdown", "certainty_equivalent", "predicted_volatility", "volatility"]]
    return Section(
        "Wealth and drawdown",
        [
            "The charts show each leading strategy on its best window, which flatters it. Drawdown is the fall from "
            "the highest wealth so far. Where volatility is well above what the strategy predicted, it has been "
            "fitting noise.",
            Figure("wealth", "The growth of 1.", [lambda ax: chart("wealth", ax=ax, log="y", labels=("", "wealth"))]),
            Figure(
                "drawdown",
                "Drawdown, in the same colours.",
                [lambda ax: chart("drawdown", ax=ax, labels=("", "drawdown (%)"), legend=False)],
            ),
            ReportTable(
                "paths",
                "Return and risk, annualised. The file has the return, wealth and drawdown on every date.",
                paths,
                growth.rename(columns={"mean": "annual_mean"}),
            ),
        ],
    )


def trading(table: pd.DataFrame) -> Section:
    parts: list[Part] = [
        "A longer window has less noise but older news. Turnover is the share of wealth traded at a rebalance, "
        "purchases and sales together, and leverage is the sum of the weights' sizes.",
        ReportTable("trading", "Trading, with costs a year.", table[[*_CELL, "turnover", "leverage", "costs"]]),
    ]
    rows = table[table["window"] != "expanding"].astype({"window": int})
    if rows["window"].nunique() > 1:
        if len(flat := rows[rows["strategy"] == EQUAL_WEIGHT]) == 1:
            rows = pd.concat([rows.drop(flat.index), *(flat.assign(window=w) for w in rows["window"].unique())])
        rows = _leaders(table)[["strategy"]].merge(rows).assign(percent=lambda x: 100 * x["volatility"])
        panes = [
            functools.partial(
                charts.lines, rows, "window", y, "strategy", log="x", labels=("window", label), legend=y == "turnover"
            )
            for y, label in (("percent", "volatility (% a year)"), ("sharpe", "Sharpe ratio"), ("turnover", "turnover"))
        ]
        parts.insert(1, Figure("windows", "Each leading strategy, by window in periods.", panes, height=3.4))
    return Section("Windows, turnover and costs", parts)


def failures(table: pd.DataFrame) -> Section:
    counts = ["failures", "ruined", "gaps", "delistings"]
    troubled = table.loc[table[counts].any(axis="columns"), [*_CELL, *counts, "reason"]]
    if troubled.empty:
        return Section("Failures and missing data", ["No rebalance failed, nothing was ruined, and no holding lapsed."])
    return Section(
        "Failures and missing data",
        [
            "A failed rebalance keeps its holdings. A strategy that loses everything is ruined and is not ranked. "
            "A holding with no return is cash until the next rebalance: a gap if it trades again, and otherwise a "
            "delisting. Each rebalance uses only the assets that have a full window.",
            ReportTable("failures", "Counts over the whole backtest.", troubled),
        ],
        f"Of {len(table)} backtests, {(table['failures'] > 0).sum()} had failed rebalances, "
        f"{table['ruined'].sum()} ended in ruin, and {table[['gaps', 'delistings']].any(axis='columns').sum()} "
        "held an asset when its returns stopped.",
    )


def weights(table: pd.DataFrame, by_cell: pd.DataFrame) -> Section:
    tidy = pd.concat(
        pd.DataFrame({"strategy": name, "window": window, "asset": by_cell.index, "weight": by_cell[name, window]})
        for name, window in table[_CELL].to_numpy()
    ).reset_index(drop=True)
    leader, label = tidy[: len(by_cell)], labels(table).iloc[0]
    largest = leader.sort_values("weight", key=abs, ascending=False)[["asset", "weight"]].head(_MOST_HOLDINGS)
    parts: list[Part] = [
        "These are what each strategy would buy after the last date, from its last window. An asset without a full "
        "window gets nothing, and a strategy that fails on that window has empty weights.",
        ReportTable(
            "weights", f"The largest positions of {label}. The file has them all, for each strategy.", tidy, largest
        ),
    ]
    if largest["weight"].notna().all():
        chart = functools.partial(charts.bars, 100 * largest.set_index("asset"), axis_label="weight (%)")
        parts.insert(1, Figure("weights", f"The largest positions of {label}.", [chart], 1 + 0.16 * len(largest)))
    return Section("Today's weights", parts)
