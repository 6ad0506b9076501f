"""Closed markets, halts and mixed calendars lose no move and cost no other asset a row."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from mcalloc.errors import InputError
from mcalloc.io import read_returns
from mcalloc.io.frames import as_table

DAYS = pd.date_range("2021-01-04", periods=400)
WEEKDAYS = pd.bdate_range("2021-01-04", periods=60)
MONTHS = pd.date_range("2018-01-01", periods=60, freq="MS")


def assert_returns_of(read, prices, periods):
    expected = (prices / prices.ffill().shift() - 1)[1:]
    assert_frame_equal(read, expected, rtol=0, atol=1e-12, check_freq=False, check_index_type=False)
    assert read.attrs["periods_per_year"] == periods


@pytest.fixture
def stocks_and_coins(walk):
    prices = walk(DAYS, ["STOCK1", "STOCK2", "COIN1", "COIN2"])
    prices.loc[DAYS.day_of_week >= 5, ["STOCK1", "STOCK2"]] = np.nan
    return prices


def test_the_fall_across_a_halt_is_booked_when_trading_resumes(write):
    prices = pd.DataFrame({"A": 50.0 + np.arange(60) % 2, "B": [100.0] * 20 + [np.nan] * 5 + [10.0] * 35}, WEEKDAYS)
    read = read_returns(write(prices.to_csv()))
    np.testing.assert_allclose(read["B"], [0] * 19 + [np.nan] * 5 + [-0.9] + [0] * 34)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("frequency", "periods"), [("B", 252), ("D", 365), ("W-FRI", 52), ("ME", 12)])
def test_any_holidays_listings_and_delistings_keep_every_row_and_move(seed, frequency, periods, walk, write):
    rng = np.random.default_rng(seed)
    prices = walk(pd.date_range("2005", periods=200, freq=frequency), "ABCD", seed)
    prices.iloc[:, 1:] = prices.iloc[:, 1:].mask(rng.random((200, 3)) < 0.1)
    prices.iloc[: rng.integers(120), 2] = prices.iloc[rng.integers(80, 200) :, 3] = np.nan
    read = read_returns(write(prices.to_csv()))
    assert len(read) == 199
    assert read.attrs["periods_per_year"] == periods
    np.testing.assert_allclose((1 + read).prod(), prices.ffill().iloc[-1] / prices.bfill().iloc[0])


def test_weekends_are_compounded_into_monday(stocks_and_coins, write):
    common = stocks_and_coins.dropna()
    assert len(common) == 286
    assert_returns_of(read_returns(write(stocks_and_coins.to_csv())), common, 252)
    files = [write(stocks_and_coins[name].dropna().to_csv(), f"{name}.csv") for name in common]
    assert_returns_of(read_returns(files), common, 252)
    coins = ["COIN1", "COIN2"]
    assert_returns_of(read_returns(files, columns=coins), stocks_and_coins[coins], 365)


@pytest.mark.parametrize("scale", [1, 100])
def test_a_frame_of_returns_gets_the_same_calendar(scale, stocks_and_coins):
    returns = stocks_and_coins.ffill().pct_change().where(stocks_and_coins.notna())
    table, expected = as_table(scale * returns, gaps=True), stocks_and_coins.dropna().pct_change()[1:]
    np.testing.assert_allclose(table.values, scale * expected, atol=1e-12)
    assert table.dates.equals(expected.index)
    assert returns.index[table.rows].equals(expected.index)
    assert "Saturdays and Sundays" in table.notes[-1]


def test_mondays_that_pct_change_lost_are_refused(stocks_and_coins):
    with pytest.raises(InputError, match=r"Monday.*ffill"):
        as_table(stocks_and_coins / stocks_and_coins.shift() - 1, gaps=True)


def test_a_fund_priced_weekly_or_briefly_sets_no_calendar(walk, write):
    prices = walk(DAYS)
    prices.loc[DAYS.day_of_week != 4, "CCC"] = np.nan
    prices.iloc[[7, 14, *range(18, 400)], 1] = np.nan
    assert_returns_of(read_returns(write(prices.to_csv())), prices, 365)


def test_the_empty_row_of_pct_change_is_dropped(prices, returns):
    for given in (prices.pct_change(), prices.pct_change().to_numpy()):
        table = as_table(given, gaps=True)
        np.testing.assert_allclose(table.values, returns, atol=1e-12)
        assert list(table.rows) == list(range(1, 31))


def test_a_skipped_week_and_a_blank_month(walk, write):
    weekly = walk(pd.date_range("2021-01-08", periods=40, freq="W-FRI").delete(20))
    assert_returns_of(read_returns(write(weekly.to_csv())), weekly, 52)
    monthly = walk(MONTHS.delete(30))
    assert_returns_of(read_returns(write(monthly.reindex(MONTHS).to_csv())), monthly, 12)


def test_empty_dividend_rows(walk, write):
    prices = walk(MONTHS)
    padded = prices.reindex(MONTHS.union(MONTHS[1::3] + pd.Timedelta(days=7)))
    assert_returns_of(read_returns(write(padded.to_csv())), prices, 12)


def test_part_periods_at_either_end_are_left_out(walk, write):
    prices = walk(MONTHS.union(pd.to_datetime(["2017-12-20", "2022-12-10"])))
    read = read_returns(write(prices.to_csv()))
    assert_returns_of(read, prices[1:-1], 12)
    assert "2022-12-10 covers only part of a period" in " ".join(read.attrs["notes"])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "Asia/Tokyo", "Asia/Kolkata", "Australia/Sydney"])
def test_midnights_written_in_utc_keep_their_day(zone, walk, write):
    prices = walk(pd.bdate_range("2021-02-15", periods=60), ["AAA", "BBB"])
    zones = {"AAA": zone, "BBB": "America/New_York"}
    parts = [prices[name].tz_localize(zone).tz_convert("UTC") for name, zone in zones.items()]
    assert_returns_of(read_returns([write(part.to_csv(), f"{part.name}.csv") for part in parts]), prices, 252)
    assert_returns_of(read_returns(write(pd.concat(parts, axis=1, sort=True).to_csv())), prices, 252)
    table = as_table(pd.concat([part.pct_change() for part in parts], axis=1, sort=True), gaps=True)
    np.testing.assert_allclose(table.values, prices.pct_change()[1:])
    assert table.dates.equals(prices.index[1:])


def test_month_ends_of_two_markets_are_one_row(walk, write):
    prices = walk(pd.date_range("2018", periods=60, freq="ME"), ["AAA", "BBB"])
    parts = [prices["AAA"], prices["BBB"].set_axis(pd.date_range("2018", periods=60, freq="BME", name="date"))]
    assert_returns_of(read_returns(write(pd.concat(parts, axis=1, sort=True).to_csv())), prices, 12)
    assert_returns_of(read_returns([write(part.to_csv(), f"{part.name}.csv") for part in parts]), prices, 12)
