"""Holding BLAS to one thread while kernels run, since its threads and the engine's would fight for cores."""

import contextlib
import sys
import threading
from typing import Any

import threadpoolctl


class _OneBlasThread(contextlib.AbstractContextManager[None]):
    """The limit is process-wide, so the last call out lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._libraries: list[Any] = []
        self._before: list[int] = []
        self._saw_scipy: bool | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore()

    def allow_other_threads(self) -> None:
        """threadpoolctl ignores every other thread until the one that set a limit lets go."""
        threadpoolctl.OpenBLASController.clear_controlling_thread()

    def _limit(self) -> None:
        if self._saw_scipy != (has_scipy := hasattr(sys.modules.get("scipy.linalg"), "cython_lapack")):
            self._libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
            self._saw_scipy = has_scipy
        self._before = [library.num_threads for library in self._libraries]
        self._set([1] * len(self._libraries))

    def _restore(self) -> None:
        self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, before, count in zip(self._libraries, self._before, counts, strict=True):
            if before != 1:
                library.set_num_threads(count)
        self.allow_other_threads()


one_blas_thread = _OneBlasThread()
