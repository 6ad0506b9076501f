"""A comparison as a report."""

from mcalloc.report.comparison import sections
from mcalloc.report.comparison.simulation import simulated
from mcalloc.report.document import Report, Section
from mcalloc.studies.compare.result import Comparison


def report_of(result: Comparison) -> Report:
    table, by = result.summary(), result.rank_by
    parts = [
        sections.ranking(table, by),
        Section("What was read and assumed", [result.notes]),
        sections.against_benchmark(table),
        sections.wealth(table, result.backtest.paths()),
        sections.trading(table),
        sections.failures(table),
        sections.weights(table, result.weights),
        result.simulation and simulated(result.simulation),
    ]
    return Report("Which strategy is really better?", result.verdict, [part for part in parts if part])
