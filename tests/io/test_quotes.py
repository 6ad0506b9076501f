"""Vendors' tables of quotes give one asset, and hundredfold errors are not taken for moves."""

import numpy as np
import pandas as pd
import pytest

from mcalloc.errors import InputError
from mcalloc.io import read_returns

DAYS = pd.bdate_range("2021-01-04", periods=30, name="date")


def made_up_quotes(seed=0):
    """Each day is twelve steps of one walk, of which the first is overnight."""
    rng = np.random.default_rng(seed)
    path = (50 * np.exp(rng.normal(0, 0.004, 30 * 12).cumsum())).reshape(30, 12).round(3)
    columns = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(columns | {"volume": rng.integers(10**5, 10**6, 30)}, DAYS)


@pytest.fixture
def quotes():
    return made_up_quotes()


def assert_from_close(read, quotes, periods=252):
    assert (list(read), read.attrs["periods_per_year"]) == (["data"], periods)
    np.testing.assert_allclose(read["data"], quotes["close"].pct_change()[1:], atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_the_close_is_found_in_any_language_and_order(seed, write):
    quotes = made_up_quotes(seed)
    polish = quotes.set_axis(["Otwarcie", "Najwyzszy", "Najnizszy", "Zamkniecie", "Wolumen"], axis=1)
    shuffled = polish.sample(frac=1, axis=1, random_state=seed)[:: (-1) ** seed]
    assert_from_close(read_returns(write(shuffled.to_csv())), quotes)


def test_abbreviated_volumes_do_not_matter(quotes, write):
    portuguese = quotes[["close", "open", "high", "low"]].set_axis(["Último", "Abertura", "Máxima", "Mínima"], axis=1)
    portuguese = portuguese.assign(**{"Vol.": "7,21M", "Var%": "1,61%"})
    assert_from_close(read_returns(write(portuguese.to_csv(decimal=",", date_format="%d.%m.%Y"))), quotes)


def test_a_close_in_doubt_is_asked_for(quotes, write):
    adjusted = quotes.assign(adjusted=quotes["close"] * np.repeat([0.9, 1], 15)).set_axis(list("abcdef"), axis=1)
    for table in (adjusted, adjusted[["b", "c", "d"]]):
        with pytest.raises(InputError, match=r"'b' and 'c' look like one asset's high and low.*field="):
            read_returns(write(table.to_csv()))
        assert_from_close(read_returns(write(table.to_csv()), field="d"), quotes)
        assert read_returns(write(table.to_csv()), columns=["b", "c", "d"]).shape == (29, 3)


@pytest.mark.parametrize("n_assets", [3, 6, 25])
def test_separate_assets_are_not_quotes(n_assets, walk, write):
    for seed in range(10):
        prices = walk(DAYS, [f"S{i}" for i in range(n_assets)], seed) * (1 + seed % 2 * np.arange(n_assets))
        assert read_returns(write(prices.to_csv())).shape == (29, n_assets)


def test_a_coins_value_and_volume_are_not_assets(quotes, write):
    coin = pd.DataFrame({"price": quotes["close"], "market_cap": 1e7 * quotes["close"], "total_volume": 10**6})
    assert_from_close(read_returns(write(coin.to_csv(date_format="%Y-%m-%d 00:00:00 UTC"))), quotes)


def test_quotes_with_no_header(quotes, write):
    assert_from_close(
        read_returns(write(quotes.to_csv(header=False, date_format="%Y.%m.%d_00:00").replace("_", ","))), quotes
    )
    assert_from_close(read_returns(write(quotes[["close"]].to_csv(header=False)), field="column 2"), quotes)


def test_times_in_a_column_of_their_own(quotes, write):
    hours = DAYS[:5].repeat(6) + pd.to_timedelta(np.tile(np.arange(10, 16), 5), unit="h")
    read = read_returns(write(quotes.assign(Time=hours.time).set_axis(hours.normalize()).to_csv()))
    assert_from_close(read, quotes, None)
    assert list(read.index) == list(hours[1:])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_times(unit, quotes, write):
    read = read_returns(write(quotes.set_axis(DAYS.as_unit(unit).astype("int64").rename("time")).to_csv()))
    assert_from_close(read, quotes)
    assert list(read.index) == list(DAYS[1:])


def test_a_live_first_row_is_left_out(quotes, write):
    header, *rows = quotes[::-1].to_csv().splitlines()
    read = read_returns(write("\n".join([header, "16:00" + rows[0][10:], *rows[1:]])))
    assert_from_close(read, quotes[:-1])
    assert "Row 2 has a time but no date" in " ".join(read.attrs["notes"])


def test_a_label_in_a_nameless_column_is_left_out(quotes, write):
    labelled = quotes["close"].rename("last price").reset_index().set_axis(["AAA XX EQUITY"] + [""] * 29)
    assert_from_close(read_returns(write(labelled.to_csv())), quotes)


def test_crsp_codes_are_missing_returns(returns, write):
    returns.iloc[0] = returns.iloc[7, 1] = np.nan
    long = returns.set_axis(["11", "22", "33"], axis=1).reset_index().melt("date", var_name="PERMNO", value_name="RET")
    for code in ("C", "-66.0"):
        np.testing.assert_allclose(read_returns(write(long.to_csv(na_rep=code)), field="RET"), returns[1:])


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d/%m/%Y"])
def test_firsts_of_the_month_have_one_even_reading(form, returns, write):
    firsts = pd.date_range("2018-02-01", periods=30, freq="MS")
    assert list(read_returns(write(returns.set_axis(firsts).to_csv(date_format=form))).index) == list(firsts)


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("rows", [slice(20, 21), slice(20, None)])
def test_a_hundredfold_error(factor, rows, walk, write):
    prices = walk(DAYS)
    wrong = prices.copy()
    wrong.iloc[rows, 1] *= factor
    path = write(wrong.to_csv())
    with pytest.raises(InputError, match=r"'BBB' on 2021-02-01.*jumps='rescale'.*jumps='keep'") as caught:
        read_returns(path)
    assert caught.value.option == "jumps"
    np.testing.assert_allclose(read_returns(path, jumps="rescale"), prices.pct_change()[1:], atol=1e-12)
    np.testing.assert_allclose(read_returns(path, jumps="keep"), wrong.pct_change()[1:], atol=1e-12)


@pytest.mark.parametrize("factor", [0.1, 0.03, 0.003, 12])
def test_real_crashes_and_rallies_pass(factor, walk, write):
    prices = walk(DAYS)
    prices.iloc[20:, 1] *= factor
    np.testing.assert_allclose(read_returns(write(prices.to_csv())), prices.pct_change()[1:], atol=1e-12)


def test_a_quiet_series_in_percent_needs_its_unit(write):
    dates = pd.bdate_range("2020", periods=750, name="date")
    percent = pd.DataFrame(np.random.default_rng(0).normal(0.012, 0.05, (750, 2)), dates, ["A", "B"])
    with pytest.raises(InputError, match="unit="):
        read_returns(write(percent.to_csv()))
    np.testing.assert_allclose(read_returns(write(percent.to_csv()), unit="percent"), percent / 100)
    # Coins are as volatile as that reading, but do not earn as much.
    np.testing.assert_allclose(read_returns(write((percent - 0.011).to_csv())), percent - 0.011)
