"""Holdings, benchmarks, dated inputs and strategies from outside."""

import numpy as np
import pandas as pd
import pytest

import mcalloc as mc

SHRUNK = mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
EQUAL = mc.Strategy(mc.EqualWeight())
CAPPED = mc.Strategy(mc.MinVariance((0, 0.6), max_turnover=0.05), mc.LedoitWolf())


@pytest.fixture
def returns(make_returns):
    return make_returns(120, 6)


@pytest.mark.slow
def test_rebalance_gives_the_backtests_own_next_decision(returns):
    returns.iloc[:70, 0] = returns.iloc[[30, 110], 1] = np.nan
    expected = mc.backtest(returns, CAPPED, 24).weights().iloc[-1]
    continued = mc.backtest(returns[:-1], CAPPED, 24).next_rebalance()
    today = mc.rebalance(returns[:-1], CAPPED, continued.holdings, window=24)
    for result in (continued, today):
        np.testing.assert_allclose(result.weights, expected, atol=1e-10)
    assert today.turnover == pytest.approx(0.05) == (today.weights - today.holdings).abs().sum()
    risks = today.weights * (mc.estimate(returns[-25:-1].fillna(0), mc.LedoitWolf()).cov @ today.weights)
    np.testing.assert_allclose(today.risk_contributions, risks / risks.sum(), atol=1e-10)
    assert list(today.summary()) == ["asset", "holding", "weight", "trade", "risk_contribution"]


@pytest.mark.slow
def test_the_accounts_keep_to_a_turnover_cap_through_holidays_and_a_halt(returns):
    returns.iloc[[10, 50, 90], 1] = returns.iloc[70:72, 2] = np.nan
    strategy = mc.Strategy(mc.MinVariance((0, 0.6), max_turnover=0.8), mc.LedoitWolf())
    assert mc.backtest(returns, strategy, 24).paths()["traded"][1:].max() <= 0.8 + 1e-9


def test_selling_an_asset_that_has_left_the_universe_counts_against_the_cap(returns):
    members = pd.DataFrame([[0, 1, 1, 1, 1, 1]], returns.index[:1], returns.columns)
    today = mc.rebalance(returns, CAPPED, [0.01, *[0.198] * 5], window=24, universe=members)
    assert (today.weights["A0"], today.turnover) == (0, pytest.approx(0.05))
    with pytest.raises(mc.EstimationError, match="max_turnover"):
        mc.rebalance(returns, CAPPED, [0.1, *[0.18] * 5], window=24, universe=members)


