"""Tracing a user's code anew for each call, and knowing a program by what it traces to."""

import contextlib
import functools
import hashlib
import itertools
import re
import traceback
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.extend import core

from mcalloc.core.constants import private_constants
from mcalloc.errors import InputError

# JAX keeps the traces of jitted helpers and of loop bodies, with the globals that they read. Its key includes this.
_generation = jax.make_user_context(0)
_generations = itertools.count(1)

_PACKAGE = str(Path(__file__).parents[1])

_WHOLE_NUMBERS = (
    "uses a traced number where Python needs a plain one, as in int(), range(), a slice or a shape. Float fields are "
    "traced so that new values need no compiling: store a count as an int, or declare the field with "
    "equinox.field(static=True). A number that comes from the data cannot set a shape: mask with jnp.where"
)
_REMEDIES: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: (
        "branches on a traced value with if, while, and, or, min() or max(). Use jnp.where or jax.lax.cond, or, if the "
        "value is a setting, declare its field with equinox.field(static=True)"
    ),
    jax.errors.TracerArrayConversionError: (
        "gives a traced array to NumPy, SciPy or pandas. Use jax.numpy, or backtest a plain Python function with "
        "External(function)"
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects with a traced mask, so its shape would depend on the data. Keep the shape, and mask with jnp.where"
    ),
    jax.errors.TracerIntegerConversionError: _WHOLE_NUMBERS,
    jax.errors.ConcretizationTypeError: _WHOLE_NUMBERS,
}
# JAX raises a plain TypeError or IndexError for these.
_NEEDS_STATIC = re.compile(r"Shapes must be .* concrete|slice (entries|indices) must (be|have) static", re.I)


@contextlib.contextmanager
def tracing_user_code() -> Iterator[None]:
    """Inside, JAX reuses no earlier trace, and its errors about traced values say what to do."""
    try:
        with _generation(next(_generations)), private_constants():
            yield
    except (TypeError, IndexError) as error:
        remedy = _REMEDIES.get(type(error), _WHOLE_NUMBERS if _NEEDS_STATIC.search(str(error)) else None)
        if remedy is None:
            raise
        raise InputError(f"{_culprit(error)} {remedy}") from error


def arguments_read(function: Callable[..., Any], shapes: list[tuple[int, ...]]) -> list[bool]:
    """Whether a function reads each of its float64 arguments, as its trace shows."""
    with jax.enable_x64(True), tracing_user_code():
        jaxpr = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes)).jaxpr
    used = {id(variable) for variable in jaxpr.outvars} | {id(v) for equation in jaxpr.eqns for v in equation.invars}
    return [id(variable) in used for variable in jaxpr.invars]


def _culprit(error: Exception) -> str:
    place = "your code"
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("mcalloc", "jax", "jaxlib", "equinox", "numpy", "scipy", "pandas", "contextlib"):
            place = f"{frame.f_code.co_qualname.rpartition('<locals>.')[2]} (line {line})"
    return place


def program_digest(closed_jaxpr: Any, lowered_text: str) -> str | None:
    """A hash of all that a program computes with. `None` if it calls back into Python, which no hash can cover."""
    if re.search(r"custom_call @\w*callback", lowered_text):
        return None
    digest = hashlib.sha256(lowered_text.encode())
    # Lowering drops unused arguments, and forgets what only changes derivatives.
    digest.update(repr([(aval.shape, aval.dtype) for aval in closed_jaxpr.in_avals]).encode())
    digest.update(repr([_data_flow(program) for program in _programs(closed_jaxpr)]).encode())
    # JAX may pass large constants beside the program, and so leave them out of its text.
    for constant in filter(np.ndim, _constants(closed_jaxpr)):
        digest.update(_as_bytes(constant))
    return digest.hexdigest()


