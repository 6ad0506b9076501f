"""Choosing the cheapest form of sample that a block can work with."""

from mcalloc.core.arrays import Vector
from mcalloc.core.component import Component
from mcalloc.core.requirements import methods_in
from mcalloc.sample import Needs, RunningGram, RunningSums, Window

_SLOT_STEP = 32
_LEAST_ASSETS = 80


def dual_slots(block: Component, n_rows: int, n_assets: int) -> int | None:
    """The size of the T × T form, if the block can use it and it is clearly the smaller."""
    slots = -(-n_rows // _SLOT_STEP) * _SLOT_STEP
    if n_assets <= _LEAST_ASSETS or slots >= 0.8 * n_assets:
        return None
    able = all(method.matrix_free and method.masks and method.needs < Needs.ROWS for method in methods_in(block))
    return slots if able else None


def summarised(window: Window, ones: Vector, slots: int | None) -> RunningSums | RunningGram:
    return RunningSums.of(window, ones) if slots is None else RunningGram.of(window, ones, slots)


def rounded_up(n_rows: int, n_assets: int) -> int:
    """A length that many panels share, and that is cheap to pad to."""
    return max(1 << (n_rows - 1).bit_length(), 1024 if n_assets <= 64 else 128)
