"""Inputs whose calendar or units are not what they seem."""

import numpy as np
import pandas as pd
import pytest

import mcalloc as mc

EVEN = mc.External(lambda window: np.full(window.shape[1], 1 / window.shape[1]))


@pytest.fixture
def daily():
    dates = pd.bdate_range("2019-01-01", "2021-12-31")
    return pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (len(dates), 3)), dates, list("ABC"))


def weights_on(dates):
    return pd.DataFrame(np.random.default_rng(1).dirichlet(np.ones(3), len(dates)), dates, list("ABC"))


@pytest.mark.parametrize(("code", "span"), [("MS", "month"), ("QS", "quarter"), ("YS", "year")])
def test_slower_rows_dated_by_their_first_day_are_refused(daily, code, span):
    frame = weights_on(pd.date_range("2019-01-01", "2021-12-31", freq=code))
    with pytest.raises(mc.InputError, match=f"each {span}, dated by a first day"):
        mc.backtest(daily, frame, 20)
    assert not mc.backtest(daily, frame.shift(-1, freq="D"), 20).summary()["failures"].any()


def test_first_days_serve_returns_that_are_no_more_frequent(daily):
    monthly = daily.resample("MS").sum()
    frame = weights_on(monthly.index)
    np.testing.assert_array_equal(mc.backtest(monthly, frame, 12).weights(), frame.shift()[12:])


def test_a_year_is_known_only_at_its_end(daily):
    frame = weights_on(pd.Index(["2018", "2019", "2020", "2021"]))
    np.testing.assert_array_equal(mc.backtest(daily, frame, 20).weights().loc["2020-12-31"], frame.loc["2019"])


def test_a_benchmarks_weekends_are_compounded_into_monday(daily):
    days = pd.date_range(daily.index[0], daily.index[-1])
    coin = pd.Series(np.random.default_rng(2).normal(0, 0.03, len(days)), days)
    result = mc.backtest(daily, EVEN, 20, "yearly", benchmark=coin)
    active = result.returns() - (1 + coin).cumprod().reindex(daily.index).pct_change()
    assert result.summary()["tracking_error"][0] == pytest.approx(active.std() * 252**0.5)


def test_a_stretch_that_was_cut_out_is_not_compounded(daily):
    kept = daily.drop(daily.loc["2020-03":"2020-04"].index)
    result = mc.backtest(kept, EVEN, 20, benchmark=daily.mean(axis=1))
    assert result.summary()["tracking_error"][0] < 1e-12


def test_weeks_must_end_on_the_same_day(daily):
    fridays, tuesdays = (daily.resample(code).sum() for code in ("W-FRI", "W-TUE"))
    with pytest.raises(mc.InputError, match="end on Friday and those of the returns on Tuesday"):
        mc.backtest(tuesdays[:-1], EVEN, 20, benchmark=fridays["A"])
    by_monday = fridays.mean(axis=1).shift(-4, freq="D")
    assert mc.backtest(fridays, EVEN, 20, benchmark=by_monday).summary()["tracking_error"][0] < 1e-12


def test_a_frame_that_stops_early_is_noted(daily):
    frame = weights_on(pd.date_range("2018-12-31", "2021-11-30", freq="ME"))
    assert mc.backtest(daily, frame, 20).notes == mc.backtest(daily, frame[:1], 20).notes == []
    for result in (mc.backtest(daily, frame[:13], 20), mc.rebalance(daily, frame[:13], {"A": 1})):
        assert "is dated 2019-12-31, and still stands" in result.notes[0]


@pytest.mark.parametrize(("scale", "n_notes"), [(1, 1), (1 / 252, 0)])
def test_a_yearly_forecast_on_daily_returns_is_noted(daily, scale, n_notes):
    forecast = mc.Forecast({"A": 0.05 * scale, "B": 0.08 * scale, "C": 0.1 * scale})
    notes = mc.rebalance(daily, mc.Strategy(mc.MeanVariance(5), mc.PlugIn(mean=forecast)), {"A": 1}).notes
    assert sum("2,016% a year" in note for note in notes) == len(notes) == n_notes


def test_a_function_that_answers_in_percent_fails(daily):
    summary = mc.backtest(daily, mc.External(lambda window: [50, 30, 20]), 20, "yearly").summary()
    assert summary["failures"][0] == 3 and "sum to 100" in summary["reason"][0]


def test_costs_that_leave_out_an_asset_are_named(daily):
    with pytest.raises(mc.InputError, match=r"cost_bps: .* leave out"):
        mc.backtest(daily, EVEN, 20, cost_bps={"A": 5})


def test_a_trade_list_says_that_it_spends_a_halted_holding(daily):
    daily.iloc[-3:, 0] = np.nan
    notes = mc.rebalance(daily, EVEN, [0.2, 0.4, 0.4], window=60).notes
    assert "spend the 20.0% of wealth" in notes[-1]


def test_a_rate_dated_by_the_first_of_its_month_is_known_at_the_end(daily):
    rates = pd.Series(np.linspace(0, 0.004, 37), pd.period_range("2018-12", "2021-12", freq="M"))
    reads_rate = mc.External(lambda window: window.iloc[-1])
    first, whole = (mc.backtest(daily, reads_rate, 20, 7, risk_free=each) for each in (rates.to_timestamp(), rates))
    np.testing.assert_array_equal(first.weights(), whole.weights())
