"""A comparison as a report: one screen for a committee, and the evidence behind it."""

import pandas as pd

from mcalloc.report.comparison import data, performance, portfolios, ranking, selection
from mcalloc.report.comparison.simulation import simulated
from mcalloc.report.comparison.tables import record_of, table_of
from mcalloc.report.document import Part, Report, ReportTable
from mcalloc.studies.compare.labels import date_name
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.verdict import MEASURES
from mcalloc.studies.words import counted

_MOST_WATCHED = 4


def report_of(result: Comparison) -> Report:
    table, conclusion = result.summary(), result.conclusion
    lead = (
        f"{counted(len(table), 'backtest')} on {len(result.weights):,} assets, ranked by {MEASURES[result.rank_by]} "
        f"from {date_name(result.first_date)} to {date_name(result.backtest.returns(*_cell(result)).index[-1])}."
    )
    watch, later = result.watch[:_MOST_WATCHED], len(result.watch[_MOST_WATCHED:]) + len(result.backtest.notes)
    brief: dict[str, Part] = {
        "Recommendation": conclusion.recommendation,
        "How sure": " ".join([conclusion.certainty, *conclusion.caveats]).strip(),
        "Without hindsight": selection.finding(result),
        "What to watch": [
            *watch,
            *[f"“The data and the assumptions” has {counted(later, 'more caution')}."] * bool(later),
        ]
        or "Nothing stands out in the leader's concentration, leverage or trading, or in the data.",
        "In figures": _headline(result),
    }
    sections = [
        ranking.ranking(result),
        ranking.against_benchmark(result),
        selection.selection(result),
        performance.returns(result),
        portfolios.holdings(result),
        portfolios.today(result),
        performance.trading(result),
        data.data(result),
        simulated(result),
    ]
    return Report("Which strategy is really better?", lead, [each for each in sections if each], brief)


def _cell(result: Comparison) -> tuple:
    return result.leader["strategy"], result.leader["window"]


def _headline(result: Comparison) -> ReportTable:
    series = {result.leader["label"]: result.backtest.returns(*_cell(result))}
    if result.leader["strategy"] != result.benchmark:
        series[result.benchmark] = result.benchmark_returns
    rows = [{"label": label} | record_of(result, returns.loc[result.first_date :]) for label, returns in series.items()]
    table = pd.DataFrame(rows)
    return table_of("headline", "The leader and the benchmark, a year, after costs.", table, table)
