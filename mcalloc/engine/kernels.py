"""Compiling a function once for each structure and shape of its arguments."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from mcalloc.core.arrays import computed_once, full_precision, repeat
from mcalloc.engine.settings import current_settings

_SKIPPED_PASSES = (
    "cpu-parallel-task-assigner",  # the engine keeps the cores busy itself
    "cse_barrier_expander",  # it would drop `computed_once` before fusion
    "tree_reduction_rewriter",  # its extra kernels cost more than short sums do
)
# It makes one fast kernel of a tiny loop, but cannot if the loop has a barrier.
_LOOP_PASS = "small-while-loop-hoisting"
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_prefer_vector_width": 512,
    # Library kernels win at matrix products, but at small sums they are ten times slower than XLA's loops.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # reused buffers stay in cache
    "xla_llvm_disable_expensive_passes": True,
}
_KERNELS_KEPT = 128


class Kernel:
    """`function(*arguments)` with every array and float as an operand, so that new values need no compiling."""

    def __init__(self, function: Callable[..., Any], structure: Any, constants: tuple[Hashable, ...]) -> None:
        self._function, self._structure, self._constants = function, structure, constants
        self._lock, self._trace_lock = threading.Lock(), threading.Lock()
        self._executable: Any = None
        self._traced: Any = None

    @property
    def is_compiled(self) -> bool:
        return self._executable is not None

    def traceable(self, *operands: Any) -> Any:
        supply = iter(operands)
        leaves = [next(supply) if constant is _OPERAND else constant for constant in self._constants]
        with full_precision(operands):
            return self._function(*jax.tree.unflatten(self._structure, leaves))

    def _trace(self, operands: list[Any]) -> Any:
        with self._trace_lock, jax.enable_x64(True):
            if self._traced is None:
                self._traced = jax.jit(self.traceable).trace(*map(_abstract, operands))
            return self._traced

    def result_shapes(self, operands: list[Any]) -> Any:
        """The results as `jax.ShapeDtypeStruct`, which can be staged as the arguments of a later kernel."""
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), self._trace(operands).out_info)

    def compiled(self, operands: list[Any]) -> Any:
        with self._lock, jax.enable_x64(True):
            if self._executable is None:
                lowered = self._trace(operands).lower()
                self._executable = lowered.compile(_compiler_options("optimization_barrier" in lowered.as_text()))
        return self._executable

    def __call__(self, operands: list[Any]) -> Any:
        with jax.enable_x64(True):
            return (self._executable or self.compiled(operands))(*operands)


_OPERAND = object()


def stage(function: Callable[..., Any], *arguments: Any) -> tuple[Kernel, list[Any]]:
    """The kernel for these arguments, and its operands in the working precision."""
    leaves, structure = jax.tree.flatten(arguments)
    dtype = np.dtype(current_settings().precision)
    operands, constants = [], []
    for leaf in leaves:
        is_operand = isinstance(leaf, np.ndarray | np.generic | jax.Array | float | jax.ShapeDtypeStruct)
        constants.append(_OPERAND if is_operand else leaf)
        if is_operand:
            operands.append(_as_operand(leaf, dtype))
    shapes = tuple((operand.shape, operand.dtype, _sharding(operand)) for operand in operands)
    return _kernel(function, structure, tuple(constants), shapes), operands


def _as_operand(leaf: Any, dtype: np.dtype) -> Any:
    if not isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):
        return in_precision(leaf, dtype)
    if leaf.dtype == dtype or not jax.dtypes.issubdtype(leaf.dtype, np.floating):
        return leaf
    with jax.enable_x64(True):
        return leaf.astype(dtype) if isinstance(leaf, jax.Array) else leaf.update(dtype=dtype)


def _sharding(operand: Any) -> Any:
    """Where an operand lies, if there is a choice."""
    return getattr(operand, "sharding", None) if jax.device_count() > 1 else None


def _abstract(operand: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(operand.shape, operand.dtype, sharding=_sharding(operand))


def in_precision(value: Any, dtype: np.dtype) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """One compiled call on this process's device, from NumPy to NumPy."""
    kernel, operands = stage(function, *arguments)
    return jax.tree.map(np.array, kernel(operands))


@functools.lru_cache(_KERNELS_KEPT)
def _kernel(function: Callable[..., Any], structure: Any, constants: tuple[Hashable, ...], shapes: Hashable) -> Kernel:
    return Kernel(function, structure, constants)


@functools.cache
def _compiler_options(has_barriers: bool) -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    options = _CPU_OPTIONS | {"xla_disable_hlo_passes": ",".join([*_SKIPPED_PASSES, *[_LOOP_PASS] * has_barriers])}
    probe = jax.jit(lambda n: repeat(n, lambda _, x: computed_once(x) if has_barriers else x, n))
    # XLA renames its options now and then. They only buy speed, so a version without them still works.
    try:
        probe.lower(np.int32(0)).compile(options)
    except jax.errors.JaxRuntimeError:
        return {}
    return options
