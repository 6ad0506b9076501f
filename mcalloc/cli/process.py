"""Settings for a process that is mcalloc's own, which the library must not impose on a host program."""

import contextlib
import gc
import os
import signal
from collections.abc import Iterator
from pathlib import Path

import platformdirs


@contextlib.contextmanager
def own_process() -> Iterator[None]:
    # KeyboardInterrupt would wait for the compiler and every thread. Results are written under a guard of their own.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Importing and tracing make many lasting objects, which the collector would search again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        enable_compilation_cache()
        yield
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGINT, handler)


def enable_compilation_cache() -> None:
    import jax

    jax.config.update("jax_compilation_cache_dir", cache_directory())
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def cache_directory() -> str | None:
    """Where compiled code is kept, if anywhere. Whoever can write there can run code as this user."""
    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if chosen is not None and (not chosen or "://" in chosen):
        return chosen or None
    try:
        if chosen:
            Path(chosen).mkdir(0o700, parents=True, exist_ok=True)
            return chosen if os.access(chosen, os.W_OK) else None
        home = platformdirs.user_cache_path("mcalloc", appauthor=False)
        for folder in (home, home / "jax"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not _is_private(folder):
                return None
    except (OSError, RuntimeError):
        return None
    return str(folder) if os.access(folder, os.W_OK) else None


def _is_private(folder: Path) -> bool:
    if not hasattr(os, "getuid"):
        return True  # Windows guards the user's profile itself
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o077
