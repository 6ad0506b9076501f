"""The names of stored kernels. A name covers all that could change what it names, so no entry is ever stale."""

import functools
import hashlib
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jaxlib
import numpy as np

import mcalloc
from mcalloc.engine import xla

_PACKAGE = Path(mcalloc.__file__).parent
# Settings of JAX that only keep records, and so change no program.
_BOOKKEEPING = re.compile(r"cache|_log|dump|traceback")


def program_key(digest: str, devices: str) -> str:
    """For the executable of a traced program: the program, the compiler and the hardware."""
    return _hash("program", digest, devices, _compiler())


def shortcut_key(description: str, devices: str) -> str | None:
    """For built-in code, before tracing: also all that tracing would have seen. `None` if that is unsure."""
    files = _source_files()
    if not files or any(_edited_since_import(path) for path in files):
        return None
    versions = sys.version, np.__version__, eqx.__version__
    return _hash("shortcut", description, devices, _compiler(), versions, _source_digest())


def _compiler() -> Any:
    device = jax.devices()[0]
    settings = sorted((name, str(value)) for name, value in jax.config.values.items() if not _BOOKKEEPING.search(name))
    return (
        (jax.__version__, jaxlib.__version__, device.client.platform_version),
        (device.device_kind, jax.device_count(), _processor()),
        (os.environ.get("XLA_FLAGS"), xla.options(has_barriers=True), settings),
    )


@functools.cache
def _processor() -> Any:
    """Machines with different instructions may share one home folder."""
    try:
        with Path("/proc/cpuinfo").open() as file:
            first = file.read(16_384).partition("\n\n")[0]
    except OSError:
        first = ""
    features = re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", first, re.M)
    return sys.platform, platform.machine(), features or platform.node()


@functools.cache
def _source_files() -> list[Path]:
    return sorted(_PACKAGE.rglob("*.py"))


def _edited_since_import(path: Path) -> bool:
    """If so, the code that runs may not be the code on disk."""
    try:
        status = path.stat()
    except OSError:
        return True
    return max(status.st_mtime, status.st_ctime) > mcalloc._IMPORTED_AT  # type: ignore[attr-defined]


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in _source_files():
        digest.update(str(path)[len(str(_PACKAGE)) :].encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
