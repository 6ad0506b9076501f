"""Holidays, halts, stale prices and late listings."""

import numpy as np
import pandas as pd
import pytest

import mcalloc as mc

SHRUNK = mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
EQUAL = mc.Strategy(mc.EqualWeight())
BOTH = {"shrunk": SHRUNK, "1/N": EQUAL}


def closed(returns, rows, columns):
    """No price in those rows, so that the next return has the whole move."""
    prices = (1 + returns).cumprod()
    prices.iloc[rows, columns] = np.nan
    return (prices / prices.ffill().shift(fill_value=1) - 1).where(prices.notna())


@pytest.fixture
def daily(make_returns):
    return make_returns(300, 6).set_axis(pd.bdate_range("2021-01-04", periods=300)) / 4


@pytest.mark.parametrize("window", [60, "expanding"])
def test_holidays_keep_an_asset_investable_and_lose_no_move(daily, window):
    holidays = closed(daily, slice(10, 290, 40), slice(3))
    result = mc.backtest(holidays, BOTH, window, min_history=60)
    assert (result.weights("1/N") == 1 / 6).all(axis=None)
    assert (result.investable() == 6).all()
    clean = mc.backtest(daily, BOTH, window, min_history=60)
    np.testing.assert_allclose(result.summary()["volatility"], clean.summary()["volatility"], rtol=0.03)
    held = mc.backtest(holidays, EQUAL, window, rebalance=1000, min_history=60).returns()
    assert (1 + held).prod() == pytest.approx((1 + daily[60:]).prod().mean(), rel=1e-12)


@pytest.mark.parametrize("rebalance", [1, 3, 1000])
def test_the_holder_takes_the_fall_across_a_halt(make_returns, rebalance):
    returns = make_returns(120, 6) / 1000
    returns.iloc[80:85, 0], returns.iloc[85, 0] = np.nan, -0.9
    result = mc.backtest(returns, EQUAL, 60, rebalance)
    assert (1 + result.returns()).prod() == pytest.approx(1 - 0.9 / 6, abs=2e-3)
    assert result.summary()[["gaps", "delistings", "failures"]].iloc[0].tolist() == [1, 0, 0]


def test_a_blank_row_fails_no_rebalance(make_returns):
    blank = closed(make_returns(120, 6), 50, slice(None))
    assert (mc.backtest(blank, BOTH, 24).summary()["failures"] == 0).all()


def test_the_empty_row_that_pct_change_leaves_is_ignored(make_returns):
    returns = (1 + make_returns(120, 6)).cumprod().pct_change()
    ours, clean = (mc.backtest(r, SHRUNK, "expanding", min_history=60).returns() for r in (returns, returns[1:]))
    pd.testing.assert_series_equal(ours, clean, check_freq=False)


@pytest.mark.parametrize("seed", range(4))
def test_no_decision_depends_on_whether_an_asset_trades_again(daily, seed):
    rng = np.random.default_rng(seed)
    ragged = daily.mask(rng.random(daily.shape) < 0.03)
    ragged.iloc[: rng.integers(100), 1] = ragged.iloc[195:200, 0] = np.nan
    gone = ragged.copy()
    gone.iloc[200:, [0, 2]] = np.nan
    strategies = {"plain": SHRUNK, "capped": mc.Strategy(mc.MinVariance((0, 0.6), max_turnover=0.8), mc.LedoitWolf())}
    first, second = (mc.backtest(r, strategies, [60, "expanding"], delisting_return=-0.5) for r in (ragged, gone))
    for cell in [(name, window) for name in strategies for window in (60, "expanding")]:
        pd.testing.assert_frame_equal(first.weights(*cell)[:141], second.weights(*cell)[:141], atol=1e-12)


def test_a_long_gap_bars_an_asset_until_it_has_left_the_window(daily):
    counts = mc.backtest(closed(daily, slice(100, 107), 0), EQUAL, 60).investable()
    assert (60 + np.flatnonzero(counts == 5)).tolist() == list(range(101, 168))


def test_an_expanding_window_serves_a_late_listing_on_the_common_record(daily):
    daily.iloc[:100, 0] = np.nan
    result = mc.backtest(daily, SHRUNK, "expanding", min_history=60)
    assert (60 + np.flatnonzero(result.weights()["A0"])).tolist() == list(range(160, 300))
    np.testing.assert_allclose(result.weights().iloc[-1], mc.allocate(daily[100:-1], SHRUNK), atol=1e-12)
    assert "shortest record" in repr(result)


def test_a_price_that_has_stopped_is_not_bought(daily):
    daily.iloc[150:, 3] = 0.0
    result = mc.backtest(daily, SHRUNK, 60)
    assert (result.weights()["A3"].iloc[100:] == 0).all()
    assert "stopped moving, which is not a lack of risk: A3" in repr(result)
    with pytest.warns(UserWarning, match="stopped moving.*A3"):
        weights = mc.allocate(daily, SHRUNK)
    np.testing.assert_allclose(weights.drop("A3"), mc.allocate(daily.drop(columns="A3"), SHRUNK), atol=1e-12)


def test_a_coarsely_quoted_fund_is_not_taken_for_stopped(daily):
    daily["A0"] = np.random.default_rng(0).choice([0, 0, 0, 1e-4, -1e-4], len(daily))
    assert (mc.backtest(daily, EQUAL, 60).investable() == 6).all()


def test_assets_that_are_seldom_investable_are_named(daily):
    daily.iloc[:280, 0] = daily.iloc[100:, 1] = np.nan
    never, seldom = mc.backtest(daily, EQUAL, 60).notes
    assert never.startswith("Never") and never.endswith("shorter than the window: A0.")
    assert seldom.endswith("no current price: A1.")


def test_allocate_takes_holidays_and_refuses_a_short_record(daily):
    holidays = closed(daily, [20, 70, 299], slice(3))
    np.testing.assert_allclose(mc.allocate(holidays, SHRUNK), mc.allocate(holidays.fillna(0), SHRUNK), atol=1e-12)
    daily.iloc[:100, 0] = np.nan
    with pytest.raises(mc.InputError, match="A0 cannot be estimated"):
        mc.allocate(daily, SHRUNK)


def test_rows_that_are_worth_too_few_observations_are_singular(make_returns):
    with pytest.raises(mc.EstimationError, match="singular"):
        mc.allocate(make_returns(120, 30), mc.Strategy(mc.MinVariance(), mc.Exponential(3)))


@pytest.mark.slow
def test_holidays_on_the_real_sector_funds(shared_table):
    prices = shared_table("sector_etf_daily_prices.csv", index_col=0, parse_dates=True)
    returns = prices.pct_change()[1:]
    holidays = closed(returns, slice(40, None, 84), returns.columns.get_indexer(["XLP", "XLU", "XLV"]))
    strategy = mc.Strategy(mc.MinVariance((0, 1)), mc.LedoitWolf())
    clean, ours = (mc.backtest(r, strategy, 252, "monthly") for r in (returns, holidays))
    assert (ours.investable() == 11).all()
    assert ours.summary()["volatility"].item() == pytest.approx(clean.summary()["volatility"].item(), abs=0.004)
