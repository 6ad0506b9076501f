"""Blocks as batches: those of one structure are one copy in the graph, which loops over their settings."""

import collections
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mcalloc.core.arrays import Parameter, entry, map_first
from mcalloc.core.component import Component, is_built_in

# More blocks of one structure than this take further calls of the same kernel.
_MOST_IN_A_GROUP = 32

# For each structure, a block that has it and how many of them there is room for.
Layout = dict[Hashable, tuple[Component, int]]
_recent: collections.deque[tuple[Hashable, Layout]] = collections.deque(maxlen=64)


class Group(eqx.Module):
    stack: Any  # a block, whose settings have a leading axis unless the capacity is one
    count: Parameter  # None if the kernel has room for one block in all
    capacity: int = eqx.field(static=True)

    def map(self, function: Callable[[Any, Any], Any], stacked: Any = None) -> Any:
        """`function(block, its row of stacked)` for each block in use, stacked. The other rows are zero."""

        def one(index: Any) -> Any:
            row = jax.tree.map(lambda x: entry(x, index), stacked)
            if self.capacity == 1:
                return function(self.stack, row)
            return function(jax.tree.map(lambda x: entry(x, index) if eqx.is_array(x) else x, self.stack), row)

        if self.capacity > 1:
            return map_first(self.count, one, self.capacity)
        alone = jax.jit(lambda: jax.tree.map(lambda x: x[None], one(0)))
        if self.count is None:
            return alone()
        return lax.cond(self.count > 0, alone, lambda: jax.tree.map(jnp.zeros_like, alone.eval_shape()))


def structure_of(tree: Any) -> Hashable:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(map(_kind_of, leaves))


def _kind_of(leaf: Any) -> tuple[Any, Any]:
    if _is_setting(leaf):
        return np.shape(leaf), getattr(leaf, "dtype", np.dtype(float))
    return type(leaf), leaf if isinstance(leaf, Hashable) else id(leaf)


def batches(
    blocks: Mapping[int, Component], structures: Sequence[Hashable], context: Hashable, *, reuse: bool
) -> Iterator[tuple[tuple[Group, ...], dict[int, int]]]:
    """For each call that it takes to hold the numbered blocks, its groups and each number's slot among them.

    `context` is all else that the kernel depends on. With `reuse`, the kernel may be a recent one with room to spare.
    """
    members = collections.defaultdict(list)
    for number in blocks:
        members[structures[number]].append(number)
    rooms = {key: min(2 ** (len(each) - 1).bit_length(), _MOST_IN_A_GROUP) for key, each in members.items()}
    layout = _layout({key: (blocks[members[key][0]], room) for key, room in rooms.items()}, context, reuse)
    for turn in range(max(-(-len(each) // layout[key][1]) for key, each in members.items())):
        groups: list[Group] = []
        slots: dict[int, int] = {}
        for key, (filler, capacity) in layout.items():
            used = members.get(key, [])[turn * capacity : (turn + 1) * capacity]
            slots |= zip(used, itertools.count(sum(group.capacity for group in groups)))
            count = None if _room(layout) == 1 else np.int32(len(used))
            groups.append(Group(_stacked([blocks[k] for k in used] or [filler], capacity), count, capacity))
        yield tuple(groups), dict(sorted(slots.items()))


def _layout(wanted: Layout, context: Hashable, reuse: bool) -> Layout:
    def serves(layout: Layout) -> bool:
        fits = all(key in layout and layout[key][1] >= room for key, (_, room) in wanted.items())
        # A user's code is traced again on each call, so it cannot stay on, idle, after it was removed.
        idle = (part for key, (block, _) in layout.items() if key not in wanted for part in block.parts())
        return fits and (reuse or _room(layout) == _room(wanted)) and all(is_built_in(type(x)) for x in idle)

    if known := [layout for key, layout in list(_recent) if key == context and serves(layout)]:
        return min(known, key=_room)
    # Sorted, so that another process finds the same kernel on disk whatever the order of the blocks.
    _recent.append((context, layout := dict(sorted(wanted.items(), key=lambda item: str(item[0])))))
    return layout


def forget_layouts() -> None:
    _recent.clear()


def _room(layout: Layout) -> int:
    return sum(capacity for _, capacity in layout.values())


def _stacked(blocks: Sequence[Component], capacity: int) -> Any:
    if capacity == 1:
        return blocks[0]
    padded = [*blocks, *[blocks[0]] * (capacity - len(blocks))]
    return jax.tree.map(lambda *leaves: np.stack(leaves) if _is_setting(leaves[0]) else leaves[0], *padded)


def _is_setting(leaf: Any) -> bool:
    return isinstance(leaf, float) or eqx.is_array(leaf)
