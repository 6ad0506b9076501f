"""Timing one workload. Each runs in a new process, so that a first call really is the first."""

import contextlib
import importlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import psutil
import threadpoolctl

import mcalloc as mc
from benchmarks.harness.workload import Contender, Workload, disagreement, without_libraries
from mcalloc.engine.limits import usable_cores

_ROUNDS = 3
_SECONDS_PER_ROUND = 0.15
# A run this long has averaged out its own noise.
_LONG_SECONDS = 1.0


def measure_row(table: str, title: str, cache: str, part: str) -> dict[str, Any]:
    """`part` is "all", "first" for mcalloc's first call alone, or "cpu" for mcalloc alone on the CPU."""
    os.environ["MCALLOC_CACHE"] = cache
    if part == "cpu":
        jax.config.update("jax_platforms", "cpu")
    (row,) = (row for row in importlib.import_module(f"benchmarks.workloads.{table}").ROWS if row.title == title)
    with mc.configure(progress=False):
        if part == "all":
            return measure(row.build())
        with without_libraries():
            ours = row.build().mcalloc
        return {"first": _timed(ours)[0]} if part == "first" else measure(Workload(ours, {}))


def measure(workload: Workload) -> dict[str, Any]:
    """For each contender: first-call and best warm seconds for the whole job, and the rise in memory."""
    contenders = {"mcalloc": workload.mcalloc, **workload.rivals}
    figures: dict[str, Any] = {}
    # Once it has freed a large block, glibc keeps memory for reuse, as in any long program. NumPy gains up to 2×.
    np.empty(30_000_000, np.uint8)
    for name, contender in contenders.items():
        with _peak_memory() as rise:
            seconds, result = _timed(contender)
        answer = contender.answer(result)
        if name == "mcalloc":
            ours = answer
        elif not (gap := disagreement(ours, answer, contender.tolerance)) <= 1:
            raise AssertionError(f"{name} and mcalloc disagree, by {gap:.3g} times what is allowed")
        share = contender.share * (contender.yield_of(result) / workload.n_items if contender.yield_of else 1)
        figures[name] = {"first": seconds, "megabytes": rise[0] / 1e6, "share": share}
        del result
    for name, seconds in _warm_seconds(contenders).items():
        figures[name]["warm"] = seconds / figures[name]["share"]
    return {"n_items": workload.n_items, "contenders": figures, "answer": ours}


def _warm_seconds(contenders: dict[str, Contender]) -> dict[str, float]:
    """Contenders take turns, so that a slow spell falls on all. A rival gets the better of one BLAS thread and all."""
    blas, cores = threadpoolctl.ThreadpoolController().select(user_api="blas"), usable_cores()
    times = {name: dict.fromkeys([cores] if name == "mcalloc" else [cores, 1], np.inf) for name in contenders}
    for turn in range(_ROUNDS):
        for name, by_threads in times.items():
            best = min(by_threads.values())
            for threads, seconds in by_threads.items():
                # What is long, or far behind its other setting, is not timed again.
                if not turn or seconds <= min(1.5 * best, _LONG_SECONDS):
                    with blas.limit(limits=threads):
                        by_threads[threads] = min(seconds, _best(contenders[name]))
                    if threads > 1 and name != "mcalloc":
                        time.sleep(0.15)  # its BLAS threads spin for a while
    return {name: min(by_threads.values()) for name, by_threads in times.items()}


def _timed(contender: Contender) -> tuple[float, Any]:
    start = time.perf_counter()
    result = contender.run()
    return time.perf_counter() - start, result


def _best(contender: Contender) -> float:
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
