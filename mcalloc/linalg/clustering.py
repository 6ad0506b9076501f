"""The leaf order of an agglomerative clustering, as SciPy's `leaves_list(linkage(...))` gives it.

Both algorithms are Müllner's (2011), with SciPy's choices among equal distances. At each merge the
child that formed first goes on the left: single items by index, then clusters by height. Each function
gives every listed item its place in that order.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import (
    Flag,
    Integer,
    Mask,
    Matrix,
    Vector,
    computed_once,
    entry,
    repeat,
    safe_divide,
    safe_sqrt,
    with_entry,
)


def single_linkage_places(distances: Matrix, listed: Mask) -> Array:
    """Prim's algorithm visits the items in an order in which every cluster is one unbroken run."""
    size = len(listed)
    index, count = jnp.arange(size, dtype=jnp.int32), listed.sum(dtype=jnp.int32)

    def visit(step: Integer, state: tuple[Vector, Array, Vector]) -> tuple[Vector, Array, Vector]:
        """`nearest` is each item's distance from the tree, and is infinite once it is in."""
        nearest, steps, gaps = state
        gap = nearest.min()
        item = jnp.where(nearest == gap, index, size).min()
        out = (nearest == jnp.inf) | (index == item)
        nearest = jnp.where(out, jnp.inf, jnp.minimum(nearest, entry(distances, item)))
        return nearest, jnp.where(index == item, step, steps), with_entry(gaps, step, gap)

    far = jnp.full_like(distances[0], jnp.inf)
    _, steps, gaps = repeat(count, visit, (jnp.where(listed, jnp.finfo(far.dtype).max, far), index, far))

    # Gap k merges the run that ends before step k with the run that starts there. Gap 0 and the unused are walls.
    own, other = index[None, :], index[:, None]
    is_merge = (index > 0) & (index < count)
    earlier = (gaps[:, None] < gaps[None, :]) | ((gaps[:, None] == gaps[None, :]) & (other < own))
    ranks = jnp.where(is_merge, earlier.sum(axis=0, dtype=jnp.int32), size)
    later = ranks[:, None] > ranks[None, :]
    starts = jnp.where(later & (other < own), other, 0).max(axis=0)
    stops = jnp.where(later & (other > own), other, count).min(axis=0)
    items = jnp.where(listed[:, None] & (steps[:, None] == own), other, 0).max(axis=0)

    def formed(start: Array, stop: Array, only_item: Array) -> Array:
        inside = (other > start[None, :]) & (other < stop[None, :])
        return jnp.where(inside, size + ranks[:, None], only_item[None, :]).max(axis=0)

    swapped = formed(starts, index, jnp.roll(items, 1)) > formed(index, stops, items)
    # A merge moves the run that it puts second along, by the length of the other.
    first, last = jnp.where(swapped, starts, index), jnp.where(swapped, index, stops)
    shifts = jnp.where(is_merge, stops - starts - (last - first), 0)
    moved = (steps[None, :] >= first[:, None]) & (steps[None, :] < last[:, None])
    return jnp.where(moved, shifts[:, None], 0).sum(axis=0, dtype=jnp.int32)


class _Forest(NamedTuple):
    """A cluster lives in the slot of one of its items. A merge empties the lower of its two slots."""

    distances: Matrix
    sizes: Vector
    heights: Vector  # −1 for a single item
    births: Array  # which orders clusters of equal height
    slots: Array  # of each item's cluster
    places: Vector  # of each item within its cluster


def ward_linkage_places(distances: Matrix, listed: Mask) -> Array:
    """Follow nearest neighbours until two clusters are each other's, merge them, and go on from the one before."""
    size = len(listed)
    index = jnp.arange(size, dtype=jnp.int32)

    def merge(number: Integer, state: tuple[_Forest, Array, Integer]) -> tuple[_Forest, Array, Integer]:
        forest, chain, top = state

        def extend(search: tuple[Array, Integer, Flag]) -> tuple[Array, Integer, Flag]:
            chain, top, _ = search
            tip, before = entry(chain, top), entry(chain, jnp.maximum(top - 1, 0))
            row = jnp.where((forest.sizes > 0) & (index != tip), entry(forest.distances, tip), jnp.inf)
            # The one before wins a tie, or the chain could go round for ever.
            nearest = jnp.where(row == row.min(), jnp.where(index == before, -1, index), size).min()
            mutual = (nearest < 0) | (top == size - 1)
            return jnp.where(index == top + 1, nearest, chain), jnp.where(mutual, top, top + 1), mutual

        chain = jnp.where(top < 0, jnp.where(forest.sizes > 0, index, size).min(), chain)
        start = chain, jnp.maximum(top, 0), jnp.asarray(False)
        chain, top, _ = lax.while_loop(lambda search: ~search[2], extend, start)
        pair = entry(chain, top), entry(chain, jnp.maximum(top - 1, 0))
        return _merged(forest, jnp.minimum(*pair), jnp.maximum(*pair), size + number), chain, top - 2

    sizes = listed.astype(distances.dtype)
    forest = _Forest(distances, sizes, jnp.full_like(sizes, -1), index, index, jnp.zeros_like(sizes))
    forest, _, _ = repeat(listed.sum(dtype=jnp.int32) - 1, merge, (forest, index, jnp.int32(-1)))
    return forest.places.astype(jnp.int32)


def _merged(forest: _Forest, low: Integer, high: Integer, birth: Integer) -> _Forest:
    distances, sizes, heights, births, slots, places = forest
    index = jnp.arange(len(sizes), dtype=jnp.int32)
    to_low, to_high, n_low, n_high = (entry(x, slot) for x in (distances, sizes) for slot in (low, high))
    height = entry(to_low, high)
    squares = (sizes + n_low) * to_low**2 + (sizes + n_high) * to_high**2 - sizes * height**2
    # The old rows are read first, so that the matrix can be written in place.
    row, height, distances = computed_once((safe_sqrt(safe_divide(squares, sizes + n_low + n_high)), height, distances))
    distances = lax.dynamic_update_index_in_dim(
        with_entry(distances, high, row), row, high, axis=1, allow_negative_indices=False
    )
    gap = entry(heights, high) - entry(heights, low)
    low_first = (gap > 0) | ((gap == 0) & (entry(births, low) < entry(births, high)))
    second, shift = jnp.where(low_first, high, low), jnp.where(low_first, n_low, n_high)
    return _Forest(
        distances,
        jnp.where(index == high, n_low + n_high, jnp.where(index == low, 0, sizes)),
        jnp.where(index == high, height, heights),
        jnp.where(index == high, birth, births),
        jnp.where(slots == low, high, slots),
        places + jnp.where(slots == second, shift, 0),
    )
