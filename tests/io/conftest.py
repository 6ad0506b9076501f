import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def shared_file():
    """Find real data that cannot be committed: `panels` is MCALLOC_DATA, and `user_files` lies beside it."""

    def find(folder, name):
        if not os.environ.get("MCALLOC_DATA"):
            pytest.skip("MCALLOC_DATA does not name a folder of real panels")
        panels = Path(os.environ["MCALLOC_DATA"]).resolve()
        path = (panels if folder == "panels" else panels.parent / folder) / name
        if not path.is_file():
            pytest.skip(f"{path} is absent")
        return path

    return find


@pytest.fixture
def returns():
    dates = pd.DatetimeIndex(pd.date_range("2020-01-31", periods=30, freq="ME"), freq=None, name="date")
    values = np.random.default_rng(0).normal(0.005, 0.04, (30, 3)).round(4)
    return pd.DataFrame(values, index=dates.as_unit("us"), columns=["AAA", "BBB", "CCC"])


@pytest.fixture
def prices(returns):
    """The prices that give `returns`, some of them over a thousand."""
    start = pd.DataFrame(0.0, index=[pd.Timestamp("2019-12-31")], columns=returns.columns)
    return ((1 + pd.concat([start, returns])).cumprod() * [40, 100, 2500]).rename_axis("date")


@pytest.fixture
def walk():
    """Random prices on the given dates."""

    def make(dates, names=("AAA", "BBB", "CCC"), seed=0, volatility=0.01):
        steps = np.random.default_rng(seed).normal(0, volatility, (len(dates), len(names)))
        return pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), pd.Index(dates, name="date"), list(names))

    return make


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