def trace_key(closed_jaxpr: Any) -> Hashable:
    """Equal, within one process, only for traces that compute the same values. It takes no lowering."""
    programs = list(_programs(closed_jaxpr))
    numbers = {id(program): number for number, program in enumerate(programs)}

    def setting(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(setting, value))
        return ("program", numbers[id(value)]) if id(value) in numbers else (type(value), value)

    def step(equation: Any) -> Any:
        settings = equation.params
        if _has_idle_rules(equation):
            settings = {name: value for name, value in settings.items() if id(value) in numbers}
        avals = tuple(variable.aval for variable in (*equation.invars, *equation.outvars))
        return equation.primitive, tuple(settings), setting(tuple(settings.values())), avals

    constants = hashlib.sha256(b"".join(map(_as_bytes, _constants(closed_jaxpr)))).digest()
    return constants, *((repr(_data_flow(program)), *map(step, program.eqns)) for program in programs)


def _has_idle_rules(equation: Any) -> bool:
    """Rules are new objects in each trace. Nothing is differentiated later, and mcalloc's batching rules are fixed."""
    if equation.primitive.name == "custom_vmap_call":
        return _PACKAGE in str(equation.params["call"].jaxpr.debug_info.func_src_info)
    return equation.primitive.name in ("custom_jvp_call", "custom_vjp_call")


def _as_bytes(constant: Any) -> bytes:
    is_key = isinstance(constant, jax.Array) and jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()


def _programs(outer: Any) -> Iterator[Any]:
    """A jaxpr, open or closed, and each one inside it."""
    found, seen = [outer], set()
    for program in found:
        yield program
        for equation in program.eqns:
            for value in equation.params.values():
                for inner in value if type(value) is tuple else (value,):
                    if isinstance(inner, core.Jaxpr | core.ClosedJaxpr) and id(inner) not in seen:
                        seen.add(id(inner))
                        found.append(inner)


def _data_flow(program: Any) -> list[Any]:
    """Each operation, and which earlier values it reads."""
    constants = getattr(program, "jaxpr", program).constvars
    values = [*constants, *program.invars, *(variable for equation in program.eqns for variable in equation.outvars)]
    number = {id(variable): index for index, variable in enumerate(values)}
    steps = [*((equation.primitive.name, equation.invars) for equation in program.eqns), ("", program.outvars)]
    return [(name, [number.get(id(variable)) for variable in variables]) for name, variables in steps]


def _constants(outer: Any) -> Iterator[Any]:
    for program in _programs(outer):
        yield from getattr(program, "consts", ())
        variables = [*program.outvars, *(variable for equation in program.eqns for variable in equation.invars)]
        yield from (variable.val for variable in variables if isinstance(variable, core.Literal))


def call_by_trace(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Like `equinox.filter_jit(function)(...)`, but it traces each time, and compiles only if the trace is new."""
    if _generation.value:
        return function(*args, **kwargs)  # part of a larger program, which is being traced anew
    arrays, static = eqx.partition((args, kwargs), eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)
    result: dict[str, Any] = {}

    def flat(*operands: Any) -> list[Any]:
        args, kwargs = eqx.combine(jax.tree.unflatten(structure, operands), static)
        outputs, result["static"] = eqx.partition(function(*args, **kwargs), eqx.is_array)
        outputs, result["structure"] = jax.tree.flatten(outputs)
        return outputs

    with tracing_user_code():
        closed = jax.make_jaxpr(flat)(*leaves)
    outputs = _compiled(closed, tuple(map(type, args)))(*leaves)
    return eqx.combine(jax.tree.unflatten(result["structure"], outputs), result["static"])


def _compiled(closed: Any, owners: Hashable) -> Callable[..., Any]:
    # The program is kept, and the user's arrays may change.
    copies = [np.array(constant) if isinstance(constant, np.ndarray) else constant for constant in closed.consts]
    closed = core.ClosedJaxpr(closed.jaxpr, copies)
    plain = core.jaxpr_as_fun(closed)
    if any(isinstance(constant, jax.core.Tracer) for constant in _constants(closed)):
        return plain  # it closes over a value that the caller is tracing
    jitted = jax.jit(plain)
    shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type) for aval in closed.in_avals]
    digest = program_digest(closed, jitted.lower(*shapes).as_text())
    return jitted if digest is None else _slot((digest, owners)).setdefault("function", jitted)


@functools.lru_cache(32)
def _slot(key: Hashable) -> dict[str, Callable[..., Any]]:
    return {}
