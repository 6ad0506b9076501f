"""Compiling a function once for each structure and shape of its arguments.

A kernel of built-in code is found by its structure, in memory or on disk, with no tracing. One that holds a user's
code is traced for each call, and is compiled only if it traces to a new program.
"""

import collections
import contextlib
import contextvars
import pickle
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from mcalloc.core.arrays import full_precision
from mcalloc.core.process import require_unforked
from mcalloc.core.provenance import built_in_description
from mcalloc.core.tracing import program_digest, trace_key, tracing_user_code
from mcalloc.engine import disk, keys
from mcalloc.engine.groups import forget_layouts
from mcalloc.engine.limits import require_supported_backend, short_of_memory_maps
from mcalloc.engine.plan import Plan
from mcalloc.engine.programs import Program, forget_programs, program, uses_disk
from mcalloc.engine.progress import compiling
from mcalloc.engine.settings import current_settings
from mcalloc.engine.threads import interruptibly

_FEW_KERNELS, _KERNELS_KEPT = 16, 128
# A call on fewer numbers than this is over too soon to be worth handing to another thread.
_QUICK_CALL_FLOATS = 50_000


class _Operand:
    """Stands among the constants for a leaf that is passed at run time."""


class _Signature(NamedTuple):
    function: Callable[..., Any]
    structure: Any
    constants: tuple[Any, ...]
    context: tuple[Any, ...]  # what else a trace depends on
    placement: tuple[Any, ...]  # the default device, then where each operand lies


class _Trace(NamedTuple):
    traced: Any
    shapes: Any  # of the results


class Kernel:
    """`function(*arguments)` with every array and float as an operand, so that new values need no compiling."""

    def __init__(self, signature: _Signature, description: str | None) -> None:
        self._signature, self._description = signature, description
        self._lock, self._trace_lock = threading.Lock(), threading.Lock()
        self._program: Program | None = None
        self._executable: Any = None
        self._traced: _Trace | None = None
        self._trace_key: Hashable = None  # of a user's code
        self._shapes: Any = None
        self._results: Any = None  # their structure

    @property
    def is_compiled(self) -> bool:
        return self._executable is not None

    def traceable(self, *operands: Any, function: Callable[..., Any] | None = None) -> Any:
        _, structure, constants, *_ = self._signature
        supply = iter(operands)
        leaves = [next(supply) if constant is _Operand else constant for constant in constants]
        with full_precision(operands):
            return (function or self._signature.function)(*jax.tree.unflatten(structure, leaves))

    def result_shapes(self, operands: list[Any]) -> Any:
        """The results as `jax.ShapeDtypeStruct`, which can be staged as the arguments of a later kernel."""
        with self._trace_lock, self._jax_settings():
            if self._results is None and not (self._read_shortcut(operands) or self._recall(operands)):
                self._traced = self._traced or self._trace(operands)
                self._shapes = self._traced.shapes
                self._results = jax.tree.structure(self._shapes)
        return self._shapes

    def compiled(self, operands: list[Any]) -> Any:
        """The executable, which takes and gives flat lists. The operands may be `jax.ShapeDtypeStruct`."""
        with self._lock, self._jax_settings():
            if self._executable is None:
                if len(_recent) > _FEW_KERNELS and short_of_memory_maps():
                    _forget_older_half()
                with compiling():
                    self.result_shapes(operands)
                    if self._program is None or not self._program.load():
                        self._program = self._build(operands)
                self._executable = self._program.executable
                if self._description is None and self._program.key:
                    _remember(self._trace_key or self._program.key, (self._program, self._shapes))
        return self._executable

    def __call__(self, operands: list[Any]) -> Any:
        executable = self._executable or self.compiled(operands)
        with jax.enable_x64(True):
            return jax.tree.unflatten(self._results, executable(*operands))

    @contextlib.contextmanager
    def _jax_settings(self) -> Iterator[None]:
        # JAX's settings are local to a thread, and this may be a worker.
        with jax.enable_x64(True), jax.default_device(self._signature.placement[0]):
            yield

    def _recall(self, operands: list[Any]) -> bool:
        """Whether a user's code traces, for one item, as it did for a program that is still in memory."""
        if self._description is not None:
            return False
        function, _, _, context, placement = self._signature
        if isinstance(function, Plan) and function.lanes > 1:
            trace = self._trace(operands, function.unbatched())
        else:
            trace = self._traced = self._trace(operands)
        key = function, context, placement, jax.tree.structure(trace.shapes), trace_key(trace.traced.jaxpr)
        try:
            known, self._trace_key = _recent.get(key), key
        except TypeError:  # something in it has no hash
            return False
        if known is not None:
            self._program, self._shapes = known
            self._results, self._traced = jax.tree.structure(self._shapes), None
        return known is not None

    def _trace(self, operands: list[Any], function: Callable[..., Any] | None = None) -> _Trace:
        structures = []

        def kernel(*operands: Any) -> list[Any]:
            leaves, structure = jax.tree.flatten(self.traceable(*operands, function=function))
            structures.append(structure)
            return leaves

        with tracing_user_code() if self._description is None else contextlib.nullcontext():
            traced = jax.jit(kernel).trace(*map(_abstract, operands))
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in traced.out_info]
        return _Trace(traced, jax.tree.unflatten(structures[0], shapes))

    def _build(self, operands: list[Any]) -> Program:
        (traced, _), self._traced = self._traced or self._trace(operands), None
        lowered = traced.lower()
        text = lowered.as_text()
        digest = program_digest(traced.jaxpr, text)
        found = program(digest and keys.program_key(digest, self._devices(operands)))
        if not found.load():
            found.compile(lowered, text)
        if found.key and (name := self._shortcut(operands)):
            # Results that cannot be pickled only cost later processes a trace.
            with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
                disk.write(name, pickle.dumps((found.key, self._shapes)))
        return found

    def _read_shortcut(self, operands: list[Any]) -> bool:
        if not (name := self._shortcut(operands)) or not (contents := disk.read(name)):
            return False
        key, self._shapes = pickle.loads(contents)
        self._program, self._results = program(key), jax.tree.structure(self._shapes)
        return True

    def _shortcut(self, operands: list[Any]) -> str | None:
        """The name on disk of this kernel's program and result shapes."""
        if self._description is None or not uses_disk():
            return None
        return keys.shortcut_key(self._description, self._devices(operands))

    def _devices(self, operands: list[Any]) -> str:
        return repr((self._signature.placement[0], [_sharding(operand) for operand in operands]))


