import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.studies.compare.defaults import default_strategies, default_windows
from mcalloc.studies.compare.names import TERMS
from mcalloc.studies.compare.options import Options
from mcalloc.studies.compare.simulation import _complete_block
from mcalloc.studies.compare.strategies import build_strategies
from mcalloc.studies.compare.verdict import verdict

NAMES = ["<script>", "=SUM(A1)", "$x^$", "plain"]


@pytest.fixture(scope="module")
def returns(make_returns):
    return make_returns(120, 4).set_axis(NAMES, axis="columns")


@pytest.fixture(scope="module")
def result(returns):
    return mc.compare(returns, {"<b>$y^$": "sample"}, [3, 24, 48], cost_bps=10, risk_free=0.001, simulate=True)


def least_variance(rows):
    direction = np.linalg.solve(rows.cov(), np.ones(rows.shape[1]))
    return direction / direction.sum()


def test_the_summary_is_the_backtest_in_order_with_failures_last(returns, result):
    table = result.summary()
    plain = mc.backtest(returns, mc.Strategy(mc.MinVariance()), [24, 48], cost_bps=10, risk_free=0.001).summary()
    ours = table[table["strategy"] != "1/N"].set_index("window")
    np.testing.assert_allclose(ours.loc[[24, 48], "sharpe"], plain["sharpe"])
    assert table["volatility"].dropna().is_monotonic_increasing
    assert (table["strategy"] == "1/N").sum() == 1
    assert table.iloc[-1][["window", "failures", "tied_with_best"]].tolist() == [3, 72, False]


def test_a_bare_estimator_shares_the_constraints(returns):
    weights = mc.compare(returns, {"own": mc.LedoitWolf(), "named": "ledoit-wolf"}, [24], bounds=(0.2, 0.3)).weights
    np.testing.assert_allclose(weights["own", 24], weights["named", 24])
    assert weights["own", 24].max() == pytest.approx(0.3)


def test_todays_weights_come_from_the_last_window(returns, result):
    np.testing.assert_allclose(result.weights["<b>$y^$", 24], least_variance(returns[-24:]))
    assert result.weights["<b>$y^$", 3].isna().all()


def test_todays_weights_leave_out_assets_without_a_full_window(returns):
    ragged = returns.copy()
    ragged.iloc[-10:, 0] = np.nan
    result = mc.compare(ragged, "sample", 24)
    np.testing.assert_allclose(result.weights["sample", 24], [0, *least_variance(ragged.iloc[-24:, 1:])])
    assert result.tables["failures"]["delistings"].tolist() == [1, 1]


def test_names_stay_text_everywhere(result, tmp_path):
    page = result.write(tmp_path).read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page and "<b>" not in page + result._repr_html_()
    assert set(pd.read_csv(tmp_path / "weights.csv")["asset"]) == {"<script>", "'=SUM(A1)", "$x^$", "plain"}


def test_the_simulation_says_what_truth_it_assumed(result):
    assert "BayesStein and QuadraticInverse" in result.report.sections[-1].parts[1]
    costs = result.tables["simulated_cost"].set_index(["strategy", "n_obs"])["cost"]
    assert costs["<b>$y^$", 24] > costs["<b>$y^$", 48] > 0
    assert result.tables["break_even"]["strategy"].tolist() == ["<b>$y^$"]


def test_a_wide_ragged_market_is_cut_down_openly(make_returns):
    wide = make_returns(60, 80)
    wide.iloc[-1, :10] = wide.iloc[:20, 10:] = np.nan
    block, words = _complete_block(wide, 24, seed=0)
    assert block.shape == (40, 50) and block.notna().all(axis=None)
    assert "a random 50 of the 70" in words


@pytest.mark.parametrize(("p", "words"), [(0.01, "The winner is a"), (0.3, "no clear winner"), (np.nan, "no winner")])
def test_the_verdict_claims_only_what_the_tests_show(p, words):
    table = pd.DataFrame({"strategy": ["a", "1/N"], "window": 24, "sharpe": [0.9, 0.5], "sharpe_diff": 0.4})
    table = table.assign(p_against_best=[1 + 0 * p, np.nan_to_num(p)], tied_with_best=[True, p > 0.05])
    assert words in verdict(table.assign(sharpe_p_adjusted=p, volatility_diff=0, volatility_p_adjusted=1), "sharpe")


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


def test_every_short_name_builds():
    names = [name + "=1" * term.value.startswith("=") for name, term in TERMS.items()]
    built = build_strategies(Options(names, market_weights=[1, 1, 1, 1]), NAMES)
    assert list(built) == [*names, "1/N"]
    combined, _ = build_strategies(Options("mean-variance=3+james-stein+oas+blend=0.2"), NAMES).values()
    assert (combined.rule.weight, combined.rule.rule.risk_aversion) == (0.2, 3)
    assert (type(combined.estimator.mean), type(combined.estimator.cov)) == (mc.JamesStein, mc.OAS)


def test_an_assets_own_bounds_replace_the_common_ones():
    options = Options("sample", long_only=True, bounds=(-1, 0.5), asset_bounds={"plain": (0.1, 0.2)})
    limits = build_strategies(options, NAMES)["sample"].bind(NAMES).rule.constraints
    np.testing.assert_array_equal([limits.lower, limits.upper], [[0, 0, 0, 0.1], [0.5, 0.5, 0.5, 0.2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_bp": 1}, "did you mean 'cost_bps'"),
        ({"strategies": "ledoit-wolfe"}, "did you mean 'ledoit-wolf'"),
        ({"strategies": "oas+sample"}, "more than one covariance"),
        ({"strategies": "bayes+oas"}, "no other estimator"),
        ({"strategies": "target-return"}, "takes one number"),
        ({"strategies": {"a": mc.Strategy(mc.MinVariance())}, "long_only": True}, "already built"),
        ({"windows": "expanding"}, "add a number"),
        ({"windows": 110}, "too few to test"),
        ({"unit": "percent"}, "for reading files"),
        ({"risk_free_column": "RF"}, "no column 'RF'"),
    ],
)
def test_bad_options_are_named(returns, options, message):
    with pytest.raises(mc.McallocError, match=message):
        mc.compare(returns, **{"strategies": "sample"} | options)
