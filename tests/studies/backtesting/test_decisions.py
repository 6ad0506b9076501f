import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from benchmarks.reference import estimators as reference_estimators
from benchmarks.reference import rules as reference_rules
from benchmarks.reference.core import Sample

SHRUNK = mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
PLAIN_SHRUNK = reference_rules.Strategy(reference_rules.min_variance, reference_estimators.ledoit_wolf)
PAIRS = {
    "sample": (mc.Strategy(mc.MinVariance()), reference_rules.Strategy(reference_rules.min_variance)),
    "shrunk": (SHRUNK, PLAIN_SHRUNK),
}


def plain_weights(returns, strategy, window, stops):
    weights = np.zeros((len(stops), returns.shape[1]))
    for row, stop in zip(weights, stops, strict=True):
        rows = returns[max(stop - window, 0) : stop]
        listed = ~np.isnan(rows).any(axis=0)
        row[listed] = strategy(Sample(rows[:, listed]))
    return weights


def outlier(returns):
    returns = returns / 50
    returns[70, 1] = returns[125] = 1000 * returns[:, 1].std()
    return returns


def gaps(returns):
    returns = returns.copy()
    returns[:90, 0] = returns[150:, 1] = returns[:103, 2] = np.nan
    return returns


SPOILERS = {"clean": lambda r: r, "outlier": outlier, "large mean": lambda r: 0.2 + 1e-5 * r, "gaps": gaps}


@pytest.mark.slow
@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize(("n_assets", "name"), [(6, "shrunk"), (30, "sample"), (30, "shrunk"), (100, "shrunk")])
def test_fast_paths_match_the_plain_one(make_returns, n_assets, name, spoiler):
    returns, (ours, plain) = SPOILERS[spoiler](make_returns(220, n_assets).to_numpy()), PAIRS[name]
    for rebalance in (1, 3, 25):
        weights = mc.backtest(returns, ours, 60, rebalance).weights()
        expected = plain_weights(returns, plain, 60, weights.index)
        # While it holds the outlier, a sample covariance is too ill-conditioned for two methods to agree so far.
        holds_outlier = (weights.index > 125) & (weights.index <= 185) & (spoiler == "outlier") & (name == "sample")
        assert (np.abs(weights - expected).max(axis=1) < np.where(holds_outlier, 1e-7, 1e-9)).all()


@pytest.mark.slow
@pytest.mark.parametrize("n_assets", [6, 30])
def test_strategies_that_share_a_run_decide_as_they_would_alone(make_returns, n_assets):
    returns = gaps(make_returns(220, n_assets).to_numpy())
    strategies = [
        mc.Strategy(mc.MinVariance()),
        mc.Strategy(mc.MinVariance(turnover_penalty=1e-4), mc.LedoitWolf()),
        SHRUNK,
        mc.Strategy(mc.MinVariance((0, 0.3)), mc.LedoitWolf()),
        mc.Strategy(mc.EqualWeight()),
    ]
    windows = [n_assets - 2, 60]  # the sample covariance fails on the first
    together = mc.backtest(returns, dict(enumerate(strategies)), windows)
    for number, strategy in enumerate(strategies):
        alone = mc.backtest(returns, strategy, windows)
        for window in windows:
            np.testing.assert_allclose(together.weights(number, window), alone.weights(window=window), atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("n_assets", [6, 30])
@pytest.mark.parametrize("spoiler", ["clean", "outlier", "large mean"])
def test_weighted_sums_slide_to_what_each_window_gives_alone(make_returns, n_assets, spoiler):
    returns = SPOILERS[spoiler](make_returns(220, n_assets).to_numpy())
    strategy = mc.Strategy(mc.MinVariance(), mc.Exponential(15, mc.LedoitWolf()))
    for window, rebalance in ((60, 1), (60, 3), ("expanding", 1)):
        weights = mc.backtest(returns, strategy, window, rebalance, min_history=60).weights()
        for stop in weights.index[::13]:
            rows = returns[stop - 60 if window == 60 else 0 : stop]
            np.testing.assert_allclose(weights.loc[stop], mc.allocate(rows, strategy), atol=1e-9)


def test_an_expanding_window_matches_the_plain_one(make_returns):
    returns = make_returns(220, 30).to_numpy()
    weights = mc.backtest(returns, SHRUNK, "expanding", 2, min_history=40).weights()
    np.testing.assert_allclose(weights, plain_weights(returns, PLAIN_SHRUNK, 999, weights.index), atol=1e-11)


def test_sliding_sums_notice_a_column_that_goes_flat(make_returns):
    returns = make_returns(220, 30)
    returns.iloc[70:140, 3] = 0.0123
    failed = mc.backtest(returns, PAIRS["sample"][0], 60).weights().isna().all(axis=1)
    assert (60 + np.flatnonzero(failed)).tolist() == list(range(130, 141))


def test_new_windows_settings_lengths_and_universes_compile_nothing(make_returns, compilations):
    def run(returns, gamma, *arguments, **options):
        return mc.backtest(returns, mc.Strategy(mc.MeanVariance(gamma), mc.OAS()), *arguments, **options)

    run(gaps(make_returns(220, 27).to_numpy()), 50, 40)
    assert compilations
    compilations.clear()
    run(
        gaps(make_returns(500, 27).to_numpy())[::-1],
        9,
        [13, 300, "expanding"],
        7,
        cost_bps=5,
        drift=False,
        risk_free=1e-3,
    )
    assert not compilations


PENALISED = mc.Strategy(mc.MeanVariance(10, (0, 0.4), turnover_penalty=0.002), mc.LedoitWolf())


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [SHRUNK, PENALISED])
def test_the_future_changes_no_earlier_weight(make_returns, strategy):
    returns = make_returns(120, 6)
    returns.iloc[70:95, 0] = np.nan
    other = returns.copy()
    other.iloc[90:] = make_returns(30, 6, seed=1).to_numpy()
    other.iloc[90:, 0] = np.nan  # so its gap turns out to have been a delisting
    first, second = (mc.backtest(r, strategy, 24, delisting_return=-0.5) for r in (returns, other))
    pd.testing.assert_frame_equal(first.weights()[: 91 - 24], second.weights()[: 91 - 24], check_exact=True)
    assert not np.allclose(first.weights().iloc[91 - 24], second.weights().iloc[91 - 24])


