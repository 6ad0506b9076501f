"""Download the study's panels from their publishers."""

import http.client
import io
import time
import urllib.request
import zipfile
import zlib
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.panels import INDUSTRIES_FILE, MARKET_ETF, SECTORS_FILE, STOCKS_FILE
from mcalloc.io.reader import read_returns
from mcalloc.io.staging import sole_writer, staging_folder
from mcalloc.io.table import quoted_list

FRENCH_URL = "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp/48_Industry_Portfolios_CSV.zip"
SECTOR_ETFS = ("XLB", "XLC", "XLE", "XLF", "XLI", "XLK", "XLP", "XLU", "XLV", "XLY", MARKET_ETF)
# fmt: off
STOCKS = (
    "AAPL", "MSFT", "NVDA", "ORCL", "CSCO", "INTC", "ADBE", "IBM", "TXN", "GOOGL", "META", "DIS",
    "VZ", "T", "CMCSA", "AMZN", "HD", "MCD", "NKE", "LOW", "PG", "KO", "PEP", "WMT",
    "COST", "JNJ", "LLY", "PFE", "MRK", "ABT", "TMO", "JPM", "BAC", "WFC", "GS", "V",
    "MA", "XOM", "CVX", "COP", "CAT", "HON", "UNP", "BA", "NEE", "DUK", "LIN", "SHW",
)
# fmt: on

_MONTHS = pd.date_range("1970-01-31", "2024-12-31", freq="ME")
# Yahoo's weeks start on the weekday of the first date asked for, a Tuesday. The end is left out.
_START, _END = "2019-01-01", "2024-12-31"
_WEEKS = pd.date_range(_START, _END, freq="W-TUE", inclusive="left")


def fetch_panels(
    folder: Path, *, french_url: str = FRENCH_URL, timeout: float = 60.0, max_bytes: int = 50_000_000
) -> list[Path]:
    """Write the three panels that `load_panels` reads into `folder`, and return their paths.

    No file is replaced until all three are downloaded and checked. `timeout` is in seconds, for each
    download. `max_bytes` limits French's archive, packed and unpacked.
    """
    yfinance = _import_yfinance()
    folder = Path(folder)
    try:
        with sole_writer(folder), staging_folder(folder) as staging:
            _write(_industries(french_url, staging, timeout, max_bytes), staging / INDUSTRIES_FILE, 2)
            _write(_weekly_log_returns(yfinance, SECTOR_ETFS, timeout), staging / SECTORS_FILE, 6)
            _write(_weekly_log_returns(yfinance, STOCKS, timeout), staging / STOCKS_FILE, 6)
            files = (SECTORS_FILE, STOCKS_FILE, INDUSTRIES_FILE)
            return [(staging / file).replace(folder / file) for file in files]
    except OSError as error:
        raise InputError(f"The panels cannot be written to {folder}: {error.strerror}.") from error


def _write(returns: pd.DataFrame, path: Path, decimals: int) -> None:
    (100 * returns).to_csv(path, index_label="date", float_format=f"%.{decimals}f", lineterminator="\n")


def _industries(url: str, staging: Path, timeout: float, max_bytes: int) -> pd.DataFrame:
    table = staging / "french_download.csv"
    table.write_bytes(_unpack_csv(_download(url, timeout, max_bytes), url, max_bytes))
    returns = read_returns(table, kind="simple", unit="percent").reindex(_MONTHS)
    if returns.shape[1] != 48 or returns.isna().any(axis=None):
        raise InputError(f"{url} does not hold 48 industries for every month from 1970 to 2024.")
    return returns


def _download(url: str, timeout: float, max_bytes: int) -> bytes:
    # The socket's timeout applies to each read, so a trickle needs a deadline too.
    deadline = time.monotonic() + timeout
    content = bytearray()
    try:
        with urllib.request.urlopen(url, timeout=timeout) as response:
            while len(content) <= max_bytes and (chunk := response.read1(1 << 16)):
                content += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"{url} could not be downloaded ({error}); check the connection.") from error
    if len(content) > max_bytes:
        raise InputError(f"{url} is larger than {option('max_bytes', max_bytes)}.", option="max_bytes")
    return bytes(content)


def _unpack_csv(content: bytes, url: str, max_bytes: int) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            tables = [member for member in archive.infolist() if member.filename.lower().endswith(".csv")]
            if len(tables) != 1:
                raise InputError(f"{url} holds {len(tables)} CSV files, where one was expected.")
            if tables[0].file_size > max_bytes:
                raise InputError(f"{url} unpacks to more than {option('max_bytes', max_bytes)}.", option="max_bytes")
            return archive.read(tables[0])
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{url} did not give a whole zip archive; try again later.") from error


def _import_yfinance() -> ModuleType:
    try:
        import yfinance
    except ImportError as error:
        raise InputError("The weekly panels come from Yahoo through yfinance: pip install yfinance") from error
    if not hasattr(yfinance, "config"):
        raise InputError("Fetching needs yfinance 1.0 or later: pip install --upgrade yfinance")
    return yfinance


def _weekly_log_returns(yfinance: ModuleType, tickers: tuple[str, ...], timeout: float) -> pd.DataFrame:
    """Built from daily closes, because Yahoo's own weekly bars can credit a dividend a week late."""
    daily = pd.concat({ticker: _closes(yfinance, ticker, timeout) for ticker in tickers}, axis="columns", sort=True)
    weekly = daily.resample("W-TUE", closed="left", label="left").last().reindex(_WEEKS)
    if not (is_whole := (weekly > 0).all()).all():
        raise InputError(f"Yahoo's prices for {quoted_list(weekly.columns[~is_whole])} have gaps; try again later.")
    return np.log(weekly).diff().iloc[1:]


def _closes(yfinance: ModuleType, ticker: str, timeout: float) -> pd.Series:
    """One ticker at a time, because `yfinance.download` turns every failure into an empty column."""
    debug = yfinance.config.debug
    hidden, debug.hide_exceptions = debug.hide_exceptions, False
    try:
        quotes = yfinance.Ticker(ticker).history(start=_START, end=_END, auto_adjust=True, timeout=timeout)
        return quotes["Close"].tz_localize(None)
    except yfinance.exceptions.YFRateLimitError as error:
        raise InputError("Yahoo's rate limit refused the download; wait some minutes, and try again.") from error
    except yfinance.exceptions.YFTickerMissingError as error:
        raise InputError(
            f"Yahoo has no prices for {ticker!r}, which may have been delisted or renamed ({error}); "
            "the study can still run on the bundled panels."
        ) from error
    except Exception as error:  # yfinance passes on the errors of whichever HTTP library it uses
        raise InputError(f"Yahoo's prices could not be downloaded ({error!r}); check the connection.") from error
    finally:
        debug.hide_exceptions = hidden
