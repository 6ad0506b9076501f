"""Keeping the NumPy arrays that a user's code reads out of JAX's cache of converted arrays.

JAX 0.12 keys that cache by the array alone. While any program holds a converted array, every other trace is given it,
whatever the precision and even if the array has changed since. A view is a new key. JAX has no public hook for this.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax._src import dtypes

# Each entry keeps its array alive, so that no other takes its id.
_views: contextvars.ContextVar[dict[int, tuple[np.ndarray, np.ndarray]]] = contextvars.ContextVar("mcalloc_views")
# A JAX without this function never calls its stand-in.
_canonicalize_value: Any = getattr(dtypes, "canonicalize_value", None)


@contextlib.contextmanager
def private_constants() -> Iterator[None]:
    """Inside, JAX converts each NumPy array anew, once. Outside, it behaves as it always does."""
    dtypes.canonicalize_value = _canonicalize_view  # type: ignore[assignment]
    token = _views.set({})
    try:
        yield
    finally:
        _views.reset(token)


def _canonicalize_view(value: Any) -> Any:
    if type(value) is np.ndarray and (views := _views.get(None)) is not None:
        _, value = views.setdefault(id(value), (value, value.view()))
    return _canonicalize_value(value)
