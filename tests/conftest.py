import gc
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.engine import kernels, programs


def pytest_configure(config):
    """A run's workers, and the processes that tests start, share one cache of kernels, which is never the user's."""
    gc.set_threshold(50_000)  # tracing makes many objects, which the collector would search again and again
    if not hasattr(config, "workerinput"):
        os.environ["MCALLOC_CACHE"] = scratch = tempfile.mkdtemp(prefix="mcalloc-tests-")
        config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))


@pytest.fixture(scope="session")
def shared_panels():
    """The folder of study panels, which cannot be distributed with the project."""
    folder = os.environ.get("MCALLOC_DATA")
    if not folder or not (Path(folder) / "ff_industries_monthly.csv").exists():
        pytest.skip("set MCALLOC_DATA to the folder of study panels")
    return Path(folder)


@pytest.fixture(scope="session")
def shared_table(shared_panels):
    """Reads a CSV by its path from the panels' folder, in the file's own units."""

    def read(name, **options):
        if not (shared_panels / name).exists():
            pytest.skip(f"{name} is not beside the study panels")
        return pd.read_csv(shared_panels / name, **options)

    return read


@pytest.fixture(scope="session")
def make_returns():
    """Seeded monthly returns, as fractions, with one common factor and unequal volatilities."""

    def make(n_periods, n_assets, seed=0):
        rng = np.random.default_rng(seed)
        own = rng.standard_t(8, (n_periods, n_assets)) * rng.uniform(0.015, 0.05, n_assets)
        common = rng.normal(0, 0.03, (n_periods, 1)) * rng.uniform(0.5, 1.5, n_assets)
        dates = pd.date_range("1990-01-31", periods=n_periods, freq="ME")
        return pd.DataFrame(
            rng.uniform(0.002, 0.012, n_assets) + own + common, dates, [f"A{i}" for i in range(n_assets)]
        )

    return make


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def quiet():
    with mc.configure(progress=False):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles, or would have but for the disk. Memory starts empty."""
    kernels.forget_kernels()
    jax.clear_caches()
    seen = []

    def listen(event, *_, **__):
        if event in ("/jax/core/compile/backend_compile_duration", programs.LOAD_EVENT):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.monitoring.register_event_listener(listen)
    yield seen
    jax.monitoring.unregister_event_listener(listen)
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def python():
    """Starts a new interpreter on some code, with its output piped."""

    def start(code, *arguments, **environment):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=os.environ | environment, cwd=Path(__file__).parents[1], **pipes)

    return start


@pytest.fixture(scope="session")
def output_of():
    """Waits for a process, and kills it if it hangs."""

    def wait(process):
        with process:
            try:
                output, errors = process.communicate(timeout=300)
            finally:
                process.kill()
        assert process.returncode == 0, errors
        return output

    return wait