def test_a_turnover_penalty_is_charged_against_the_drifted_holdings(make_returns):
    cvxpy = pytest.importorskip("cvxpy")
    returns = make_returns(120, 6)
    targets = mc.backtest(returns, PENALISED, 24, rebalance=2).weights()
    for k in (1, 20, 32, 47):
        stop = 24 + 2 * k
        grown = (targets.iloc[k - 1] * (1 + returns.iloc[stop - 2 : stop]).prod()).to_numpy()
        mean, cov = reference_estimators.ledoit_wolf(Sample(returns.to_numpy()[stop - 24 : stop]))
        w = cvxpy.Variable(6)
        utility = mean @ w - 5 * cvxpy.quad_form(w, cov) - 0.002 * cvxpy.norm1(w - grown / grown.sum())
        problem = cvxpy.Problem(cvxpy.Maximize(1000 * utility), [cvxpy.sum(w) == 1, w >= 0, w <= 0.4])
        problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
        np.testing.assert_allclose(targets.iloc[k], w.value, atol=1e-6)


@pytest.mark.slow
def test_warm_starts_and_run_lengths_change_nothing(make_returns):
    returns, strategy = make_returns(220, 45), mc.Strategy(mc.MinVariance((0, 0.15)), mc.LedoitWolf())
    weights = mc.backtest(returns, strategy, 60).weights()
    cold = mc.allocate(np.stack([returns[stop - 60 : stop] for stop in range(60, 220)]), strategy)
    np.testing.assert_allclose(weights, cold, atol=1e-11)
    with mc.configure(block_size=5, threads=3):
        pd.testing.assert_frame_equal(mc.backtest(returns, strategy, 60).weights(), weights, atol=1e-11)


@pytest.mark.slow
def test_custom_blocks_see_no_padding_in_a_changing_universe(make_returns):
    seen = set()

    class OwnCovariance(mc.AbstractCovariance):
        def covariance(self, sample):
            seen.add(sample.rows.shape)
            return jnp.cov(sample.rows, rowvar=False)

    class OwnRule(mc.AbstractRule):
        def allocate(self, moments):
            direction = jnp.linalg.inv(moments.cov).sum(axis=1)
            return direction / direction.sum()

    returns = make_returns(80, 4)
    returns.iloc[:20, 0] = returns.iloc[70:, 2] = np.nan
    own = mc.backtest(returns, mc.Strategy(OwnRule(), mc.PlugIn(cov=OwnCovariance())), 21).weights()
    np.testing.assert_allclose(
        own, plain_weights(returns.to_numpy(), PAIRS["sample"][1], 21, range(21, 80)), atol=1e-12
    )
    assert seen == {(21, 3), (21, 4)}


def test_an_empty_universe_is_a_counted_failure(make_returns):
    returns = make_returns(120, 6)
    returns.iloc[50:, :3] = returns.iloc[:50, 3:] = np.nan
    row = mc.backtest(returns, SHRUNK, 24).summary().iloc[0]
    assert row["failures"] == 23
    assert "no asset is investable" in row["reason"]
    assert np.isfinite(row["sharpe"])
