"""Keeping every core busy from the host, with a progress bar and a prompt stop on Ctrl-C."""

import collections
import contextlib
import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import jax
import threadpoolctl

from mcalloc.engine.settings import current_settings

Result = TypeVar("Result")

_QUIET_SECONDS = 2.0


def in_order(calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """The results of short calls that run on all threads. Few are queued, so memory is flat and stopping is quick."""
    n_threads = current_settings().n_threads
    with _one_blas_thread:
        if n_threads == 1:
            yield from (call() for call in calls)
            return
        pool = _pool(n_threads)
        pending: collections.deque[Future[Result]] = collections.deque()
        try:
            for call in calls:
                pending.append(pool.submit(contextvars.copy_context().run, call))
                if len(pending) >= 4 * n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@functools.lru_cache(4)
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, "mcalloc")


class _OneBlasThread(contextlib.AbstractContextManager[None]):
    """BLAS threads under host threads fight for cores. The limit is process-wide, so the last run out lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> threadpoolctl.ThreadpoolController:
        import scipy.linalg  # noqa: F401  (JAX calls SciPy's LAPACK, which must be loaded to be found)

        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_one_blas_thread = _OneBlasThread()


class Progress:
    """A bar on standard error that appears only once a run has proved long."""

    def __init__(self, total: float, description: str) -> None:
        self._total, self._description, self._done = total, description, 0.0
        shown = current_settings().progress and jax.process_index() == 0
        self._due = time.monotonic() + _QUIET_SECONDS if shown else float("inf")
        self._bar: Any = None

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() > self._due and self._done < 0.8 * self._total:
            from tqdm import tqdm

            self._bar = tqdm(
                total=self._total,
                initial=self._done,
                desc=self._description,
                bar_format="{l_bar}{bar}| {remaining} left",
                mininterval=0.2 if sys.stderr.isatty() else 10,
                leave=False,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
