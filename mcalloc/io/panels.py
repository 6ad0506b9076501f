"""The three panels of returns that the study runs on: the user's copies, or the small bundled ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mcalloc.errors import InputError

SECTORS_FILE = "sector_etf_weekly.csv"
STOCKS_FILE = "stocks_weekly.csv"
INDUSTRIES_FILE = "ff_industries_monthly.csv"
MARKET_ETF = "SPY"


@dataclass(frozen=True, eq=False)
class Panel:
    """Returns as fractions, one column an asset. They are log returns if they were published so."""

    name: str
    description: str
    returns: pd.DataFrame
    is_log: bool
    periods_per_year: int

    @property
    def simple(self) -> pd.DataFrame:
        """The simple returns."""
        return self.returns.apply(np.expm1) if self.is_log else self.returns


@dataclass(frozen=True, eq=False)
class StudyPanels:
    """One small panel and two large ones. `bundled` says that they are those that ship with mcalloc."""

    sectors: Panel
    stocks: Panel
    industries: Panel
    bundled: bool


def load_panels(folder: Path | None = None) -> StudyPanels:
    """The study's panels of sectors, stocks and industries.

    Args:
        folder: where `mcalloc fetch` wrote them. By default, the small bundled ones.

    Example:
        `load_panels().sectors.returns`
    """
    if folder is None:
        return _load_bundled_panels()
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"The data folder {folder} does not exist; `mcalloc fetch` downloads the panels.")
    return StudyPanels(
        sectors=_load(folder / SECTORS_FILE, "US sector ETFs", is_log=True, periods_per_year=52),
        stocks=_load(folder / STOCKS_FILE, "large US stocks", is_log=True, periods_per_year=52),
        industries=_load(folder / INDUSTRIES_FILE, "US industry portfolios", is_log=False, periods_per_year=12),
        bundled=False,
    )


def load_risk_free() -> pd.Series:
    """The one-month Treasury bill rate on the dates of the bundled monthly panels, as a fraction a month."""
    return _read_percent(_bundled_folder() / "french_risk_free_monthly.csv")["RF"]


def _load_bundled_panels() -> StudyPanels:
    def load(file: str, assets: str, periods_per_year: int) -> Panel:
        return _load(_bundled_folder() / file, assets, is_log=False, periods_per_year=periods_per_year)

    return StudyPanels(
        sectors=load("french_12_industries_monthly.csv", "US industry portfolios", 12),
        stocks=load("sp500_20_stocks_weekly.csv", "large US stocks", 52),
        industries=load("french_30_portfolios_monthly.csv", "US industry, size and style portfolios", 12),
        bundled=True,
    )


def _bundled_folder() -> Path:
    """A wheel carries the data inside the package; a checkout keeps it beside the package."""
    package = Path(__file__).resolve().parents[1]
    return package / "data" if (package / "data").is_dir() else package.parent / "data"


def _load(path: Path, assets: str, *, is_log: bool, periods_per_year: int) -> Panel:
    # The market is the sum of the sectors, so with it their covariance would be nearly singular.
    returns = _read_percent(path).drop(columns=MARKET_ETF, errors="ignore")
    frequency = {52: "weekly", 12: "monthly"}[periods_per_year]
    description = (
        f"{returns.shape[1]} {assets}, {len(returns)} {frequency} {'log' if is_log else 'simple'} returns, "
        f"{returns.index[0].year} to {returns.index[-1].year}"
    )
    return Panel(path.stem, description, returns, is_log, periods_per_year)


def _read_percent(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"The panel {path} is missing; `mcalloc fetch` downloads it.")
    try:
        percent = pd.read_csv(path, index_col=0).astype(float)
        percent.index = pd.to_datetime(percent.index, format="%Y-%m-%d").rename("date")
    except (OSError, ValueError) as error:
        raise InputError(
            f"The panel {path} is not a table of YYYY-MM-DD dates and numbers; `mcalloc fetch` rewrites it."
        ) from error
    if percent.empty or not np.isfinite(percent.to_numpy()).all():
        raise InputError(f"The panel {path} has missing values; the study needs complete histories.")
    return percent / 100
