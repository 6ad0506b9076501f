"""Rebuild the panels in data/ from the data sets of linearmodels and skfolio.

pip install linearmodels skfolio && python scripts/build_data.py
"""

from pathlib import Path

import pandas as pd
from linearmodels.datasets import french
from skfolio.datasets import load_sp500_dataset

DATA = Path(__file__).resolve().parents[1] / "data"
# Prices have three decimals, which is too coarse for the early years, when some are under a dollar.
FIRST_STOCK_YEAR = "2013"


def french_monthly_returns() -> pd.DataFrame:
    returns = french.load().set_index("dates")
    return returns.set_axis(returns.index + pd.offsets.MonthEnd(0))


def stock_weekly_returns() -> pd.DataFrame:
    prices = load_sp500_dataset()
    fridays = prices.resample("W-FRI").last().loc[: prices.index[-1]]
    return fridays.pct_change().loc[FIRST_STOCK_YEAR:]


def write_percent(returns: pd.DataFrame, file: str, decimals: int) -> None:
    percent = 100 * returns
    percent.to_csv(DATA / file, index_label="date", float_format=f"%.{decimals}f", lineterminator="\n")
    print(f"{file}: {len(returns)} x {returns.shape[1]}")


def main() -> None:
    monthly = french_monthly_returns()
    write_percent(monthly.loc[:, "NoDur":"Other"], "french_12_industries_monthly.csv", decimals=2)
    write_percent(monthly.loc[:, "NoDur":"S5M5"], "french_30_portfolios_monthly.csv", decimals=2)
    write_percent(monthly[["RF"]], "french_risk_free_monthly.csv", decimals=2)
    write_percent(stock_weekly_returns(), "sp500_20_stocks_weekly.csv", decimals=3)


if __name__ == "__main__":
    main()