@pytest.mark.parametrize(
    ("holdings", "cause"),
    [
        ({"A0": 60, "A1": 40}, "sum to 100"),
        ({"A0": 0.5}, "sum to 0.5"),
        ({"A0": 0.5, "B1": 0.5}, "holdings.*B1"),
        ([0.5, 0.5], "6 finite numbers"),
    ],
)
def test_bad_holdings_are_named(returns, holdings, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.rebalance(returns, CAPPED, holdings)


def test_a_cap_needs_holdings_and_must_be_within_reach(returns):
    with pytest.raises(mc.InputError, match=r"use mc\.rebalance"):
        mc.allocate(returns, CAPPED)
    with pytest.raises(mc.EstimationError, match="max_turnover"):
        mc.rebalance(returns, CAPPED, {"A0": 1})


def test_tracking_error_against_returns_weights_or_a_strategy(returns):
    forms = [returns.mean(axis=1), dict.fromkeys(returns, 5), "1/N", 0 * returns + 1, mc.Dated(0 * returns + 1)]
    for benchmark in forms:
        result = mc.backtest(returns, {"shrunk": SHRUNK, "1/N": EQUAL}, 24, benchmark=benchmark)
        active, row = (result.returns("shrunk") - returns.mean(axis=1)).dropna(), result.summary().iloc[0]
        assert row["tracking_error"] == pytest.approx(12**0.5 * active.std())
        assert row["information_ratio"] == pytest.approx(12**0.5 * active.mean() / active.std())


def test_a_universe_takes_no_history_from_estimation(returns):
    members = pd.DataFrame([[0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0]], returns.index[[0, 59]], returns.columns) > 0
    weights = mc.backtest(returns, SHRUNK, 24, universe=members).weights()
    assert (weights["A0"][: 60 - 24] == 0).all()
    np.testing.assert_allclose(weights.iloc[60 - 24], [*mc.allocate(returns.iloc[36:60, :5], SHRUNK), 0], atol=1e-12)


def test_a_lag_delays_each_trade(returns):
    prompt, late = (mc.backtest(returns, SHRUNK, 24, lag=lag) for lag in (0, 2))
    pd.testing.assert_frame_equal(late.weights(), prompt.weights().shift(2)[2:], check_freq=False)
    np.testing.assert_allclose(late.returns(), (late.weights() * returns[26:]).sum(axis=1), atol=1e-14)


def test_costs_by_asset_and_by_date(returns):
    rates = pd.Series(np.arange(6) * 10.0, returns.columns)
    dated = mc.Dated(pd.DataFrame([rates, 3 * rates], returns.index[[0, 59]]))
    for cost_bps, factor in ((rates[::-1], 1), (dated, np.where(np.arange(24, 120) < 60, 1, 3))):
        result = mc.backtest(returns, SHRUNK, 24, cost_bps=cost_bps, drift=False)
        weights = result.weights()
        cost = (weights - weights.shift(fill_value=0)).abs() @ rates / 1e4 * factor
        np.testing.assert_allclose(result.returns(), (1 - cost) * (1 + (weights * returns[24:]).sum(axis=1)) - 1)


def test_a_monthly_rate_is_spread_over_daily_returns(make_returns):
    daily = make_returns(300, 6).set_axis(pd.bdate_range("2021-01-01", periods=300)) / 4
    monthly = pd.Series(np.linspace(0.001, 0.004, 15), pd.period_range("2020-12", periods=15, freq="M"))
    rates = pd.Series(mc.backtest(daily, EQUAL, 60, risk_free=monthly).risk_free, daily.index)
    np.testing.assert_allclose(((1 + rates).resample("ME").prod() - 1)[:-1], monthly[1:-1])


@pytest.mark.slow
@pytest.mark.parametrize("cut", [100, 171, 250])
def test_no_later_value_changes_an_earlier_weight(make_returns, cut):
    days = pd.bdate_range("2021-01-01", periods=300)
    months = pd.date_range("2020-12-31", periods=15, freq="ME")

    def weights(later_seed):
        def drawn(dates, n, seed):
            early, late = (make_returns(len(dates), n, s).set_axis(dates) for s in (seed, seed + later_seed))
            return pd.concat([early[: days[cut - 1]], late[days[cut - 1] + pd.Timedelta(days=1) :]])

        rule = mc.MeanVariance(
            50,
            (0, mc.Dated(0.6 + drawn(months, 6, 1))),
            benchmark=mc.Dated(1 + drawn(months, 6, 2)),
            turnover_penalty=1e-4,
        )
        estimator = mc.PlugIn(
            mc.Forecast(mc.Dated(drawn(days[::5], 6, 3) / 20)), mc.FactorModel(factors=drawn(days, 2, 4))
        )
        result = mc.backtest(
            drawn(days, 6, 5) / 4,
            {"mandate": mc.Strategy(rule, estimator), "given": 1 / 6 + drawn(months, 6, 6)},
            60,
            risk_free=drawn(months, 1, 7)["A0"].abs() / 20,
            universe=drawn(months, 6, 8) > -0.06,
            cost_bps=mc.Dated(100 * drawn(months, 6, 9).abs()),
        )
        return pd.concat([result.weights("mandate"), result.weights("given")], axis=1)

    first, second = weights(0), weights(100)
    pd.testing.assert_frame_equal(first[: cut - 59], second[: cut - 59], check_exact=True)
    assert first.notna().all(axis=1).mean() > 0.8
    assert not np.allclose(first.iloc[cut - 59], second.iloc[cut - 59])


@pytest.mark.parametrize(
    "relabel",
    [lambda d: d, lambda d: d.to_period("M"), lambda d: d.strftime("%Y%m").astype(int), lambda d: d.strftime("%Y-%m")],
)
def test_a_month_is_known_only_at_its_end(make_returns, relabel):
    daily = make_returns(300, 6).set_axis(pd.bdate_range("2021-01-01", periods=300)) / 4
    frame = pd.DataFrame(np.eye(6)[:2], relabel(pd.to_datetime(["2021-01-31", "2021-06-30"])), daily.columns)
    assert mc.backtest(daily, frame, 60).weights()["A1"].idxmax() == pd.Timestamp("2021-07-01")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frame: frame.rename(columns={"A1": "B1"}), "data lack.*B1"),
        (lambda frame: frame[30:], "no row for the decision at the close of 1991-12-31"),
        (lambda frame: frame.reset_index(drop=True), "no dates"),
        (lambda frame: frame[::-1], "oldest first"),
    ],
)
def test_a_bad_dated_frame_is_named(returns, spoil, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.backtest(returns, mc.Strategy(mc.MaxSharpe(), mc.Forecast(mc.Dated(spoil(returns)))), 24)


def test_factors_of_another_frequency_are_refused(returns):
    factors = pd.DataFrame({"market": 0.001}, pd.bdate_range("1989", "2001"))
    with pytest.raises(mc.InputError, match="252 periods a year and the returns have 12"):
        mc.backtest(returns, mc.Strategy(mc.MinVariance(), mc.FactorModel(factors=factors)), 24)


def test_a_frame_and_a_function_get_the_same_accounts(returns):
    returns.iloc[:50, 0] = np.nan
    strategy = mc.Strategy(mc.InverseVolatility())
    built_in = mc.backtest(returns, strategy, 24, cost_bps=20)
    frame = built_in.weights().set_axis(returns.index[23:-1])
    function = mc.External(lambda window: (1 / window.std()) / (1 / window.std()).sum())
    result = mc.backtest(returns, {"frame": frame, "function": function}, 24, cost_bps=20)
    for name in ("frame", "function"):
        np.testing.assert_allclose(result.returns(name), built_in.returns(), atol=1e-13)


def test_a_function_that_raises_is_a_counted_failure(returns):
    def fragile(window):
        return np.full(6, 1 / 6) if window.index[-1].month != 3 else {}["spring"]

    row = mc.backtest(returns, mc.External(fragile), 24).summary().iloc[0]
    assert row["failures"] == 8
    assert "first after 1992-03-31, KeyError: 'spring'" in row["reason"]
