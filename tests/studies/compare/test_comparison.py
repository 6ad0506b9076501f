import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.studies.compare.defaults import default_strategies, default_windows
from mcalloc.studies.compare.simulation import complete_block

NAMES = ["<script>", "=SUM(A1)", "$x^$", "Schäfer"]
LABEL = "<b>$y^$"


@pytest.fixture(scope="module")
def awkward(returns):
    return returns.set_axis(NAMES, axis="columns")


@pytest.fixture(scope="module")
def result(awkward):
    return mc.compare(awkward, {LABEL: "sample"}, [3, 24, 48], cost_bps=10, risk_free=0.001)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return result.write(tmp_path_factory.mktemp("comparison")).parent


@pytest.mark.slow
def test_the_summary_is_the_backtest_in_order_with_failures_last(returns, result):
    table = result.summary()
    plain = mc.backtest(returns, mc.Strategy(mc.MinVariance()), [24, 48], cost_bps=10, risk_free=0.001).summary()
    ours = table[table["strategy"] != "1/N"].set_index("window")
    np.testing.assert_allclose(ours.loc[[24, 48], "sharpe"], plain["sharpe"])
    np.testing.assert_allclose(ours.loc[[24, 48], "turnover_per_year"], 12 * plain["turnover"])
    assert table["volatility"].dropna().is_monotonic_increasing
    assert (table["strategy"] == "1/N").sum() == 1
    assert table.iloc[-1][["window", "failures", "tied_with_best"]].tolist() == [3, 72, False]
    assert "Unranked" in result.verdict


def test_compound_and_calendar_year_returns_multiply_up_to_final_wealth(result):
    final = (1 + result.backtest.returns(LABEL, 24)).prod()
    row = result.summary().set_index(["strategy", "window"]).loc[LABEL, 24]
    years = result.tables["calendar_years"].query("strategy == @LABEL and window == 24")
    assert (1 + row["compound_return"]) ** 6 == pytest.approx(final)
    assert years["year"].tolist() == list(range(1994, 2000))
    assert (1 + years["return"]).prod() == pytest.approx(final)


def test_concentration_is_that_of_the_weights(result):
    table, weights = result.summary().set_index(["strategy", "window"]), result.backtest.weights(LABEL, 24)
    assert table.loc[("1/N", 3), ["largest_weight", "effective_assets"]].tolist() == pytest.approx([0.25, 4])
    weight, asset, date = table.loc[(LABEL, 24), ["largest_weight", "largest_asset", "largest_date"]]
    assert weight == weights.max(axis=None) == weights.loc[date, asset]


def test_todays_weights_come_from_the_last_window(awkward, result, least_variance):
    np.testing.assert_allclose(result.weights[LABEL, 24], least_variance(awkward[-24:]))
    assert result.weights[LABEL, 3].isna().all()
    # At the least variance, each asset's share of risk is its weight.
    today = result.tables["weights"].query("strategy == @LABEL and window == 24")
    np.testing.assert_allclose(today["risk_contribution"], today["weight"])


