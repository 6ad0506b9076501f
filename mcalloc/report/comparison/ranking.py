"""The ranking, and each cell against the benchmark."""

import functools
from typing import Any

import numpy as np

from mcalloc.report.comparison.tables import measure_format, table_of
from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.backtesting.inference import PAIRED_MEASURES
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.summary import CELL
from mcalloc.studies.compare.verdict import MEASURES


def ranking_table(result: Comparison) -> ReportTable:
    table, by = result.summary(), result.rank_by
    tied = (
        "leads" if table["tied_with_best"].sum() == 1 else "not shown worse" if result.conclusion.too_short else "tied"
    )
    standing = np.select(
        [
            table["ruined"],
            ~table["ranked"],
            table["breaks"] != "",
            table.index == result.leader.name,
            table["tied_with_best"],
        ],
        ["ruined", "unranked", "breaks limits", "leads", tied],
        "beaten",
    )
    other = next(measure for measure in MEASURES if measure != by)
    columns = ["label", by, "low", "high", "standing", other, "compound_return", "turnover_per_year", "largest_weight"]
    caption = f"Ranked by {MEASURES[by]} after costs, annualised, with 95% intervals. The file has every statistic."
    formats = dict.fromkeys([MEASURES[by], "low", "high"], measure_format(by))
    return table_of("summary", caption, table, table.assign(standing=standing)[columns], formats)


def ranking_chart(result: Comparison, ax: Any) -> Any:
    rows, by = result.summary().dropna(subset="low"), result.rank_by
    rows[[by, "low", "high"]] *= 1 if by == "sharpe" else 100
    label = MEASURES[by] + " (% a year)" * (by != "sharpe")
    return charts.intervals(rows, "label", by, "low", "high", ax, axis_label=label, faint=~rows["tied_with_best"])


def ranking(result: Comparison) -> Section:
    table = result.summary()
    broken = table[table["breaks"] != ""].drop_duplicates("strategy")
    return Section(
        "The ranking",
        [
            "Each strategy estimates from a window of past returns and is scored on what came next. Some will look "
            "best by luck, so every pair is tested on the same dates, allowing for fat tails, spells of volatility "
            "and the number tried. A strategy is beaten if any other is clearly better. Such a paired test can part "
            "two strategies whose intervals overlap.",
            Figure(
                "ranking",
                "With 95% intervals. Grey rows are clearly beaten, or break the constraints.",
                [functools.partial(ranking_chart, result)],
                height=min(1 + 0.22 * len(table), 14),
            ),
            ranking_table(result),
            *[[f"{row.label} broke the constraints with {row.breaks}." for row in broken.itertuples()]]
            * (len(broken) > 0),
        ],
    )


def against_benchmark(result: Comparison) -> Section:
    table, name, by = result.summary(), result.benchmark, result.rank_by
    table = table[table["strategy"] != name]
    tests = [f"{measure}_{part}" for measure in PAIRED_MEASURES for part in ("diff", "p", "p_adjusted")]
    active = ["tracking_error", "information_ratio"]
    gaps = {measure: [f"{measure}_diff", f"{measure}_p_adjusted"] for measure in PAIRED_MEASURES}
    lead = [*gaps[by], "clearly"] if by in gaps else active
    columns = list(dict.fromkeys(["label", *lead, *gaps["sharpe"], *gaps["volatility"], *active]))
    shown = table.assign(clearly=table["against_benchmark"].replace("", "–"))
    return Section(
        f"Against {name}",
        [
            f"{name} holds every asset equally and estimates nothing. "
            * (name == EQUAL_WEIGHT)
            + "A p-value is the chance of so large a gap between equally good strategies, allowing for how many were "
            "tried. Tracking error is the volatility of the return over the benchmark's, and the information ratio "
            "is that return's average over its volatility.",
            table_of(
                "against_equal_weight" if name == EQUAL_WEIGHT else "against_benchmark",
                f"Each strategy less {name}, annualised.",
                table[[*CELL, *tests, "against_benchmark", *active]],
                shown[columns],
            ),
        ],
    )
