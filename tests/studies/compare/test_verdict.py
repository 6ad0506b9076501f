import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.studies.compare.verdict import verdict


def words(tied, *, too_short=False, against=("", "", ""), breaks=("", "", ""), notes=()):
    table = pd.DataFrame({"strategy": ["a", "b", "1/N"], "sharpe": [0.9, 0.7, 0.5], "turnover_per_year": [2, 1, 0.2]})
    table = table.assign(label=table["strategy"], ranked=True, tied_with_best=tied, against_benchmark=against)
    ranking = {"too_short": too_short, "notes": list(notes), "first_date": pd.Timestamp("2000-01-31")}
    return str(verdict(table.assign(breaks=breaks), "sharpe", "1/N", ranking))


def test_a_winner_is_one_that_nothing_ties():
    said = words([True, False, False], against=("better", "", ""))
    assert "The winner is a" in said and "1 of 2 is clearly better" in said


def test_advice_among_ties_names_only_the_tied():
    said = words([True, True, False])
    assert "no clear winner" in said and "b trades least" in said and "1 of the 3 is clearly beaten" in said


def test_a_short_record_gets_no_advice():
    said = words([True, True, True], too_short=True, notes=["It starts late."])
    assert "too short" in said and "trades least" not in said and said.endswith("It starts late.")


def test_a_lone_candidate_is_not_said_to_have_beaten_anything():
    said = words([True, False, False], breaks=("", "a weight of 70%", "a weight of 25%"))
    assert "winner by default is a" in said and "beaten" not in said


def test_a_breach_on_one_window_does_not_bar_the_others():
    table = pd.DataFrame({"strategy": "a", "label": ["a on 2 days", "a on 3 days"], "breaks": ["", "a weight of 90%"]})
    table = table.assign(sharpe=[0.9, 0.7], ranked=True, tied_with_best=[True, False], against_benchmark="")
    said = verdict(table.assign(sharpe_diff=-0.1), "sharpe", "SPY", {"too_short": False, "notes": [], "first_date": 0})
    assert said.recommendation.endswith("SPY did better, at 1.00, but not clearly.")
    assert said.caveats == ["a on 3 days broke the constraints, and so cannot win."]


def test_with_only_the_benchmark_left_there_is_no_winner():
    assert "no winner" in words([False, False, True], breaks=("a weight of 80%", "a weight of 70%", ""))


@pytest.fixture(scope="module")
def one_calm_asset(returns):
    return returns * [0.05, 1, 1, 1]


@pytest.mark.slow
def test_a_strategy_that_breaks_the_constraints_cannot_win(one_calm_asset):
    result = mc.compare(one_calm_asset, ["sample", "inverse-volatility"], 24, bounds=(0, 0.4), rank_by="volatility")
    table = result.summary().set_index("strategy")
    assert table["volatility"].idxmin() == "inverse-volatility"
    assert result.leader["strategy"] == "sample" and not table.loc["inverse-volatility", "tied_with_best"]
    largest = result.backtest.weights("inverse-volatility", 24).max(axis=None)
    assert "cannot win" in result.verdict and f"only with a weight of {largest:.1%}" in result.verdict
    assert "inverse-volatility" not in set(result.tables["choices"]["strategy"])


@pytest.mark.parametrize(
    ("limits", "breach"),
    [
        ({"groups": {"calm": mc.Group(["A0"], upper=0.5)}}, "an exposure to calm of"),
        ({"asset_bounds": {"A1": (0.2, 1)}}, "a weight of"),
        ({"max_turnover": 0.001}, "a turnover of"),
        ({"budget": 0.5}, "a total weight of 100.0%"),
        ({"benchmark": dict.fromkeys(["A0", "A1", "A2", "A3"], 3), "active_bounds": (-0.1, 0.1)}, "an active weight"),
        ({"long_only": True, "max_leverage": 1}, ""),
    ],
)
def test_each_kind_of_constraint_is_checked(one_calm_asset, limits, breach):
    table = mc.compare(one_calm_asset, "inverse-volatility", 24, **limits).summary().set_index("strategy")
    found = table.loc["inverse-volatility", "breaks"]
    assert found.startswith(breach) and bool(found) == bool(breach)


def test_a_late_first_investment_moves_the_common_start(returns):
    def late(window):
        if window.index[-1] < returns.index[40]:
            raise ValueError("not yet")
        return np.full(4, 0.25)

    result = mc.compare(returns, {"sample": "sample", "late": mc.External(late)}, 24, rank_by="volatility")
    assert result.first_date == returns.index[41] and f"start at {returns.index[41].date()}" in result.verdict
    volatility = result.summary().set_index("strategy")["volatility"]
    assert volatility["late"] == pytest.approx(volatility["1/N"])


@pytest.mark.parametrize("seed", range(4))
def test_nothing_that_the_benchmark_beats_or_that_beats_it_is_tied_with_it(make_returns, seed):
    table = mc.compare(make_returns(120, 4, seed) * [0.3, 1, 1, 2], "sample", [24, 48]).summary()
    benchmark_is_tied = table.loc[table["strategy"] == "1/N", "tied_with_best"].item()
    assert not (benchmark_is_tied and (table["against_benchmark"] == "better").any())
    assert not (table["tied_with_best"] & (table["against_benchmark"] == "worse")).any()


@pytest.mark.slow
def test_the_workbook_parts_equal_weights_from_the_best(shared_panels):
    path = shared_panels / "../user_files/multi_asset_etf_data.xlsx"
    if not path.exists():
        pytest.skip("the workbook is not beside the study panels")
    result = mc.compare(path, ["sample", "ledoit-wolf"], sheet="total returns")
    assert not result.summary().set_index("strategy").loc["1/N", "tied_with_best"]
    assert "4 of 4 are clearly better" in result.verdict and "in SHV" in result.watch[0]