def test_names_stay_text_everywhere(result, folder):
    page = (folder / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page and "<b>" not in page + result._repr_html_()
    assert set(pd.read_csv(folder / "weights.csv")["asset"]) == {"<script>", "'=SUM(A1)", "$x^$", "Schäfer"}


def test_excel_is_told_that_the_tables_are_utf8(folder):
    assert (folder / "weights.csv").read_bytes().startswith(b"\xef\xbb\xbfstrategy,")


def test_the_report_opens_with_what_a_committee_needs(result, folder):
    first_screen = (folder / "report.html").read_text("utf-8").partition("<nav>")[0]
    for words in ("Recommendation", "How sure", "Without hindsight", "What to watch", " months"):
        assert words in first_screen
    walk = result.backtest.walk_forward("volatility").returns()
    assert f"a volatility of {walk.std() * 12**0.5:.1%}" in first_screen


def test_an_asset_that_ends_is_sold_counted_and_its_crash_listed(returns, least_variance):
    ragged = returns.copy()
    ragged.iloc[60:, 0], ragged.iloc[59, 0] = np.nan, -0.6
    result = mc.compare(ragged, "sample", 24)
    np.testing.assert_allclose(result.weights["sample", 24], [0, *least_variance(ragged.iloc[-24:, 1:])])
    tables = result.tables
    assert tables["failures"]["delistings"].tolist() == [1, 1]
    assert tables["investable"]["investable"].iloc[[0, -1]].tolist() == [4, 3]
    assert tables["largest_moves"].iloc[0].tolist() == ["A0", ragged.index[59], -0.6]
    assert "under half of the rebalances" in repr(result) and "A0 moved -60%" in repr(result)


def test_columns_of_two_levels_are_assets(returns):
    result = mc.compare(pd.concat({"Close": returns}, axis="columns"), "sample", 24)
    assert result.tables["weights"]["asset"].unique().tolist() == returns.columns.tolist()


def test_a_bare_array_needs_only_the_periods_a_year(returns, result):
    plain = mc.compare(returns.to_numpy(), "sample", [24, 48], periods_per_year=12)
    np.testing.assert_allclose(plain.weights["sample", 24], result.weights[LABEL, 24])
    assert "calendar_years" not in plain.tables and "row 48" in plain.verdict


def test_costless_trading_and_leverage_are_flagged(returns):
    watch = " ".join(mc.compare(returns, "mean-variance=1", 24, benchmark="mean-variance=0.9").watch)
    assert "no costs were charged" in watch and "times wealth" in watch and "risk-free rate as zero" in watch


@pytest.mark.slow
def test_estimation_costs_each_rule_against_itself_on_the_truth(returns):
    result = mc.compare(returns, "sample", 24, simulate=True)
    costs = result.tables["simulated_cost"].set_index("strategy")
    cov = np.asarray(mc.GaussianMarket.fit(returns).cov)
    least = np.sqrt(12 / np.linalg.solve(cov, np.ones(4)).sum())
    # The variance of the sample's portfolio over the least is 1 + (N − 1)/(T − N + 1) × F(N − 1, T − N + 1).
    ratio = np.sqrt(1 + 3 / 21 * np.random.default_rng(0).f(3, 21, 10**6)).mean()
    assert costs.loc["sample", "on_truth"] == pytest.approx(least)
    assert costs.loc["sample", "cost"] == pytest.approx(least * (ratio - 1), abs=5 * costs.loc["sample", "std_error"])
    assert costs.loc["1/N", "cost"] == 0
    assert result.tables["break_even"]["strategy"].tolist() == ["sample"]
    assert "simulated_backtests" not in result.tables
    assert "BayesStein and QuadraticInverse" in result.report.sections[-1].parts[1]


@pytest.mark.slow
def test_weekly_data_are_also_backtested_on_simulated_histories(make_returns):
    weekly = (make_returns(300, 4) * [0.1, 0.5, 0.5, 0.5]).set_axis(
        pd.date_range("2015-01-02", periods=300, freq="W-FRI")
    )
    strategies = {"sample": "sample", "fixed": {"A0": 1}}
    result = mc.compare(weekly, strategies, 52, rank_by="volatility", rebalance="quarterly", simulate=True)
    table = result.tables["simulated_backtests"].set_index("strategy")
    assert table.index.tolist() == ["sample", "1/N"] and table.loc["sample", "beats_benchmark"] > 0.9
    real = result.summary().set_index("strategy")["volatility"]
    np.testing.assert_allclose(table["median"], real[table.index], rtol=0.25)
    assert "Left out" in result.report.sections[-1].parts[0]


def test_what_cannot_be_simulated_is_said_and_loses_nothing_else(returns):
    result = mc.compare(returns, {"fixed": {"A0": 1}}, 24, simulate=True)
    assert "break-even history was not simulated" in result.report.sections[-1].finding
    assert result.tables["simulated_cost"]["strategy"].tolist() == ["1/N"]


def test_a_wide_ragged_market_is_cut_down_openly(make_returns):
    wide = make_returns(60, 80)
    wide.iloc[-1, :10] = wide.iloc[:20, 10:] = np.nan
    block, words = complete_block(wide, 24, seed=0)
    assert block.shape == (40, 50) and block.notna().all(axis=None)
    assert "a random 50 of the 70" in words


@pytest.mark.parametrize(
    ("shape", "windows"),
    [
        ((660, 48, 12), [60, 120, 240]),
        ((660, 10, 12), [36, 60, 120]),
        ((1257, 500, 252), [126, 252, 504]),
        ((312, 10, 52), [52, 104, 156]),
        ((71, 12, 12), [17, 35]),
    ],
)
def test_default_windows_suit_the_data(shape, windows):
    assert default_windows(*shape) == windows


def test_the_sample_covariance_is_left_out_where_it_cannot_work():
    assert "sample" in default_strategies(48, 60) and "sample" not in default_strategies(48, 48)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_bp": 1}, "did you mean 'cost_bps'"),
        ({"strategies": "ledoit-wolfe"}, "did you mean 'ledoit-wolf'"),
        ({"strategies": "oas+sample"}, "more than one covariance"),
        ({"strategies": "bayes+oas"}, "no other estimator"),
        ({"strategies": "target-return"}, "takes one value"),
        ({"strategies": "hierarchical-risk-parity=complete"}, "'single' or 'ward'"),
        ({"strategies": "forecast"}, "needs forecasts="),
        ({"strategies": {"a": mc.Strategy(mc.MinVariance())}, "long_only": True}, "already built"),
        ({"strategies": {"a": len}}, "an External"),
        ({"windows": "expanding"}, "add a number"),
        ({"windows": 110}, "too few to test"),
        ({"unit": "percent"}, "for reading files"),
        ({"risk_free_column": "RF"}, "no column 'RF'"),
        ({"benchmark": "SPY"}, "not a strategy, a column or a file"),
        ({"benchmark": "sample"}, "needs one to compare with"),
        ({"active_bounds": (-0.1, 0.1)}, "needs weights by asset"),
        ({"budget": "some"}, "or 'free'"),
        ({"holdings": {"A0": 60, "A1": 40}}, "holdings sum to 100"),
        ({"holdings": {"A0": 0.6, "Z": 0.4}}, "'Z'"),
    ],
)
def test_bad_options_are_named(returns, options, message):
    with pytest.raises(mc.McallocError, match=message):
        mc.compare(returns, **{"strategies": "sample", "windows": 24} | options)
