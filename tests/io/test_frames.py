"""The one check of a table of returns, which every host function uses."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mcalloc.errors import InputError
from mcalloc.io import load_panels, load_risk_free
from mcalloc.io.frames import as_table


@pytest.mark.parametrize("frequency", ["B", "W", "ME"])
@pytest.mark.parametrize("seed", range(5))
def test_prices_are_refused(frequency, seed, walk):
    prices = walk(pd.date_range("2000", periods=120, freq=frequency), seed=seed, volatility=0.03)
    ragged = prices.copy()
    ragged.iloc[:70, 0] = np.nan
    among_returns = prices.pct_change()[1:].assign(index=100 * prices["AAA"])
    for table in (prices, prices.to_numpy(), prices / prices.iloc[0], prices["AAA"], ragged, among_returns):
        with pytest.raises(InputError, match="looks like prices"):
            as_table(table, gaps=True)
    with pytest.raises(InputError, match="looks like prices"):
        as_table(np.stack([prices, prices]), stack=True)


def test_covariances_and_correlations_are_refused(returns):
    for table in (returns.cov(), returns.corr(), returns.cov().round(5).to_numpy(), np.cov(returns.T[:2])):
        with pytest.raises(InputError, match="covariance or correlation"):
            as_table(table)


@pytest.mark.parametrize("scale", [1, 100])
def test_real_returns_pass_in_either_unit(scale):
    bills, industries = load_risk_free(), load_panels().sectors.returns
    funds = pd.DataFrame({"bills": bills, "fund": 0.95 * bills, "deposits": bills + 0.0005})
    inflation = 0.25 * np.exp(np.random.default_rng(0).normal(0, 0.03, len(bills)).cumsum() / 3)
    nominal = industries.add(inflation, axis=0).assign(bills=inflation)
    for table in (
        bills,
        funds,
        funds["1980-10":"1985"],
        bills["1984-10":],
        industries.assign(RF=bills),
        industries[:12],
        nominal,
    ):
        np.testing.assert_array_equal(as_table(scale * table).values.squeeze(), scale * table)


@pytest.mark.parametrize("mean", [0, 1, 10, 1e6])
def test_independent_draws_pass_whatever_their_mean(mean):
    rng = np.random.default_rng(0)
    for shape in [(3, 3), (30, 30), (60, 1), (24, 500), (1000, 4), (7, 40, 5)]:
        assert as_table(rng.normal(mean, 1, shape), stack=True).values.shape == shape


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize(
    "written",
    [lambda d: d, lambda d: d.date, lambda d: d.strftime("%Y-%m-%d"), lambda d: d.strftime("%Y%m%d").astype(int)],
)
def test_a_frame_with_no_index_is_dated_by_its_column(library, written, returns):
    convert = pytest.importorskip("polars").from_arrow if library == "polars" else lambda table: table
    arrow = pa.Table.from_pandas(returns.reset_index(drop=True).assign(day=written(returns.index)))
    table = as_table(convert(arrow))
    assert table.names == list(returns)
    np.testing.assert_array_equal(table.values, returns)
    with pytest.raises(InputError, match="out of order"):
        as_table(convert(arrow[::-1]))


@pytest.mark.parametrize(
    "written",
    [
        lambda d: d.astype("timestamp[us][pyarrow]"),
        lambda d: d.tz_localize("UTC").astype("timestamp[us, tz=UTC][pyarrow]"),
        lambda d: pd.Index(d.date, dtype="date32[pyarrow]"),
        lambda d: d.strftime("%m/%d/%Y"),
        lambda d: d.strftime("%d.%m.%Y"),
        lambda d: d.strftime("%b %d, %Y"),
        lambda d: d.tz_localize("America/New_York").astype(str),
    ],
)
def test_newest_first_is_refused_however_written(written, returns):
    frame = returns.set_axis(written(returns.index))
    assert as_table(frame).dates.equals(frame.index)
    with pytest.raises(InputError, match="out of order"):
        as_table(frame[::-1])


def test_names_of_several_levels_become_one(returns):
    assert as_table(pd.concat({"Close": returns}, axis=1)).names == ["AAA", "BBB", "CCC"]
    grouped = pd.concat({"US": returns[["AAA", "BBB"]], "EU": returns[["AAA"]]}, axis=1)
    assert as_table(grouped).names == ["US AAA", "US BBB", "EU AAA"]


def test_checking_a_frame_imports_no_reader():
    program = "import sys, mcalloc.io.frames; print(*sorted(m for m in sys.modules if m.startswith('mcalloc.io.')))"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert imported == ["mcalloc.io.calendar", "mcalloc.io.frames", "mcalloc.io.lookalikes"]
