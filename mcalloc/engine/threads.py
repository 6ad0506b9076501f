"""Keeping every core busy from the host, with a prompt stop on Ctrl-C."""

import atexit
import collections
import contextlib
import contextvars
import functools
import queue
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from mcalloc.core.process import require_unforked
from mcalloc.engine.blas import one_blas_thread
from mcalloc.engine.progress import Progress
from mcalloc.engine.settings import current_settings

__all__ = ["Progress", "in_order", "interruptibly"]


_IDLE_SECONDS = 10.0
# How long Python's exit waits for calls that are still running.
_EXIT_SECONDS, _INTERRUPTED_EXIT_SECONDS = 60.0, 0.5


def in_order[Result](calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """The results of short calls that run on all threads. Few are queued, so memory is flat and stopping is quick.

    Each run has threads to itself, so a call may start a run of its own. The caller's thread only waits, which is what
    lets Ctrl-C through while a kernel runs.
    """
    require_unforked()
    one_blas_thread.allow_other_threads()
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


def _on_one_core[Result](call: Callable[[], Result]) -> Result:
    with one_blas_thread:
        return call()


def interruptibly[Result](call: Callable[[], Result]) -> Result:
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
        self._runs: queue.SimpleQueue[queue.SimpleQueue[Any] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._served: list[queue.SimpleQueue[Any]] = []  # once for each thread that serves it

    def serve(self, waiting: queue.SimpleQueue[Any]) -> None:
        """Have one more thread make the calls in this queue, until it meets `None`."""
        if not self._idle.acquire(blocking=False):
            thread = threading.Thread(target=self._work, name="mcalloc", daemon=True)
            thread.start()
            self._threads.add(thread)
        self._served.append(waiting)
        self._runs.put(waiting)

    def _work(self) -> None:
        while True:
            try:
                waiting = self._runs.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            if waiting is None:
                return
            while _make(waiting.get()):
                pass
            self._served.remove(waiting)
            self._idle.release()

    def stop(self, seconds: float) -> bool:
        """End every thread, and say whether that was done in time."""
        threads = list(self._threads)
        for waiting in list(self._served):
            waiting.put(None)
        for _ in threads:
            self._runs.put(None)
        deadline = time.monotonic() + seconds
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in threads)


def _make(item: Any) -> bool:
    if item is None:
        return False
    future, context, call = item
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(context.run(call))
        except BaseException as error:
            future.set_exception(error)
    return True


class _LastAtExit:
    """Python aborts if a thread comes back from XLA while it is shutting down, and XLA cannot cancel a kernel.

    So the workers are joined first. After Ctrl-C, the process does not wait, and dies of the signal as it would have
    anyway. `atexit` lets go of this object only once every exit handler has run, so none of them is skipped.
    """

    def __call__(self) -> None:
        pass

    def __del__(self) -> None:
        interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        if not _workers.stop(_INTERRUPTED_EXIT_SECONDS if interrupted else _EXIT_SECONDS) and interrupted:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)


_workers = _Workers()
atexit.register(_LastAtExit())
