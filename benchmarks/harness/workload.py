"""What a benchmark is: one job, done by mcalloc and by its alternatives."""

import contextlib
import contextvars
import dataclasses
import importlib.util
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

NUMPY_FORMS = {"NumPy loop": False, "NumPy batched": True}


class Answer(NamedTuple):
    """Figures to compare. Simulated ones carry standard errors."""

    value: Any
    std_error: Any = 0.0


@dataclasses.dataclass(frozen=True)
class Contender:
    run: Callable[[], Any]  # the part that is timed
    answer: Callable[[Any], Answer] = Answer
    share: float = 1.0  # a slow contender does this share of the job, and its time is scaled up
    tolerance: float = 1e-8
    yield_of: Callable[[Any], float] | None = None  # for samplers: effective draws, by which time is divided


@dataclasses.dataclass(frozen=True)
class Workload:
    mcalloc: Contender
    rivals: Mapping[str, Contender]
    n_items: int = 1


class Row(NamedTuple):
    """`targets` gives, for a rival, the ratio that must be reached and the one aimed for. Only the JSON has them."""

    title: str
    build: Callable[[], Workload]
    targets: Mapping[str, tuple[float, float]] = {"NumPy": (2, 2)}


def disagreement(ours: Answer, theirs: Answer, tolerance: float) -> float:
    """The largest gap, as a share of what rounding and five standard errors allow. A shorter run is a prefix."""
    other = np.atleast_1d(np.asarray(theirs.value, float))
    value = np.atleast_1d(np.asarray(ours.value, float))[: len(other)]
    allowed = 5 * np.hypot(ours.std_error, theirs.std_error) + tolerance * np.abs(other).max()
    return float(np.max(np.abs(value - other) / allowed))


_uses_libraries = contextvars.ContextVar("uses_libraries", default=True)


def has_library(name: str) -> bool:
    return _uses_libraries.get() and importlib.util.find_spec(name) is not None


@contextlib.contextmanager
def without_libraries() -> Iterator[None]:
    """Rivals' libraries are slow to import, and would do some of mcalloc's importing for it."""
    token = _uses_libraries.set(False)
    try:
        yield
    finally:
        _uses_libraries.reset(token)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
