"""Conclusions on a market that is itself an estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize

import mcalloc as mc
from mcalloc.studies.simulation.fit_error import inefficiency_bounds

N = 8
SCALES = np.linspace(0.03, 0.08, N)
COV, EQUAL = np.outer(SCALES, SCALES) * (0.6 + 0.4 * np.eye(N)), np.full(N, 1 / N)
TRADES = linalg.null_space(np.ones((1, N)))


def mean_with(delta, gamma):
    """Means under which the best trade away from 1/N has a Sharpe ratio of `delta`."""
    tilt = np.cos(2.0 * np.arange(N))
    alphas = tilt @ TRADES
    return gamma * COV @ EQUAL + delta * tilt / np.sqrt(alphas @ np.linalg.solve(TRADES.T @ COV @ TRADES, alphas))


def answers(rule, mean, gamma, n_periods, n_fits):
    rng, rows = np.random.default_rng(0), []
    strategies = {"optimised": mc.Strategy(rule), "1/N": mc.Strategy(mc.EqualWeight())}
    for _ in range(n_fits):
        market = mc.GaussianMarket.fit(rng.multivariate_normal(mean, COV, n_periods))
        rows.append(mc.break_even(market, strategies, "1/N", gamma, n_reps=200).summary())
    return pd.concat(rows)


@pytest.mark.parametrize("delta", [0, 0.3])
@pytest.mark.parametrize(("gamma", "dof"), [(3, 1e6), (50, 1e6), (3, 6), (50, 6)])
def test_the_interval_for_the_benchmarks_inefficiency_covers(delta, gamma, dof):
    rng, mean = np.random.default_rng(0), mean_with(delta, gamma)
    rows = rng.multivariate_normal(0 * mean, COV, (400, 120)) * np.sqrt((dof - 2) / rng.chisquare(dof, (400, 120, 1)))
    low, high = np.transpose([inefficiency_bounds(mean + each, TRADES, EQUAL, gamma) for each in rows])
    assert np.mean((low <= delta**2) & (delta**2 <= high)) > (0.89 if dof > 100 else 0.83)


@pytest.mark.slow
def test_break_even_reaches_never_where_equal_weights_are_best():
    table = answers(mc.MeanVariance(3), mean_with(0, 3), 3, 120, 60)
    assert table["high"].isna().mean() >= 0.85  # 97.5% in theory
    assert table["note"].str.contains("120 periods that the market was fitted to allow .* to never").any()


@pytest.mark.slow
def test_break_even_covers_a_finite_truth(exact_cost):
    truth = mc.GaussianMarket(mean_with(0.25, 3), COV)
    root = optimize.brentq(lambda t: exact_cost(truth, t, 3) - 0.25**2 / 6, 20, 1e5)
    table = answers(mc.MeanVariance(3), truth.mean, 3, 660, 60)
    assert ((table["low"] <= root) & ~(table["high"] < root)).mean() >= 0.83  # 95% in theory
    assert table["high"].notna().mean() > 0.8


@pytest.mark.slow
def test_a_lead_that_rests_on_noise_in_one_trade_may_be_never():
    # Some trade is clearly worth making, but minimum variance ties with 1/N.
    safest = np.linalg.solve(COV, np.ones(N))
    step, mean = safest / safest.sum() - EQUAL, mean_with(0.6, 3)
    lead = mean @ step - 1.5 * (step @ COV @ (step + 2 * EQUAL))
    table = answers(mc.MinVariance(), mean - lead * COV @ step / (step @ COV @ step), 3, 240, 10)
    assert table["n_obs"].notna().any()
    assert table["high"].isna().sum() >= 8


@pytest.mark.slow
def test_a_history_with_too_few_rows_gives_no_interval():
    row = answers(mc.MeanVariance(3), mean_with(0.3, 3), 3, 8, 1).iloc[0]
    assert np.isnan([row["low"], row["high"]]).all()
    assert "too few" in row["note"]


@pytest.mark.slow
def test_an_infinite_cost_has_no_break_even(market):
    strategies = {"tangency": mc.Strategy(mc.MaxSharpe()), "1/N": mc.Strategy(mc.EqualWeight())}
    row = mc.break_even(market, strategies, "1/N", 0.5, n_reps=500).summary().iloc[0]
    assert np.isnan([row["n_obs"], row["low"], row["high"]]).all()
    assert "infinite" in row["note"]


def test_a_half_life_is_not_tuned_where_the_truth_stands_still(market):
    with pytest.raises(mc.InputError, match=r"does not move.*GarchMarket"):
        mc.tune(market, mc.Strategy(mc.MinVariance(), mc.Exponential(63)), 250, 3)


@pytest.mark.slow
def test_break_even_keeps_to_the_sizes_that_a_bootstrap_allows():
    market = mc.BootstrapMarket(np.random.default_rng(0).multivariate_normal(mean_with(2, 3), COV, 80), 1)
    strategies = {"optimised": mc.Strategy(mc.MeanVariance(3)), "1/N": mc.Strategy(mc.EqualWeight())}
    row = mc.break_even(market, strategies, "1/N", 3, max_obs=250, n_reps=400).summary().iloc[0]
    assert np.isnan(row["n_obs"])
    assert row["low"] < row["high"] < 250
    assert "the fewest that this market allows" in row["note"]


@pytest.mark.slow
def test_a_short_half_life_wins_on_a_garch_market_of_daily_sectors(shared_table):
    prices = shared_table("sector_etf_daily_prices.csv", index_col=0, parse_dates=True).drop(columns="SPY")
    market = mc.GarchMarket.fit(prices.pct_change().dropna())
    result = mc.tune(market, mc.Strategy(mc.MinVariance(), mc.Exponential(250)), 250, 50, n_reps=1000)
    assert 5 < result.strategy.estimator.halflife < 63
    assert result.gain > 3 * result.gain_std_error
