"""Refusing to compute in a forked process, where JAX would wait for threads that the fork did not copy."""

import os

from mcalloc.errors import McallocError

_started_in: int | None = None


def require_unforked() -> None:
    global _started_in
    _started_in = _started_in or os.getpid()
    if _started_in != os.getpid():
        raise McallocError(
            "this process was forked after JAX had started, and would hang. Start workers with spawn: "
            'multiprocessing.get_context("spawn").Pool(), or ProcessPoolExecutor(mp_context=that context)'
        )
