"""Writing a set of files into a folder: one writer at a time, and nothing left behind for long."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from mcalloc.errors import InputError

LOCK = ".mcalloc.lock"
_STAGING = ".mcalloc-staging"
_SECONDS_TO_WAIT = 30


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. The system frees the lock of a process that dies."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Whoever may write to a shared folder must be able to open its lock.
        held = filelock.FileLock(folder / LOCK, mode=0o666).acquire(timeout=_SECONDS_TO_WAIT)
    except filelock.Timeout:
        raise InputError(f"another mcalloc is writing to {folder}: wait for it, or choose another folder") from None
    with held:
        yield


@contextlib.contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """An empty folder for the sole writer, inside `folder` because a rename is atomic only within one file system."""
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)  # left by a run that was killed
    # On Windows, files made in one of tempfile's folders stay private to their owner when they are moved out.
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
