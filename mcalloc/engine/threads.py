"""Keeping every core busy from the host, with a prompt stop on Ctrl-C."""

import atexit
import collections
import contextvars
import functools
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from mcalloc.core.process import require_unforked
from mcalloc.engine.blas import one_blas_thread
from mcalloc.engine.progress import Progress
from mcalloc.engine.settings import current_settings

__all__ = ["Progress", "in_order", "interruptibly"]

Result = TypeVar("Result")

_IDLE_SECONDS = 10.0


def in_order(calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """The results of short calls that run on all threads. Few are queued, so memory is flat and stopping is quick.

    Each run has threads to itself, so a call may start a run of its own. The caller's thread only waits, which is what
    lets Ctrl-C through while a kernel runs.
    """
    require_unforked()
    n_threads, n_started = current_settings().n_threads, 0
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for call in calls:
            pending.append(Future())
            waiting.put((pending[-1], contextvars.copy_context(), functools.partial(_on_one_core, call)))
            if n_started < n_threads:
                n_started += 1
                _workers.serve(waiting)
            # One thread runs nothing ahead: with several devices, work must be launched in one order everywhere.
            if len(pending) >= (4 * n_threads if n_threads > 1 else 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        for _ in range(n_started):
            waiting.put(None)


def _on_one_core(call: Callable[[], Result]) -> Result:
    with one_blas_thread:
        return call()


def interruptibly(call: Callable[[], Result]) -> Result:
    """Python sees Ctrl-C only on its main thread, and never inside XLA, so there the call is handed to a worker."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    future: Future[Result] = Future()
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    waiting.put((future, contextvars.copy_context(), call))
    waiting.put(None)
    _workers.serve(waiting)
    return future.result()


class _Workers:
    """Threads that are reused between runs, and end when they have been idle for a while."""

    def __init__(self) -> None:
        self._runs: queue.SimpleQueue[queue.SimpleQueue[Any]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._running: set[Future[Any]] = set()

    def serve(self, waiting: queue.SimpleQueue[Any]) -> None:
        """Have one more thread make the calls in this queue, until it meets `None`."""
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="mcalloc", daemon=True).start()
        self._runs.put(waiting)

    def _work(self) -> None:
        while True:
            try:
                waiting = self._runs.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            while self._make(waiting.get()):
                pass
            self._idle.release()

    def _make(self, item: Any) -> bool:
        if item is None:
            return False
        future, context, call = item
        if future.set_running_or_notify_cancel():
            self._running.add(future)
            try:
                future.set_result(context.run(call))
            except BaseException as error:
                future.set_exception(error)
            finally:
                self._running.discard(future)
        return True

    def finish(self) -> None:
        """At exit, let running calls end, since XLA cannot stop one. After Ctrl-C they are abandoned."""
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            for future in list(self._running):
                future.exception()


_workers = _Workers()
atexit.register(_workers.finish)