_recent: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
_recent_lock = threading.Lock()
_user_kernels: contextvars.ContextVar[dict[_Signature, Kernel] | None] = contextvars.ContextVar(
    "mcalloc_user_kernels", default=None
)


def _remember(key: Hashable, value: Any) -> Any:
    with _recent_lock:
        value = _recent.setdefault(key, value)
        _recent.move_to_end(key)
        if len(_recent) > _KERNELS_KEPT:
            _recent.popitem(last=False)
    return value


def _forget_older_half() -> None:
    with _recent_lock:
        for _ in range(len(_recent) // 2):
            _recent.popitem(last=False)


def forget_kernels() -> None:
    """Empty the cache in memory, as in a new process."""
    with _recent_lock:
        _recent.clear()
    forget_layouts()
    forget_programs()


@contextlib.contextmanager
def tracing_once() -> Iterator[None]:
    """Inside, a user's code is taken not to change, and is traced once for each shape. It suits one host call."""
    outer = _user_kernels.get()
    token = _user_kernels.set({} if outer is None else outer)
    try:
        yield
    finally:
        _user_kernels.reset(token)


def stage(function: Callable[..., Any], *arguments: Any) -> tuple[Kernel, list[Any]]:
    """The kernel for these arguments, and its operands in the working precision."""
    require_unforked()
    leaves, structure = jax.tree.flatten(arguments)
    settings = current_settings()
    dtype = np.dtype(settings.precision)
    operands, constants = [], []
    for leaf in leaves:
        is_operand = isinstance(leaf, np.ndarray | np.generic | jax.Array | float | jax.ShapeDtypeStruct)
        constants.append(_Operand if is_operand else leaf)
        if is_operand:
            operands.append(_as_operand(leaf, dtype))
    shapes = tuple((operand.shape, operand.dtype) for operand in operands)
    context = shapes, tuple(map(type, constants)), settings.precision, settings.layout
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    placed = device, *(map(_sharding, operands) if jax.device_count() > 1 else ())
    return _kernel(_Signature(function, structure, tuple(constants), context, placed)), operands


def _kernel(signature: _Signature) -> Kernel:
    try:
        known = _recent.get(signature)
    except TypeError:  # something in it has no hash
        return Kernel(signature, None)
    if known is not None:
        return _remember(signature, known)
    require_supported_backend()
    if (description := built_in_description(signature[:-1])) is not None:
        return _remember(signature, Kernel(signature, description))
    if (this_call := _user_kernels.get()) is None:
        return Kernel(signature, None)
    with _recent_lock:
        # A call that compiles for many shapes must not hold them all.
        if len(this_call) >= _KERNELS_KEPT and signature not in this_call:
            del this_call[next(iter(this_call))]
        return this_call.setdefault(signature, Kernel(signature, None))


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
    array = np.asarray(value).view()  # JAX may hold a 32-bit copy of the array itself: see core/constants.py
    return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """One compiled call on this process's device, from NumPy to NumPy."""
    kernel, operands = stage(function, *arguments)

    def run() -> Any:
        return jax.tree.map(np.array, kernel(operands))

    is_quick = kernel.is_compiled and sum(operand.size for operand in operands) < _QUICK_CALL_FLOATS
    return run() if is_quick else interruptibly(run)
