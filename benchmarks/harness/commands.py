"""Timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run_python(arguments: list[str], cache: str) -> Finished:
    """Python from start to exit, with its kernels kept in `cache`."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        with psutil.Popen(
            [sys.executable, *arguments],
            env=os.environ | {"MCALLOC_CACHE": cache},
            cwd=Path(__file__).parents[2],
            stdout=output,
            stderr=errors,
        ) as child:
            # The system's own peak for a child starts from its parent's memory.
            while child.poll() is None:
                peak = max(peak, child.memory_info().rss)
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise subprocess.SubprocessError(" ".join(errors.read().splitlines()[-1:]))
        return Finished(seconds, peak / 1e6, output.read())


def first_and_later(arguments: list[str], n_later: int) -> list[Finished]:
    """A run with an empty cache, and then some with what it left there."""
    with tempfile.TemporaryDirectory() as cache:
        return [run_python(arguments, cache) for _ in range(1 + n_later)]
