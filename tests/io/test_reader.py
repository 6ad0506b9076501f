"""Files as people save them give the same returns as a clean one."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from mcalloc.io import read_returns


def assert_same(actual, expected):
    assert_frame_equal(actual, expected, rtol=0, atol=1e-10, check_freq=False, check_index_type=False)


def with_line(text, position, line):
    lines = text.splitlines()
    return "\n".join([*lines[:position], line, *lines[position:]])


SAVED_AS = {
    "clean": lambda f: f.to_csv(),
    "tabs": lambda f: f.to_csv(sep="\t"),
    "decimal commas": lambda f: f.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda f: f.to_csv(decimal=","),
    "byte-order mark and CRLF": lambda f: "\ufeff" + f.to_csv(lineterminator="\r\n"),
    "all quoted": lambda f: f.to_csv(quoting=csv.QUOTE_ALL),
    "padded": lambda f: f.to_csv().replace(",", " , "),
    "trailing separators": lambda f: f.to_csv(lineterminator="\n").replace("\n", ",\n") + ",,,,\n",
    "title": lambda f: "Funds, monthly\nExported,2024-05-01\n\n" + f.to_csv(),
    "group names": lambda f: ",Equity,,Bonds\n" + f.to_csv(),
    "units": lambda f: with_line(f.to_csv(), 1, ",USD,USD,EUR"),
    "blank row": lambda f: with_line(f.to_csv(), 5, ""),
    "footer": lambda f: f.to_csv() + "Total,1,2,3\n\nSource: a, b, c, d, e, f\n",
    "pasted together": lambda f: f[:9].to_csv() + f[9:].to_csv(),
    "second table": lambda f: f.to_csv() + "\nOther weights\n" + (2 * f).to_csv(),
    "newest first": lambda f: f[::-1].to_csv(),
    "row numbers": lambda f: f.reset_index().to_csv(),
    "dates last": lambda f: f.assign(date=f.index).to_csv(index=False),
    "nameless dates": lambda f: f.rename_axis(None).to_csv(),
    "remarks": lambda f: f.assign(comment="checked").to_csv(),
    "long": lambda f: f.rename_axis(columns="ticker").stack().rename("value").to_csv(),
    "long, unusual names": lambda f: f.rename_axis(columns="Titel").stack().rename("Wert").to_csv(),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_returns_and_prices_however_saved(style, returns, prices, write):
    assert_same(read_returns(write(SAVED_AS[style](returns))), returns)
    assert_same(read_returns(write(SAVED_AS[style](prices))), returns)


@pytest.mark.parametrize(
    "form",
    [
        *["%Y%m", "%Y%m%d", "%Y-%m", "%YM%m", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d%b%Y"],
        *["%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%b-%y", "%Y-%m-%d 00:00:00-05:00", "%m/%d/%Y 4:00 PM"],
    ],
)
def test_date_forms(form, returns, write):
    assert_same(read_returns(write(returns.set_axis(returns.index.strftime(form)).to_csv())), returns)


def test_serial_dates_and_quarters(returns, write):
    serials = (returns.index - pd.Timestamp("1899-12-30")).days
    assert_same(read_returns(write(returns.set_axis(serials).to_csv())), returns)
    quarterly = returns[2::3]
    assert_same(read_returns(write(quarterly.to_period("Q").to_csv())), quarterly)


@pytest.mark.parametrize(("dayfirst", "first"), [(True, "2020-02-01"), (False, "2020-01-02")])
def test_dayfirst_settles_doubtful_dates(dayfirst, first, write):
    path = write("date,A\n01/02/2020,0.01\n01/03/2020,-0.02\n")
    assert read_returns(path, dayfirst=dayfirst).index[0] == pd.Timestamp(first)


def test_percent_log_and_decorated_numbers(returns, prices, write):
    assert_same(read_returns(write((100 * returns).to_csv())), returns)
    assert_same(read_returns(write((100 * returns).to_csv(float_format="%.2f%%"))), returns)
    assert_same(read_returns(write((100 * np.log1p(returns)).to_csv()), kind="log"), returns)
    assert_same(read_returns(write(prices.map("${:,.12f}".format).to_csv())), returns)
    accounts = returns.map(lambda value: f"({-value})" if value < 0 else str(value))
    assert_same(read_returns(write(accounts.to_csv())), returns)


def test_workbooks_and_parquet(returns, prices, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["three funds"]}).to_excel(book, sheet_name="About")
        prices.to_excel(book, sheet_name="Prices", startrow=2, startcol=1)
    prices.to_parquet(tmp_path / "wide.parquet")
    returns.reset_index().melt("date", var_name="symbol").to_parquet(tmp_path / "long.parquet")
    pd.concat({"Close": prices, "Open": prices + 1}, axis=1).to_parquet(tmp_path / "quotes.parquet")
    for name in ("book.xlsx", "wide.parquet", "long.parquet", "quotes.parquet"):
        assert_same(read_returns(tmp_path / name), returns)


def test_quotes_give_their_adjusted_close(returns, prices, write):
    quotes = pd.concat({"Close": prices + 1, "Adj Close": prices, "Volume": prices + 2}, axis=1)
    assert_same(read_returns(write(quotes.to_csv())), returns)
    assert_same(read_returns(write(quotes.swaplevel(axis=1).to_csv())), returns)
    assert_same(read_returns(write(quotes.to_csv()), field="Close"), (prices + 1).pct_change()[1:])


def test_one_asset_files_are_joined_and_a_late_listing_costs_no_rows(returns, prices, write):
    starts = {"AAA": 0, "BBB": 10, "CCC": 0}
    paths = [write(prices[name][start:].rename("Close").to_csv(), f"{name}.csv") for name, start in starts.items()]
    returns.iloc[:10, 1] = np.nan
    assert_same(read_returns(paths), returns)
    assert_same(read_returns(paths, columns=["CCC", "BBB"]), returns[["CCC", "BBB"]])


def test_empty_weekend_rows_cost_no_monday(prices, write):
    daily = prices.set_axis(pd.bdate_range("2024-01-01", periods=len(prices), name="date"))
    read = read_returns(write(daily.asfreq("D").to_csv()))
    assert_same(read, daily.pct_change()[1:])
    assert read.attrs["periods_per_year"] == 252


@pytest.mark.parametrize("mark", ["", "NA", "#N/A", "-99.99", "-999", "null"])
def test_missing_marks(mark, returns, write):
    returns.iloc[3, 1] = np.nan
    assert_same(read_returns(write(returns.to_csv(na_rep=mark))), returns)


@pytest.mark.parametrize("names", [["NA", "005930", "7203"], ["LOW", "OPEN", "<script>"], ["0005", "2002", "7203"]])
def test_odd_names_stay_as_written(names, returns, write):
    returns.columns = names
    assert_same(read_returns(write(returns.to_csv())), returns)
    assert_same(read_returns(write(SAVED_AS["long"](returns))), returns)


@pytest.mark.parametrize(("scale", "unit"), [(1, None), (100, None), (100, "percent")])
def test_a_risk_free_rate_is_not_a_price(scale, unit, returns, write):
    rate = pd.DataFrame({"RF": np.linspace(0.002, 0.004, 30)}, index=returns.index)
    assert_same(read_returns(write((scale * rate).to_csv()), unit=unit), rate)


def test_encoding_and_header_row(returns, write):
    returns = returns.rename(columns={"AAA": "Société"})
    assert_same(read_returns(write(returns.to_csv(), encoding="cp1252"), encoding="cp1252"), returns)
    assert_same(read_returns(write(SAVED_AS["second table"](returns)), header_row=34), 2 * returns)


def test_notes_say_what_was_inferred_and_assumed(returns, write):
    read = read_returns(write((100 * returns).to_csv()))
    notes = " ".join(read.attrs["notes"])
    assert "inferred to be percent" in notes
    assert "assumed to be simple" in notes
    assert read.attrs["periods_per_year"] == 12


def test_the_package_imports_neither_jax_nor_matplotlib():
    # A bare parent stands in for mcalloc/__init__.py, which also exports the core.
    program = (
        "import importlib.util as u, sys;"
        "sys.modules['mcalloc'] = u.module_from_spec(u.find_spec('mcalloc'));"
        "import mcalloc.io.fetch; print({'jax', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
