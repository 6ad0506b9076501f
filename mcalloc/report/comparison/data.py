"""What was read and assumed, who could be held, and what went wrong."""

import functools

import pandas as pd

from mcalloc.report.comparison.tables import table_of
from mcalloc.report.document import Figure, Part, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.compare.labels import window_name
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.summary import CELL

_COUNTS = ["failures", "periods_in_cash", "ruined", "gaps", "delistings"]


def data(result: Comparison) -> Section:
    cautions, moves = [*result.watch, *result.backtest.notes], result.largest_moves
    parts: list[Part] = ["What to watch:", cautions] if cautions else []
    parts += [
        "What was read and assumed:",
        result.notes,
        *_investable(result),
        table_of("largest_moves", "The largest moves in the data, where an unadjusted split would show.", moves, moves),
        *_failures(result.summary()),
    ]
    return Section("The data and the assumptions", parts)


def _investable(result: Comparison) -> list[Part]:
    per_year, n_assets = result.options.periods_per_year, len(result.weights)
    counts = pd.concat(
        result.backtest.investable(window).rename_axis("date").reset_index().assign(window=window)
        for window in result.options.windows
    )[["window", "date", "investable"]].reset_index(drop=True)
    named = counts.assign(window=[window_name(window, per_year) for window in counts["window"]])
    ranges = named.groupby("window", sort=False)["investable"].agg(fewest="min", most="max", latest="last")
    caption = f"How many of the {n_assets:,} assets could be held at a rebalance. The file has every date."
    parts: list[Part] = [ReportTable("investable", caption, counts, ranges.reset_index())]
    if counts["investable"].nunique() > 1:
        chart = functools.partial(charts.lines, named, "date", "investable", "window", labels=("", "investable assets"))
        parts.insert(0, Figure("investable", "The assets that could be held, by window.", [chart], 2.6))
    return parts


def _failures(table: pd.DataFrame) -> list[Part]:
    troubled = table[table[_COUNTS].any(axis="columns")]
    if troubled.empty:
        return ["No rebalance failed, nothing was ruined, and no holding lacked a price."]
    columns = [*_COUNTS, "reason"]
    return [
        "A failed rebalance keeps its holdings, or stays in cash if it has none. A strategy that loses everything is "
        "ruined and is not ranked. A holding with no price stands still: across a gap it takes the whole move when "
        "it trades again, and otherwise it is a delisting.",
        table_of(
            "failures", "Counts over the whole backtest.", troubled[[*CELL, *columns]], troubled[["label", *columns]]
        ),
    ]
