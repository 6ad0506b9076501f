"""Refusing work that cannot fit, before it starts."""

import psutil

from mcalloc.errors import InputError

_ALWAYS_FITS = 2**28


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    needed = 8 * n_floats
    if needed > _ALWAYS_FITS and needed > (available := psutil.virtual_memory().available):
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free: {remedy}"
        )
