"""Telling mcalloc's own code from a user's.

Built-in code is known by its name and the package's source. A user's code may read globals, closures or files, so it
is known only by what it traces to.
"""

import dataclasses
import enum
import functools
import sys
import types
from typing import Any

import jax
import numpy as np

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
_LIBRARIES = ("builtins", "collections", "equinox", "jax", "numpy")


class _UserCodeError(Exception):
    pass


def is_built_in(kind: type) -> bool:
    return _package(kind.__module__) == "mcalloc"


def built_in_description(value: Any) -> str | None:
    """Text that identifies a static value in every process, or `None` if any part of it may be a user's code."""
    try:
        return repr(_described(value))
    except (_UserCodeError, RecursionError, ValueError):
        return None


def _described(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN or isinstance(value, np.dtype):
        return repr(value)
    if isinstance(value, type):
        return _described_class(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, value.tobytes()
    if kind is types.FunctionType:
        return _described_function(value)
    return _described_class(kind), [_described(part) for part in _parts(value)]


def _parts(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, jax.tree_util.PyTreeDef):
        return value.node_data(), *value.children()
    if isinstance(value, enum.Enum):
        return [value.value]
    if isinstance(value, tuple | list):
        return value
    if kind is dict:
        return value.items()
    if kind is frozenset:
        return sorted(value, key=repr)
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is functools.partial:
        return value.func, value.args, value.keywords
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    # Equinox marks an absent field with an object that has no state.
    if _package(kind.__module__) == "equinox" and getattr(value, "__dict__", None) == {}:
        return ()
    raise _UserCodeError


def _described_class(kind: type) -> str:
    if is_built_in(kind):
        known = "<locals>" not in kind.__qualname__ and not _is_patched(kind)
    else:
        known = _package(kind.__module__) in _LIBRARIES or kind in (functools.partial, jax.tree_util.PyTreeDef)
    if not known:
        raise _UserCodeError
    return f"{kind.__module__}.{kind.__qualname__}"


def _is_patched(kind: type) -> bool:
    """Whether a user has put a method of their own on a built-in class."""
    members = (member for base in kind.__mro__ if is_built_in(base) for member in vars(base).values())
    homes = {_home(member) for member in members if type(member) is types.FunctionType}
    return not issubclass(kind, tuple) and bool(homes - {"mcalloc", *_LIBRARIES} - sys.stdlib_module_names)


def _described_function(function: types.FunctionType) -> Any:
    if _home(function) != "mcalloc":
        raise _UserCodeError
    code = function.__code__
    # Positions tell two lambdas on one line apart.
    place = function.__globals__["__name__"], code.co_qualname, code.co_firstlineno, code.co_linetable
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    return place, _described((captured, function.__defaults__, function.__kwdefaults__))


def _home(function: types.FunctionType) -> str:
    """The package that a function was written in. `functools.wraps` can change `__module__`, but not this."""
    return _package(function.__globals__.get("__name__", ""))


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]
