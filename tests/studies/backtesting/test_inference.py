import numpy as np
import pytest

import mcalloc as mc
from mcalloc.studies.backtesting.inference import Bootstrap


def clustered(n_samples, n_periods, n_series, seed):
    """Identically distributed, correlated GARCH(1, 1) series with Student-t shocks."""
    rng = np.random.default_rng(seed)
    shape = (n_periods + 100, n_samples)
    shocks = (rng.normal(size=(*shape, 1)) + rng.normal(size=(*shape, n_series))) / np.sqrt(2)
    shocks *= np.sqrt(4 / rng.chisquare(6, (*shape, 1)))
    variance = np.ones((n_samples, n_series))
    for row in shocks:
        row *= np.sqrt(variance)
        variance = 0.1 + 0.08 * row**2 + 0.82 * variance
    return 0.15 + shocks[100:].swapaxes(0, 1)


@pytest.mark.parametrize("measure", ["sharpe", "volatility"])
def test_a_five_percent_test_rejects_about_five_percent(measure):
    samples = clustered(1500, 240, 2, seed=0)
    p_values = [
        Bootstrap.of(series, measure, np.array([[0, 1]]), seed).p_values() for seed, series in enumerate(samples)
    ]
    assert 0.03 <= np.mean(np.array(p_values) <= 0.05) <= 0.07


def test_adjusted_p_values_hold_the_chance_of_any_false_finding():
    pairs = np.column_stack([np.arange(1, 7), np.zeros(6, int)])
    tests = [Bootstrap.of(series, "sharpe", pairs, seed) for seed, series in enumerate(clustered(500, 240, 7, seed=1))]
    assert np.mean([test.p_values().min() <= 0.05 for test in tests]) > 0.14
    assert 0.025 <= np.mean([test.adjusted_p_values().min() <= 0.05 for test in tests]) <= 0.075


def test_errors_match_the_gaussian_formulas():
    series = np.random.default_rng(0).multivariate_normal([0.5, 0.5], [[1, 0.6], [0.6, 1]], 90_000)
    pairs = np.array([[0, 1], [0, -1]])
    sharpe, volatility = (Bootstrap.of(series, measure, pairs, 0).errors * 300 for measure in ("sharpe", "volatility"))
    np.testing.assert_allclose(sharpe, np.sqrt([0.8 + 0.25 * 0.64, 1 + 0.25 / 2]), rtol=0.1)
    np.testing.assert_allclose(volatility, np.sqrt([0.64, 0.5]), rtol=0.1)


def test_intervals_stay_informative_under_long_spells_of_volatility():
    rng = np.random.default_rng(0)
    spells = np.repeat(rng.choice([1.0, 2.0], 20), 100)
    series = (spells * rng.normal(size=2000))[:, None] * [1, 0.5]
    test = Bootstrap.of(series + 0.2 * rng.normal(size=(2000, 2)), "volatility", np.array([[0, -1], [0, 1]]), 0)
    assert 0.08 < test.margins(0.95)[0] < 0.25  # the 20 spells alone give about 0.13
    assert test.p_values()[1] < 0.001


def test_compare_and_ranking_find_a_real_difference_and_no_false_one(make_returns):
    returns = make_returns(400, 6)
    equal = mc.Strategy(mc.EqualWeight())
    result = mc.backtest(returns, {"1/N": equal, "twin": equal, "calm": mc.Strategy(mc.MinVariance())}, [60, 120])
    table, summary = (
        result.compare("1/N").set_index(["strategy", "window"]),
        result.summary().set_index(["strategy", "window"]),
    )
    assert (table.loc["twin"].filter(like="_p") == 1).all(axis=None)
    assert table["volatility_p"]["calm", 120] <= table["volatility_p_adjusted"]["calm", 120] < 0.01
    for measure in ("sharpe", "volatility"):
        assert table[f"{measure}_diff"]["calm", 60] == pytest.approx(
            summary[measure]["calm", 60] - summary[measure]["1/N", 60]
        )
    ranking = result.ranking("volatility")
    assert ranking["strategy"][0] == "calm"
    assert not ranking.query("strategy != 'calm'")["tied_with_best"].any()
    assert ((ranking["low"] < ranking["volatility"]) & (ranking["volatility"] < ranking["high"])).all()
    assert len(result.compare(("calm", 60))) == 5


def test_too_few_periods_are_not_tested(make_returns):
    result = mc.backtest(make_returns(40, 6), mc.Strategy(mc.EqualWeight()), [12, 24])
    with pytest.raises(mc.EstimationError, match="16 periods out of sample"):
        result.ranking()
