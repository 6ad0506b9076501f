"""A private folder of compiled kernels. Whoever could write there could run code as this user."""

import contextlib
import hashlib
import os
import re
import time
from pathlib import Path

from mcalloc.errors import InputError

_DEFAULT_MEGABYTES = 1000
_ENTRY = re.compile(r"[0-9a-f]{64}(?P<unfinished>\.[0-9a-f]{16})?")
_ABANDONED_SECONDS = 3600


def folder() -> Path | None:
    """Where kernels are kept, if anywhere."""
    chosen = os.environ.get("MCALLOC_CACHE")
    if chosen is None:
        chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
        chosen = None if chosen and "://" in chosen else chosen
    if chosen is not None and chosen.lower() in ("", "0", "off"):
        return None
    try:
        if chosen is None:
            import platformdirs

            home = platformdirs.user_cache_path("mcalloc", appauthor=False)
        else:
            home = Path(chosen).expanduser()
        path = home / "kernels"
        if not path.is_dir():
            home.mkdir(0o700, parents=True, exist_ok=True)
            path.mkdir(0o700, exist_ok=True)
        return path if _is_private(path.stat()) else None
    except (OSError, RuntimeError):
        return None


def read(name: str) -> bytes | None:
    """What `write` stored under this name, unless it is absent or damaged."""
    if (home := folder()) is None:
        return None
    try:
        with (home / name).open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, contents = file.read(32), file.read()
    except OSError:
        return None
    if checksum != _checksum(name, contents):
        return None
    with contextlib.suppress(OSError):
        os.utime(home / name)  # the least recently used go first
    return contents


def write(name: str, contents: bytes) -> None:
    """Store an entry whole or not at all. A full or read-only disk only costs a later compilation."""
    if (home := folder()) is None or len(contents) > (cap := _cap()):
        return
    unfinished = home / f"{name}.{os.urandom(8).hex()}"
    try:
        with open(unfinished, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_checksum(name, contents) + contents)
        unfinished.replace(home / name)
        _prune(home, cap)
    except OSError:
        with contextlib.suppress(OSError):
            unfinished.unlink()


def _prune(home: Path, cap: float) -> None:
    entries = []
    for entry in os.scandir(home):
        # Another process may be pruning too.
        with contextlib.suppress(OSError):
            if match := _ENTRY.fullmatch(entry.name):
                status = entry.stat()
                if not match["unfinished"]:
                    entries.append((status.st_mtime, status.st_size, entry.name))
                elif status.st_mtime < time.time() - _ABANDONED_SECONDS:
                    (home / entry.name).unlink()
    kept = 0
    for _, size, name in sorted(entries, reverse=True):
        kept += size
        if kept > cap:
            (home / name).unlink(missing_ok=True)


def _cap() -> float:
    megabytes = os.environ.get("MCALLOC_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", megabytes):
        raise InputError(f"MCALLOC_CACHE_MB must be a number of megabytes, not {megabytes!r}")
    return float(megabytes) * 1e6


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):
        return True  # Windows guards the user's profile itself
    return status.st_uid == os.getuid() and not status.st_mode & 0o077
