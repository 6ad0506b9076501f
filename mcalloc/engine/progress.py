"""Showing on standard error that a long compilation or a long run is under way."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

import jax

from mcalloc.engine.settings import current_settings

_QUIET_SECONDS = 2.0
_QUIET_COMPILE_SECONDS = 1.0
# A log cannot erase a line, so it gets few.
_LOG_INTERVAL = 10.0
_NOTICE = "mcalloc: compiling..."


def _is_shown() -> bool:
    return current_settings().progress and sys.stderr is not None and jax.process_index() == 0


class Progress:
    """A bar on standard error that appears only once a run has proved long."""

    def __init__(self, total: float, description: str) -> None:
        self._total, self._description, self._done = total, description, 0.0
        self._due = time.monotonic() + _QUIET_SECONDS if _is_shown() else float("inf")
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
                mininterval=0.2 if sys.stderr.isatty() else _LOG_INTERVAL,
                leave=False,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


class _CompileNotice:
    """One line for all the compilations that overlap."""

    def __init__(self) -> None:
        self._lock, self._active = threading.Lock(), 0
        self._timer: threading.Timer | None = None
        self._on_screen, self._logged_at = False, -float("inf")

    def begin(self) -> None:
        with self._lock:
            self._active += 1
            if self._timer is None:
                self._timer = threading.Timer(_QUIET_COMPILE_SECONDS, self._show)
                self._timer.daemon = True
                self._timer.start()

    def end(self) -> None:
        with self._lock:
            self._active -= 1
            if not self._active and self._timer is not None:
                self._timer.cancel()
                if self._on_screen:
                    _write("\r" + " " * len(_NOTICE) + "\r")
                self._timer, self._on_screen = None, False

    def _show(self) -> None:
        with self._lock:
            if self._timer is not threading.current_thread():
                return
            if sys.stderr.isatty() or "ipykernel" in sys.modules:
                self._on_screen = True
                _write(f"\r{_NOTICE}")
            elif time.monotonic() > self._logged_at + _LOG_INTERVAL:
                self._logged_at = time.monotonic()
                _write(f"{_NOTICE}\n")


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # the stream may be closed
        print(text, end="", file=sys.stderr, flush=True)


_notice = _CompileNotice()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Says so if the block takes over a second."""
    if not _is_shown():
        yield
        return
    _notice.begin()
    try:
        yield
    finally:
        _notice.end()
