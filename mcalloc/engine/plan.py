"""How items are laid out in one compiled call: devices × blocks × lanes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcalloc.core.arrays import SMALL, Integer, entry, map_first
from mcalloc.engine.lanes import guarded_vmap, in_lanes
from mcalloc.engine.settings import current_settings

# By the side of the matrices, so that a block stays in the first cache. With a power of two, a matrix's rows would
# compete for the same few cache lines.
_CPU_LANES = {4: 248, 8: 120, SMALL: 40}
# Sizes in floats. A GPU block's matrices fill about 1 GB.
_CPU_CALL = 2**19
_GPU_BLOCK, _GPU_CALL = 2**24, 2**25
_ALIGNMENT, _QUICK_COPY_BYTES = 64, 2**15

SHARED, SPLIT = PartitionSpec(), PartitionSpec("items")


@dataclasses.dataclass(frozen=True)
class Plan:
    """Nothing here depends on the number of repetitions, so changing that compiles nothing."""

    lanes: int
    blocks: int
    innermost: bool
    devices: int
    finish: Callable[[Any, Integer], Any] | None

    @classmethod
    def choose(
        cls, width: int, item_size: int, most_lanes: int, scratch: int, finish: Callable[[Any, Integer], Any] | None
    ) -> "Plan":
        settings = current_settings()
        if settings.gpu_layout:
            lanes = _power_of_two(min(_GPU_BLOCK // (width**2 + item_size + scratch), 2**18))
            most_items, call_size = 2**21, _GPU_CALL
        else:
            lanes = next((lanes for widest, lanes in _CPU_LANES.items() if width <= widest), 1)
            most_items, call_size = 2**13, _CPU_CALL
        lanes = min(settings.block_size or lanes, most_lanes)
        blocks = max(min(call_size // item_size, most_items) // lanes, 1)
        return cls(lanes, min(blocks, 8) if settings.gpu_layout else blocks, width <= SMALL, jax.device_count(), finish)

    @property
    def capacity(self) -> int:
        return self.lanes * self.blocks

    def unbatched(self) -> "Plan":
        """The same items one by one, which is far quicker to trace."""
        return dataclasses.replace(self, lanes=1, blocks=self.capacity, finish=None)

    def __call__(self, task: Any, spans: Any, inputs: Any) -> Any:
        """Arguments but the task, and all results, have a leading device axis. A span is (first item, count)."""
        if self.devices == 1:
            return self._on_device(task, spans, inputs)
        # The task goes in as an argument, since arrays that a sharded function closes over keep their own mesh.
        arrays, rest = eqx.partition(task, eqx.is_array)
        return jax.shard_map(
            lambda shared, *split: self._on_device(eqx.combine(shared, rest), *split),
            mesh=_mesh(),
            in_specs=(SHARED, SPLIT, SPLIT),
            out_specs=SPLIT,
            check_vma=False,  # loops start from constants, which this check would not let vary by device
        )(arrays, spans, inputs)

    def _on_device(self, task: Any, spans: Any, inputs: Any) -> Any:
        first, count = spans[0]
        trial = task.start()

        def block(number: Integer) -> Any:
            items = jax.tree.map(lambda x: entry(x.reshape(self.blocks, self.lanes, *x.shape[2:]), number), inputs)
            # Spare lanes repeat the last item.
            indices = first + jnp.minimum(number * self.lanes + jnp.arange(self.lanes), count - 1)
            if self.lanes == 1:
                return jax.tree.map(lambda x: x[None], trial(*jax.tree.map(lambda x: x[0], (indices, items))))
            return (in_lanes if self.innermost else guarded_vmap)(trial)(indices, items)

        results = map_first((count + self.lanes - 1) // self.lanes, block, self.blocks)
        results = jax.tree.map(lambda x: x.reshape(self.capacity, *x.shape[2:]), results)
        return jax.tree.map(lambda x: x[None], results if self.finish is None else self.finish(results, count))

    def placed_like(self, result: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        """A result of one kernel, as the next will get it."""
        return result if self.devices == 1 else result.update(sharding=NamedSharding(_mesh(), SPLIT))

    def place(self, array: np.ndarray, spec: PartitionSpec) -> Any:
        """Every process holds the whole array, and gives its own devices their parts."""
        if self.devices == 1 and (array.size <= 2**17 or spec is SPLIT):
            return array  # quicker to pass with each call than to place first
        with jax.enable_x64(True):
            if self.devices == 1:
                return jax.device_put(array)
            return jax.make_array_from_callback(array.shape, NamedSharding(_mesh(), spec), lambda index: array[index])


def _power_of_two(at_most: int) -> int:
    return 2 ** (max(at_most, 1).bit_length() - 1)


def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("items",))


def fetch(results: Any) -> Any:
    """NumPy arrays that hold every device's results, on every process."""
    if jax.process_count() == 1:
        return jax.tree.map(np.asarray, results)
    from jax.experimental import multihost_utils

    with jax.enable_x64(True):
        return multihost_utils.process_allgather(results, tiled=True)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = float) -> np.ndarray:
    """An array that a CPU kernel reads where it lies. JAX copies any other for each call."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _QUICK_COPY_BYTES:
        return np.zeros(shape, dtype)
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
