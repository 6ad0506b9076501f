"""Publishers' own files, which are not in the repository."""

import numpy as np
import pandas as pd
import pytest

from mcalloc.errors import InputError
from mcalloc.io import read_returns


@pytest.mark.parametrize(
    ("name", "shape", "periods"),
    [
        ("48_Industry_Portfolios.csv", (1200, 48), 12),
        ("F-F_Research_Data_Factors.csv", (1188, 4), 12),
        ("yfinance_multi_ticker_hourly.csv", (34, 4), None),
        ("yahoo_AAPL.csv", (555, 1), 252),
        ("tidyquant_long_b3_monthly.csv", (71, 12), 12),
        ("semicolon_decimal_comma_stoxx_sectors.csv", (228, 20), 12),
        ("investing_com_sp500_weekly.csv", (271, 1), 52),
    ],
)
def test_downloads_need_no_options(name, shape, periods, shared_file):
    read = read_returns(shared_file("user_files", name))
    assert (read.shape, read.attrs["periods_per_year"]) == (shape, periods)
    assert 0.001 < read.std().median() < 0.2


def test_french_download_equals_the_panel(shared_file):
    read = read_returns(shared_file("user_files", "48_Industry_Portfolios.csv"))
    panel = pd.read_csv(shared_file("panels", "ff_industries_monthly.csv"), index_col=0, parse_dates=True)
    np.testing.assert_allclose(read.loc[panel.index, panel.columns], panel / 100)
    assert np.isnan(read["Soda"].iloc[0])


def test_the_right_column_is_read(shared_file):
    yahoo = shared_file("user_files", "yahoo_AAPL.csv")
    np.testing.assert_allclose(read_returns(yahoo).squeeze(), pd.read_csv(yahoo)["Adj Close"].pct_change()[1:])
    investing = shared_file("user_files", "investing_com_sp500_weekly.csv")
    published = pd.read_csv(investing)["Change %"].str.rstrip("%").astype(float)[-2::-1] / 100
    np.testing.assert_allclose(read_returns(investing).squeeze(), published, atol=1e-4)
    factors = shared_file("user_files", "F-F_Research_Data_Factors.csv")
    assert read_returns(factors, columns="RF").equals(read_returns(factors, unit="percent")[["RF"]])


def test_a_workbook_with_two_tables_asks_which(shared_file):
    path = shared_file("user_files", "multi_asset_etf_data.xlsx")
    with pytest.raises(InputError, match=r"sheets 'total returns', 'excess returns'.*sheet="):
        read_returns(path)
    assert read_returns(path, sheet="total returns").shape == (182, 12)


@pytest.mark.parametrize(
    "name",
    [
        *[
            "dgu_mkt_smb_hml_monthly",
            "dgu_sp_sectors_monthly",
            "ff10_industries_monthly",
            "ff_factors_monthly",
        ],
        *["ff25_size_bm_monthly", "sector_etf_weekly", "stocks_weekly", "sector_etf_daily_prices"],
        *["sp500_members_2013_2018_daily_prices", "sp500_survivors_2015_2024_daily_prices"],
    ],
)
def test_panels_need_no_options(name, shared_file):
    path = shared_file("panels", f"{name}.csv")
    raw = pd.read_csv(path, index_col=0).dropna(axis="columns", how="all")
    expected = (raw / raw.ffill().shift() - 1)[1:] if "prices" in name else raw / 100
    np.testing.assert_allclose(read_returns(path), expected, atol=1e-12)
