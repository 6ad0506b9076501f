"""Checking a user's `masks = True` against the same blocks on the listed assets alone."""

import contextlib
from typing import Any

import numpy as np

from mcalloc import engine
from mcalloc.core.arrays import Returns, Vector
from mcalloc.core.component import is_built_in
from mcalloc.core.requirements import methods_in
from mcalloc.core.status import Status
from mcalloc.errors import InputError
from mcalloc.sample import Rows, sample_of
from mcalloc.strategy import Strategy


def check_masks(strategy: Strategy, rows: np.ndarray, listed: np.ndarray) -> None:
    """Raise if unlisted assets get weight, or change the others' weights, on this window."""
    owners = [type(method).__name__ for method in methods_in(strategy) if not is_built_in(type(method))]
    if not owners or listed.all() or not listed.any():
        return
    kept, ones = np.flatnonzero(listed), listed.astype(float)
    narrow = strategy.with_assets(len(listed), lambda values: values[np.ix_(*[kept] * values.ndim)])
    honest = True
    # A block that draws, or has settings of its own by asset, has no answer to compare. Its zeros are still checked.
    with contextlib.suppress(InputError, TypeError, ValueError):
        weights, status = engine.call(_decide, strategy, rows, ones)
        honest = status != Status.HOLDS_UNLISTED
        alone, status_alone = engine.call(_decide, narrow, rows[:, kept], ones[kept])
        tolerance = np.finfo(alone.dtype).eps ** 0.4
        honest &= bool(status_alone) or (not status and np.allclose(weights[kept], alone, tolerance, tolerance))
    if not honest:
        raise InputError(
            f"{' or '.join(owners)} declares masks = True, but unlisted assets change its answer: "
            "remove the declaration, or give zeros where .ones is 0 and count with .universe"
        )


def _decide(strategy: Strategy, rows: Returns, ones: Vector) -> Any:
    return strategy.decide(sample_of(Rows(rows), ones))[:2]
