"""What estimation costs on markets like the user's."""

import functools

import pandas as pd

from mcalloc.report.comparison.tables import measure_format, table_of
from mcalloc.report.document import Figure, Part, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.compare.labels import cell_name, period_name
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.simulation import REPETITIONS, SEARCHED_PERIODS, Finding
from mcalloc.studies.compare.summary import cells_of
from mcalloc.studies.compare.verdict import MEASURES


def simulated(result: Comparison) -> Section | None:
    if (simulation := result.simulation) is None:
        return None
    parts: list[Part] = [
        "A backtest is one history. A simulation draws many from a market that is taken as the truth, and that can "
        f"favour the estimator that fitted it. {' '.join(simulation.notes)}"
    ]
    findings = [_finding(result, simulation.costs)]
    for what, found, show in (
        ("The cost of estimation", simulation.costs, _costs),
        ("The backtest", simulation.backtests, _backtests),
        ("The break-even history", simulation.break_even, _break_even),
    ):
        if found is not None and found.table is None:
            findings.append(f"{what} was not simulated: {found.note}.")
        elif found is not None:
            parts += show(result, found, simulation.benchmark)
    return Section("What estimation costs on a market like this", parts, " ".join(findings).strip())


def _measure(result: Comparison) -> str:
    assert result.simulation is not None
    return result.simulation.by


def _labelled(result: Comparison, table: pd.DataFrame) -> pd.DataFrame:
    cells = cells_of(table.rename(columns={"n_obs": "window"}))
    return table.assign(label=[cell_name(*cell, result.options.periods_per_year) for cell in cells])


def _costs(result: Comparison, found: Finding, benchmark: str) -> list[Part]:
    table, by = _labelled(result, found.table), _measure(result)
    scale, unit = (1, "") if by == "sharpe" else (100, " (% a year)")
    points = table.assign(cost=scale * table["cost"].fillna(table["median_cost"]), error=scale * table["std_error"])
    labels = (f"{period_name(result.options.periods_per_year)}s of history", f"cost in {MEASURES[by]}{unit}")
    chart = functools.partial(charts.lines, points, "n_obs", "cost", "strategy", error="error", log="x", labels=labels)
    figures = ["on_truth", "estimated", "cost", "std_error", "median_cost"]
    extras = [column for column in ("failures", "note") if table[column].astype(bool).any()]
    return [
        f"The cost of estimation is the {MEASURES[by]} that a rule {'loses' if by == 'sharpe' else 'adds'} by having "
        "estimates in place of the true mean and covariance. It leaves out trading costs, and whatever the rule "
        f"gives up by design. It can be negative where a rule does not aim at this measure. "
        f"The truth assumed is {found.note}; it never changes and has no fat tails.",
        Figure("simulated_cost", f"The cost of estimation over {REPETITIONS:,} simulated histories.", [chart]),
        table_of(
            "simulated_cost",
            f"The true {MEASURES[by]}, annualised, of each rule on the truth and on estimates.",
            found.table,
            table[["label", *figures, *extras]],
            dict.fromkeys(figures, "{:.3f}" if by == "sharpe" else "{:.2%}")
            | {"std_error": "{:.4f}" if by == "sharpe" else "{:.4%}"},
        ),
    ]


def _backtests(result: Comparison, found: Finding, benchmark: str) -> list[Part]:
    table, by = _labelled(result, found.table), _measure(result)
    scale, label = (1, "Sharpe ratio") if by == "sharpe" else (100, "volatility (% a year)")
    points = table.assign(**{column: scale * table[column] for column in ("q05", "median", "q95")})
    chart = functools.partial(charts.intervals, points, "label", "median", "q05", "q95", axis_label=label)
    headings = {"value": "average", "q05": "5th percentile", "q95": "95th percentile"}
    headings["beats_benchmark"] = f"beats {benchmark} in"
    return [
        "Real risk comes in spells, which can favour a short window. So the whole backtest, with its costs and "
        f"constraints, was also run on a fitted DCC-GARCH market with fat tails: {found.note}.",
        Figure(
            "simulated_backtests", "The median, and nine histories in ten.", [chart], min(1 + 0.22 * len(table), 14)
        ),
        table_of(
            "simulated_backtests",
            f"The {MEASURES[by]} over simulated histories, annualised.",
            found.table,
            table[["label", *headings]].rename(columns=headings),
            dict.fromkeys(headings.values(), measure_format(by)) | {headings["beats_benchmark"]: "{:.0%}"},
        ),
    ]


def _break_even(result: Comparison, found: Finding, benchmark: str) -> list[Part]:
    periods = f"{period_name(result.options.periods_per_year)}s"
    table = pd.DataFrame(found.table).astype(dict.fromkeys(["n_obs", "low", "high"], "Int64"))
    return [
        f"The break-even history is how many {periods} a strategy needs before its certainty equivalent, at a risk "
        f"aversion of {result.options.risk_aversion:g}, is above that of {benchmark}. This counts the return that a "
        f"rule gives up, so one with less risk may never break even. The search stops at {SEARCHED_PERIODS:,}."
        + f" {found.note}."
        * bool(found.note),
        ReportTable(
            "break_even",
            f"The history needed to beat {benchmark}, with 95% intervals.",
            table,
            table.rename(columns={"n_obs": periods}),
        ),
    ]


def _finding(result: Comparison, costs: Finding) -> str:
    if costs.table is None:
        return ""
    table, by = _labelled(result, costs.table), _measure(result)
    rows = table[table["label"] == result.leader["label"]].dropna(subset="cost")
    if rows.empty:
        return ""
    row, form = rows.iloc[0], measure_format(by)
    return (
        f"On this market, estimation moves the {MEASURES[by]} of {row['label']} from {form.format(row['on_truth'])} "
        f"to {form.format(row['estimated'])}."
    )
