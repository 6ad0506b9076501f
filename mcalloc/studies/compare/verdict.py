"""The answer in words, claiming no more than the tests show."""

import pandas as pd

from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.words import in_words

MEASURES = {"sharpe": "Sharpe ratio", "volatility": "volatility"}
SIGNIFICANCE = 0.05


def labels(table: pd.DataFrame) -> pd.Series:
    """Each row's strategy, with its window if it has several."""
    several = table.groupby("strategy")["window"].transform("nunique") > 1
    return table["strategy"].mask(several, table["strategy"] + " (" + table["window"].astype(str) + ")")


def verdict(table: pd.DataFrame, by: str) -> str:
    ranked = table.assign(label=labels(table)).dropna(subset="p_against_best")
    if (ranked["strategy"] == EQUAL_WEIGHT).all():
        return f"There is no winner: every strategy but {EQUAL_WEIGHT} failed or was ruined."
    best, n_tied = ranked.iloc[0], ranked["tied_with_best"].sum() - 1
    figure = f"lowest volatility, {best[by]:.1%}" if by == "volatility" else f"highest Sharpe ratio, {best[by]:.2f}"
    if n_tied:
        tied = "no other can" if n_tied == len(ranked) - 1 else f"{n_tied} of the other {len(ranked) - 1} cannot"
        lead = f"There is no clear winner. The {figure}, belongs to {best['label']}, but {tied} be told from it."
        return f"{lead} {benchmark_verdict(table)}"
    lead = f"The winner is {best['label']}: it has the {figure}, by more than chance explains."
    return f"{lead} {benchmark_verdict(table)}"


def benchmark_verdict(table: pd.DataFrame) -> str:
    rivals, counts = table[table["strategy"] != EQUAL_WEIGHT], []
    for measure, name in MEASURES.items():
        gaps = rivals.loc[rivals[f"{measure}_p_adjusted"] <= SIGNIFICANCE, f"{measure}_diff"]
        sides = {"higher": (gaps > 0).sum(), "lower": (gaps < 0).sum()}
        found = [f"{side} in {count} of {len(rivals)}" for side, count in sides.items() if count]
        counts.append(f"the {name} is clearly {in_words(found)}" if found else f"the {name} never clearly differs")
    return f"Against {EQUAL_WEIGHT}, {', and '.join(counts)}."
