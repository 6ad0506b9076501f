"""The base of every building block."""

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp

from mcalloc.core.arrays import Parameter, full_precision
from mcalloc.core.labels import ByName, Dated, History, is_by_name, is_pandas
from mcalloc.core.process import require_unforked
from mcalloc.core.provenance import built_in_description, is_built_in
from mcalloc.core.tracing import call_by_trace
from mcalloc.errors import InputError


class Component(eqx.Module):
    """An immutable, traceable piece of a strategy or a market."""

    # Equinox makes a pytree of each method that is looked up, which would be a third of a small call.
    __getattribute__ = object.__getattribute__

    def __hash__(self) -> int:
        # `jax.jit(block)` hashes the block, and arrays have no hash.
        return hash(jax.tree.structure(self))

    def bind(self, assets: Sequence[Hashable]) -> Self:
        """A copy for data with these columns: settings given by name are put in that order, and checked."""
        names = list(assets)
        bound = self
        if any(map(_names_assets, _contents(self))):
            bound = jax.tree.map(lambda x: x.ordered(names) if _names_assets(x) else x, self, is_leaf=is_by_name)
        for part in bound.parts():
            part.check(names)
        return bound

    def check(self, assets: list[Hashable]) -> None:
        """Raise `InputError` if this block's own settings cannot serve these assets."""

    def canonical(self, n_assets: int) -> Any:
        """A bound block that does the same, in a structure that its variants share, so that they compile once."""
        return self

    def parts(self) -> list["Component"]:
        """This block and every block inside it."""
        return [value for value in _contents(self) if Component in type(value).__mro__]

    def dated_settings(self) -> list[Dated | History]:
        return [value for value in _contents(self) if type(value) in (Dated, History)]

    def require_undated(self) -> Self:
        if dated := self.dated_settings():
            raise InputError(f"{dated[0].name} is dated, so it needs real dates: use backtest, rebalance or allocate")
        return self

    def prepared(self, dtype: Any, n_assets: int) -> Self:
        """A copy whose settings are JAX arrays of one dtype, for data known only by position."""

        def convert(leaf: Any) -> Any:
            if is_by_name(leaf):
                leaf = leaf.values if leaf.default is None else leaf.ordered(range(n_assets))
            return jnp.asarray(leaf, dtype) if eqx.is_inexact_array(leaf) else leaf

        return jax.tree.map(convert, self.require_undated(), is_leaf=is_by_name)

    def with_assets(self, n_assets: int, change: Callable[[Parameter], Parameter]) -> Self:
        """A copy with `change` made to each vector or matrix by asset among the built-in settings."""

        def visit(value: Any, built_in: bool) -> Any:
            if isinstance(value, Component):
                changed, own = copy.copy(value), _built_in_fields(type(value))
                for name, field in vars(value).items():
                    object.__setattr__(changed, name, visit(field, name in own))
                return changed
            if type(value) is tuple:
                return tuple(visit(item, built_in) for item in value)
            by_asset = eqx.is_array(value) and value.shape in ((n_assets,), (n_assets, n_assets))
            return change(value) if built_in and by_asset else value

        return visit(self, True)


def _built_in_fields(kind: type) -> Any:
    return next(base for base in kind.__mro__ if is_built_in(base)).__dataclass_fields__  # type: ignore[attr-defined]


def _names_assets(value: Any) -> bool:
    return type(value) in (ByName, Dated)


def _contents(block: Component) -> list[Any]:
    """Everything in a block. Flattening it, or `isinstance` on abstract classes, would dominate a small call."""
    found: list[Any] = [block]
    for value in found:
        if Component in type(value).__mro__:
            found += vars(value).values()
        elif type(value) in (tuple, list, dict):
            found += value.values() if type(value) is dict else value
    return found


def entry_point[Function: Callable[..., Any]](method: Function) -> Function:
    """Compile a public method once per shape, with products at full precision on every device.

    A user's code is traced for each call, since the globals that it reads may have changed.
    """

    @functools.wraps(method)
    def precise(*args: Any, **kwargs: Any) -> Any:
        with full_precision((args, kwargs)):
            return method(*args, **kwargs)

    compiled = eqx.filter_jit(precise)

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(map(is_pandas, (*args, *kwargs.values()))):
            raise InputError("a block takes bare arrays: give pandas data to mc.estimate, mc.allocate or mc.optimise")
        require_unforked()
        return (
            call_by_trace(precise, *args, **kwargs) if _holds_user_code((args, kwargs)) else compiled(*args, **kwargs)
        )

    return checked  # type: ignore[return-value]


def _holds_user_code(arguments: Any) -> bool:
    leaves, structure = jax.tree.flatten(arguments)
    try:
        return not _all_built_in(structure, *(leaf for leaf in leaves if not eqx.is_array_like(leaf)))
    except TypeError:  # something has no hash
        return True


@functools.lru_cache(256)
def _all_built_in(*static: Hashable) -> bool:
    return built_in_description(static) is not None
