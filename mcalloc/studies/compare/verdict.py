"""The answer in words. Every claim comes from one ranking, so that no two can disagree."""

from typing import Any, NamedTuple

import pandas as pd

from mcalloc.core.words import shortened
from mcalloc.studies.backtesting.selection import BEST
from mcalloc.studies.compare.labels import date_name
from mcalloc.studies.words import in_words

MEASURES = {"sharpe": "Sharpe ratio", "volatility": "volatility", "tracking_error": "tracking error"}
LEVEL = 0.95


class Verdict(NamedTuple):
    recommendation: str
    certainty: str
    caveats: list[str]
    too_short: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, [self.recommendation, self.certainty, *self.caveats]))


def figure(value: float, by: str) -> str:
    """A volatility under 1% needs another digit."""
    return f"{value:.2f}" if by == "sharpe" else f"{value:.{1 + (value < 0.01)}%}"


def contenders(table: pd.DataFrame) -> pd.DataFrame:
    """The ranked cells that may win, best first."""
    return table[table["ranked"] & (table["breaks"] == "")]


def verdict(table: pd.DataFrame, by: str, benchmark: str, ranking: dict[str, Any]) -> Verdict:
    """`table` is the summary, from best to worst, and `ranking` the `attrs` of the ranking that filled it."""
    field, caveats = contenders(table), [*_excluded(table, by), *ranking["notes"]]
    if (field["strategy"] == benchmark).all():
        but = f" but {benchmark}" if len(field) else ""
        lead = f"There is no winner: every strategy{but} failed, was ruined or broke the constraints."
        return Verdict(lead, "", caveats)
    best, tied = field.iloc[0], field[field["tied_with_best"]]
    lead = f"the {BEST[by]}, {figure(best[by], by)}"
    since = f"from {date_name(ranking['first_date'])}"
    n_beaten = len(field) - len(tied)
    beaten = f"; {n_beaten} of the {len(field)} {_are(n_beaten)} clearly beaten." if n_beaten else "."
    if len(field) == 1:
        score = f"{MEASURES[by]} of {figure(best[by], by)}"
        recommendation = f"The winner by default is {best['label']}, the only candidate, with a {score}."
        certainty = f"It had no rival to beat on the record {since}."
    elif len(tied) == 1:
        recommendation = f"The winner is {best['label']}: it has {lead}."
        others = f"each of the other {len(field) - 1} is" if len(field) > 2 else "the other is"
        certainty = f"At {LEVEL:.0%} confidence, on the record {since}, {others} clearly beaten."
    elif ranking["too_short"]:
        recommendation = (
            f"The record is too short to name a winner. So far {best['label']} has {lead}, which may be luck."
        )
        certainty = (
            f"On the record {since}, {len(tied)} cannot be told apart, but large differences could hide among "
            f"them{beaten} Give more history, or shorter windows, which leave more to test on."
        )
    else:
        recommendation = f"There is no clear winner. {best['label']} has {lead}. {_among_tied(tied)}"
        certainty = (
            f"At {LEVEL:.0%} confidence, on the record {since}, the best is one of {len(tied)} that are tied{beaten}"
        )
    if by == "tracking_error":
        certainty += f" Tracking error is against {benchmark}."
        return Verdict(recommendation, certainty, caveats, ranking["too_short"])
    if best["against_benchmark"] == "worse":
        recommendation += f" But {benchmark} is clearly better than {best['label']}."
    elif benchmark not in set(table["strategy"]) and best[f"{by}_diff"] * (1 if by == "sharpe" else -1) < 0:
        recommendation += f" {benchmark} did better, at {figure(best[by] - best[f'{by}_diff'], by)}, but not clearly."
    certainty += f" {_against_benchmark(table, by, benchmark)}"
    return Verdict(recommendation, certainty, caveats, ranking["too_short"])


def _among_tied(tied: pd.DataFrame) -> str:
    cheapest = tied.iloc[tied["turnover_per_year"].fillna(0).argmin()]
    if cheapest["label"] == tied["label"].iloc[0]:
        return "It also trades least of those tied with it, so it is the one to prefer."
    return (
        f"Of those tied with it, {cheapest['label']} trades least: {cheapest['turnover_per_year']:,.0%} a year against "
        f"{tied['turnover_per_year'].iloc[0]:,.0%}. Either is a sound choice."
    )


def _against_benchmark(table: pd.DataFrame, by: str, benchmark: str) -> str:
    is_benchmark = table["strategy"] == benchmark
    if is_benchmark.any() and not table.loc[is_benchmark, "ranked"].any():
        return f"{benchmark} has no score, so nothing was tested against it."
    rivals = table[table["ranked"] & ~is_benchmark]
    counts = {side: (rivals["against_benchmark"] == side).sum() for side in ("better", "worse")}
    found = [f"{count} of {len(rivals)} {_are(count)} clearly {side}" for side, count in counts.items() if count]
    sentence = f"Against {benchmark} in {MEASURES[by]}, {in_words(found) if found else 'none is shown to differ'}."
    better, leader = contenders(rivals).query("against_benchmark == 'better'")["label"], contenders(table).iloc[0]
    if len(better) and leader["label"] != better.iloc[0]:
        sentence += f" The leader is not shown to beat it, but {better.iloc[0]} is."
    return sentence


def _are(count: int) -> str:
    return "is" if count == 1 else "are"


def _excluded(table: pd.DataFrame, by: str) -> list[str]:
    """A cell that would have led is named with what it broke."""
    broken = table[table["ranked"] & (table["breaks"] != "")]
    if broken.empty:
        return []
    # A strategy may have kept to them on another window.
    names = broken["label"].where(broken["strategy"].isin(contenders(table)["strategy"]), broken["strategy"])
    sentence = f"{in_words(shortened(names.unique()))} broke the constraints, and so cannot win."
    first, sign = broken.iloc[0], 1 if by == "sharpe" else -1
    if not (sign * contenders(table)[by] >= sign * first[by]).any():
        sentence += f" {first['label']} reached {figure(first[by], by)} only with {first['breaks']}."
    return [sentence]
