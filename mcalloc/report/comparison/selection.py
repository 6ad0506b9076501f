"""What choosing from the past alone would have earned, and how much choosing flatters the leader."""

import functools

import pandas as pd

from mcalloc.report.comparison.performance import wealth_chart
from mcalloc.report.comparison.tables import measure_format, record_of, table_of
from mcalloc.report.document import Figure, Part, Section
from mcalloc.studies.backtesting.selection import BEST
from mcalloc.studies.compare.labels import date_name
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.summary import cells_of
from mcalloc.studies.compare.verdict import MEASURES, figure

_WALK = "choosing from the past"


def finding(result: Comparison) -> str:
    (walk, overfitting), by = result.selection, result.rank_by
    if walk is None:
        text = (
            "No choice could be replayed. That takes two candidates, and a record of over a year and over 24 periods."
        )
    else:
        series = _series(result)
        records = {label: record_of(result, returns) for label, returns in series.items()}
        own = records.pop(_WALK)
        others = " and ".join(f"{figure(record[by], by)} for {label}" for label, record in records.items())
        text = (
            f"Switching each year to the {BEST[by]} so far would have earned {own['compound_return']:.1%} a year from "
            f"{date_name(series[_WALK].index[0])}, with a {MEASURES[by]} of {figure(own[by], by)} against {others}."
        )
    if overfitting is not None:
        text += (
            f" The best on one half of the record is below the median on the other in {overfitting.probability:.0%} of "
            "trials; luck alone gives 50%."
        )
    return text


def selection(result: Comparison) -> Section | None:
    (walk, overfitting), by = result.selection, result.rank_by
    parts: list[Part] = []
    if walk is not None:
        series = _series(result)
        records = pd.DataFrame([{"label": name} | record_of(result, x) for name, x in series.items()])
        table = result.summary()
        labels = dict(zip(cells_of(table), table["label"], strict=True))
        choices = walk.choices.reset_index(names="date")
        shown = choices[["date"]].assign(label=[labels[cell] for cell in cells_of(choices)], so_far=choices[by])
        same = " Every choice was today's leader, so their lines coincide." * bool(
            (shown["label"] == result.leader["label"]).all()
        )
        parts += [
            "The leader was picked with the whole record in view. Here each year's choice reads only the results "
            "until then, and pays for the switch.",
            Figure("walk_forward", f"The growth of 1.{same}", [functools.partial(wealth_chart, series)]),
            table_of("walk_forward", "Annualised, from the first choice on.", records, records),
            table_of(
                "choices",
                f"Each change of choice, with the {MEASURES[by]} that earned it. The file has every year.",
                choices,
                shown[shown["label"] != shown["label"].shift()],
                {"so_far": measure_format(by)},
            ),
        ]
    if overfitting is not None:
        row = overfitting.summary()
        headings = {
            "probability": "probability of overfitting",
            "in_sample": "where it was chosen",
            "out_of_sample": "on the other half",
            "deflated_sharpe": "deflated Sharpe ratio",
        }
        forms = ["{:.0%}", measure_format(by), measure_format(by), "{:.0%}"]
        parts += [
            "The record is also halved in many ways. The probability of overfitting is how often the best on one half "
            "is below the median on the other: it is about 50% where the strategies are equally good. The deflated "
            "Sharpe ratio is the confidence that the highest Sharpe ratio is above what the best of so many "
            "worthless strategies would show.",
            table_of(
                "overfitting",
                f"The two middle figures are the chosen strategy's average {MEASURES[by]}.",
                row,
                row[list(headings)].rename(columns=headings),
                dict(zip(headings.values(), forms, strict=True)),
            ),
        ]
    return Section("Choosing without hindsight", parts) if parts else None


def _series(result: Comparison) -> dict[str, pd.Series]:
    """The walk, today's leader and the benchmark, from the first date on which all are invested."""
    walk, leader = result.selection.walk_forward, result.leader
    assert walk is not None
    series = {_WALK: walk.returns(), leader["label"]: result.backtest.returns(leader["strategy"], leader["window"])}
    if leader["strategy"] != result.benchmark:
        series[result.benchmark] = result.benchmark_returns
    start = max(walk.returns().index[0], result.first_date)
    return {label: returns.loc[start:] for label, returns in series.items()}
