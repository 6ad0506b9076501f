"""Timing one workload. Each runs in a new process, so that a first call really is the first."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil
import threadpoolctl

import mcalloc as mc
from benchmarks.harness.workload import Contender, Workload, disagreement
from benchmarks.workloads import tables

_ROUNDS = 3
_SECONDS_PER_ROUND = 0.25
_LONG_SECONDS = 2.0


def measure_row(title: str) -> dict[str, Any]:
    return measure(next(row for rows in tables().values() for row in rows if row.title == title).build())


def measure(workload: Workload) -> dict[str, Any]:
    """For each contender: first-call and best warm seconds for the whole job, and the rise in memory."""
    contenders = {"mcalloc": workload.mcalloc, **workload.rivals}
    figures: dict[str, Any] = {}
    # Once it has freed a large block, glibc keeps memory for reuse, as in any long program. NumPy gains up to 2×.
    np.empty(30_000_000, np.uint8)
    with mc.configure(progress=False):
        for name, contender in contenders.items():
            with _peak_memory() as rise:
                seconds, result = _timed(contender)
            answer = contender.answer(result)
            if name == "mcalloc":
                ours = answer
            elif not (gap := disagreement(ours, answer, contender.tolerance)) <= 1:
                raise AssertionError(f"{name} and mcalloc disagree, by {gap:.3g} times what is allowed")
            scale = 1 / (contender.share * (contender.yield_of(result) / workload.n_items if contender.yield_of else 1))
            figures[name] = {"first": seconds, "warm": float("inf"), "megabytes": rise[0] / 1e6, "scale": scale}
            del result
        # Contenders take turns, so that a slow spell on the machine falls on all of them.
        for turn in range(_ROUNDS):
            for name, contender in contenders.items():
                if turn and figures[name]["warm"] > _LONG_SECONDS:
                    continue
                for threads in (None,) if name == "mcalloc" else {1, os.cpu_count()}:
                    with threadpoolctl.threadpool_limits(threads, "blas"):
                        figures[name]["warm"] = min(figures[name]["warm"], _best(contender))
    for entry in figures.values():
        entry["warm"] *= entry.pop("scale")
    return {"n_items": workload.n_items, "contenders": figures}


def _timed(contender: Contender) -> tuple[float, Any]:
    start = time.perf_counter()
    result = contender.run()
    return time.perf_counter() - start, result


def _best(contender: Contender) -> float:
    time.sleep(0.15)  # the last contender's BLAS threads spin for a while
    times = [_timed(contender)[0]]
    while sum(times) < _SECONDS_PER_ROUND:
        times.append(_timed(contender)[0])
    return min(times)


@contextlib.contextmanager
def _peak_memory() -> Iterator[list[int]]:
    process, done, rise = psutil.Process(), threading.Event(), [0]
    before = process.memory_info().rss

    def watch() -> None:
        while not done.wait(0.02):
            rise[0] = max(rise[0], process.memory_info().rss - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield rise
        rise[0] = max(rise[0], process.memory_info().rss - before)
    finally:
        done.set()
        watcher.join()
