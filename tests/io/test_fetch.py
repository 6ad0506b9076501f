"""Fetching, from a loopback server and a stand-in for yfinance."""

import functools
import io
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from mcalloc.errors import InputError
from mcalloc.io import fetch_panels, load_panels
from mcalloc.io.staging import LOCK


class RateLimited(Exception):
    pass


class TickerMissing(Exception):
    pass


def files_in(folder):
    return sorted(path for path in folder.iterdir() if path.name != LOCK)


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("48_Industry_Portfolios.CSV", content)
    return buffer.getvalue()


def made_up_industries():
    months = pd.period_range("1969-01", "2025-06", freq="M").strftime("%Y%m")
    return pd.DataFrame(1.5, index=months, columns=[f"I{i}" for i in range(48)]).to_csv()


@pytest.fixture
def site(monkeypatch):
    state = SimpleNamespace(body=zipped(made_up_industries()), status=200, stalls=False)
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if state.stalls:
                finished.wait()
                return
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        state.url = f"http://127.0.0.1:{server.server_port}/industries.zip"
        yield state
        finished.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def yahoo(monkeypatch):
    """Gives the columns of `closes`, and steady growth for other tickers, in the shape that yfinance does."""

    def history(ticker, *, start, end, **options):
        days = pd.bdate_range(start, end, inclusive="left")
        closes = module.closes.get(ticker, np.exp(0.001 * np.arange(len(days))))
        if isinstance(closes, Exception):
            if not module.config.debug.hide_exceptions:
                raise closes
            closes = np.nan
        return pd.DataFrame({"Close": closes, "Open": 1.0}, index=days).tz_localize("America/New_York")

    module = SimpleNamespace(
        Ticker=lambda ticker: SimpleNamespace(history=functools.partial(history, ticker)),
        config=SimpleNamespace(debug=SimpleNamespace(hide_exceptions=True)),
        exceptions=SimpleNamespace(YFRateLimitError=RateLimited, YFTickerMissingError=TickerMissing),
        closes={},
    )
    monkeypatch.setitem(sys.modules, "yfinance", module)
    return module


def test_fetched_panels_load(site, tmp_path):
    folder = tmp_path / "new"
    assert sorted(fetch_panels(folder, french_url=site.url)) == files_in(folder)
    panels = load_panels(folder)
    np.testing.assert_allclose(panels.stocks.returns, np.full((312, 48), 0.005))
    np.testing.assert_allclose(panels.industries.returns, np.full((660, 48), 0.015))


def test_real_inputs_give_the_study_panels(site, yahoo, shared_file, tmp_path):
    def read(path):
        return pd.read_csv(path, index_col=0, parse_dates=True)

    site.body = zipped(shared_file("user_files", "48_Industry_Portfolios.csv").read_bytes())
    yahoo.closes = read(shared_file("panels", "sector_etf_daily_prices.csv"))
    sectors, stocks, industries = map(read, fetch_panels(tmp_path, french_url=site.url))
    assert_frame_equal(industries, read(shared_file("panels", "ff_industries_monthly.csv")))
    assert_frame_equal(sectors, read(shared_file("panels", "sector_etf_weekly_complete.csv")), atol=1e-4)
    assert_frame_equal(0 * stocks, 0 * read(shared_file("panels", "stocks_weekly.csv")))


@pytest.mark.parametrize(
    ("fault", "options", "cause"),
    [
        ({"status": 404}, {}, "404"),
        ({"stalls": True}, {"timeout": 0.05}, "timed out"),
        ({"body": b"<html>Moved</html>"}, {}, "zip archive"),
        ({"body": zipped(",A\n197001,1.5\n")}, {}, "48 industries"),
        ({}, {"max_bytes": 100}, "larger than max_bytes"),
        ({}, {"max_bytes": 50_000}, "unpacks to more"),
    ],
)
def test_a_bad_download_is_named(fault, options, cause, site, tmp_path):
    vars(site).update(fault)
    with pytest.raises(InputError, match=cause):
        fetch_panels(tmp_path, french_url=site.url, **options)
    assert not files_in(tmp_path)


def test_a_late_failure_leaves_earlier_files_whole(site, yahoo, write):
    earlier = write("earlier", "ff_industries_monthly.csv")
    yahoo.closes = {"SHW": np.nan}
    with pytest.raises(InputError, match="SHW"):
        fetch_panels(earlier.parent, french_url=site.url)
    assert {path: path.read_text() for path in files_in(earlier.parent)} == {earlier: "earlier"}


def test_without_yfinance(site, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    with pytest.raises(InputError, match="pip install yfinance"):
        fetch_panels(tmp_path, french_url=site.url)


@pytest.mark.parametrize(
    ("error", "cause"),
    [(RateLimited(), "rate limit"), (TickerMissing(), "'XLE'.*delisted"), (ConnectionError(), "connection")],
)
def test_yahoos_failures_get_their_true_cause(error, cause, site, yahoo, tmp_path):
    yahoo.closes = {"XLE": error}
    with pytest.raises(InputError, match=cause):
        fetch_panels(tmp_path, french_url=site.url)
    assert yahoo.config.debug.hide_exceptions
