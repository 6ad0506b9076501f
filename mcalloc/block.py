"""The base of every building block, and how blocks store their settings."""

import difflib
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from mcalloc.arrays import Parameter, full_precision
from mcalloc.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


class ByName(eqx.Module):
    """Values given by asset name, until `Block.bind` puts them in the order of the data."""

    values: Parameter
    assets: tuple[Hashable, ...] = eqx.field(static=True)
    # What an asset that is not named gets; `None` if all must be named.
    default: float | None = eqx.field(static=True, default=None)

    def ordered(self, assets: Sequence[Hashable]) -> Parameter:
        position = {name: index for index, name in enumerate(self.assets)}
        wanted = set(assets)
        if unknown := [name for name in self.assets if name not in wanted]:
            raise InputError(f"settings name assets that the data lack: {unknown[:5]}. {_advice(unknown[0], assets)}")
        if self.default is None and (missing := [name for name in assets if name not in position]):
            raise InputError(f"settings given by name leave out these assets: {missing[:5]}")
        order = np.array([position.get(name, -1) for name in assets])
        if self.values.ndim == 2:
            return self.values[order][:, order]
        return self.values[order] if self.default is None else self._filled(order)

    def _filled(self, order: np.ndarray) -> Parameter:
        xp = jnp if isinstance(self.values, jax.Array) else np
        return xp.append(self.values, xp.full(1, self.default))[order]

    def to_pandas(self) -> pd.Series | pd.DataFrame:
        index = pd.Index(self.assets)
        return pd.Series(self.values, index) if self.values.ndim == 1 else pd.DataFrame(self.values, index, index)


def _advice(unknown: Hashable, assets: Sequence[Hashable]) -> str:
    if list(assets) == list(range(len(assets))):
        return "Pass labelled data, or call .bind(asset_names) before using the block on a bare array"
    by_text = {str(name): name for name in assets}
    nearest = difflib.get_close_matches(str(unknown), by_text, cutoff=0)
    return f"The nearest names are {[by_text[text] for text in nearest]}"


class Block(eqx.Module):
    """An immutable, traceable piece of a strategy or a market."""

    def __hash__(self) -> int:
        # `jax.jit(block)` hashes the block, and arrays have no hash.
        return id(self)

    def bind(self, assets: Sequence[Hashable]) -> Self:
        """A copy for data with these columns: settings given by name are put in that order, and checked."""
        names = list(assets)
        bound = self
        if any(map(_by_name, _contents(self))):
            bound = jax.tree.map(lambda x: x.ordered(names) if _by_name(x) else x, self, is_leaf=_by_name)
        for part in bound.parts():
            part.check(names)
        return bound

    def check(self, assets: list[Hashable]) -> None:
        """Raise `InputError` if this block's own settings cannot serve these assets."""

    def parts(self) -> list["Block"]:
        """This block and every block inside it."""
        return [value for value in _contents(self) if Block in type(value).__mro__]

    def prepared(self, dtype: Any, n_assets: int) -> Self:
        """A copy whose settings are JAX arrays of one dtype, for data known only by position."""

        def convert(leaf: Any) -> Any:
            if _by_name(leaf):
                leaf = leaf.values if leaf.default is None else leaf.ordered(range(n_assets))
            return jnp.asarray(leaf, dtype) if eqx.is_inexact_array(leaf) else leaf

        return jax.tree.map(convert, self, is_leaf=_by_name)


def _by_name(value: Any) -> bool:
    return type(value) is ByName


def _contents(block: Block) -> list[Any]:
    """Everything in a block. Flattening it, or `isinstance` on abstract classes, would dominate a small call."""
    found: list[Any] = [block]
    for value in found:
        if Block in type(value).__mro__:
            found += vars(value).values()
        elif type(value) in (tuple, list, dict):
            found += value.values() if type(value) is dict else value
    return found


def entry_point(method: Function) -> Function:
    """Compile a public method once per shape, with products at full precision on every device."""

    @functools.wraps(method)
    def precise(*args: Any, **kwargs: Any) -> Any:
        with full_precision((args, kwargs)):
            return method(*args, **kwargs)

    compiled = eqx.filter_jit(precise)

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(value, pd.DataFrame | pd.Series) for value in (*args, *kwargs.values())):
            raise InputError("a block takes bare arrays: give pandas data to mc.estimate, mc.allocate or mc.optimise")
        return compiled(*args, **kwargs)

    return checked  # type: ignore[return-value]


def is_known(value: Parameter) -> bool:
    """Whether a setting has a value now, so that it can be checked, or is being traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def numbers(value: Any, name: str, *, default: float | None = None) -> Parameter:
    """Store a setting as NumPy float64, since a JAX array made in 32-bit mode would round it."""
    if isinstance(value, ByName | jax.core.Tracer):
        return value
    if isinstance(value, Mapping):
        return ByName(numbers(list(value.values()), name), tuple(value), default)
    if isinstance(value, pd.Series | pd.DataFrame):
        if not value.index.is_unique or (value.ndim == 2 and set(value.columns) != set(value.index)):
            raise InputError(f"{name} must name each asset once on each axis")
        values = value[value.index] if value.ndim == 2 else value
        return ByName(numbers(values.to_numpy(), name), tuple(value.index), default)
    if not is_known(value):
        return jnp.asarray(value)
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numeric, not {value!r}") from None
    if np.isnan(array).any():
        raise InputError(f"{name} contains NaN or None")
    array.flags.writeable = False
    return array[()]


def number(
    value: Any, name: str, *, above: float = -np.inf, within: tuple[float, float] = (-np.inf, np.inf)
) -> Parameter:
    """Store one finite number, refusing it if it is known and out of range."""
    stored = numbers(value, name)
    if _by_name(stored) or stored.ndim:
        raise InputError(f"{name} must be a single number")
    if is_known(stored):
        if not np.isfinite(stored):
            raise InputError(f"{name} must be finite, not {stored}")
        if stored <= above:
            raise InputError(f"{name} must be above {above:g}, not {stored:g}")
        if not within[0] <= stored <= within[1]:
            raise InputError(f"{name} must be between {within[0]:g} and {within[1]:g}, not {stored:g}")
        return stored
    # A traced value cannot be refused, so one that is out of range is made to fail.
    return stored * jnp.where((stored > above) & (stored >= within[0]) & (stored <= within[1]), 1, jnp.nan)


def bare(value: Parameter) -> Parameter:
    """A setting's values, without any names."""
    return value.values if _by_name(value) else value


def shown(value: Parameter) -> Parameter:
    """A setting as users get it back: pandas if it came with names."""
    return value.to_pandas() if _by_name(value) and is_known(value) else bare(value)


def names_of(*values: Parameter) -> tuple[Hashable, ...] | None:
    return next((value.assets for value in values if _by_name(value)), None)


def check_length(value: Parameter, name: str, assets: list[Hashable]) -> None:
    if value.shape not in ((), (len(assets),)):
        raise InputError(f"{name} has shape {value.shape}, but there are {len(assets)} assets")


def mean_and_cov(mean: Any, cov: Any, owner: str) -> tuple[Parameter, Parameter]:
    """Store a mean and a positive definite matrix, in one order if either names its assets."""
    mean, cov = numbers(mean, f"{owner}: mean"), numbers(cov, f"{owner}: cov")
    shape = bare(mean).shape
    if len(shape) != 1 or not shape[0] or bare(cov).shape != shape * 2:
        raise InputError(f"{owner}: mean must be (N,) and cov (N, N), not {shape} and {bare(cov).shape}")
    if assets := names_of(mean, cov):
        mean, cov = (ByName(x.ordered(assets) if _by_name(x) else x, assets) for x in (mean, cov))
    if is_known(mean) and not np.isfinite(bare(mean)).all():
        raise InputError(f"{owner}: mean contains infinity")
    if is_known(cov) and not _is_positive_definite(bare(cov)):
        raise InputError(f"{owner}: cov must be finite, symmetric and positive definite")
    return mean, cov


def _is_positive_definite(matrix: np.ndarray) -> bool:
    variances = np.diag(matrix)
    if not np.isfinite(matrix).all() or (variances <= 0).any():
        return False
    correlation = matrix / np.sqrt(np.outer(variances, variances))
    return bool(np.allclose(correlation, correlation.T, atol=1e-8) and np.linalg.eigvalsh(correlation)[0] > 1e-13)


def require_kind(value: Any, kind: type, name: str, example: str) -> Any:
    if not isinstance(value, kind):
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise InputError(f"{name} must be something like {example}, not {given}")
    return value


def whole_number(value: Any, name: str, least: int = 1, most: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating) or value % 1 != 0:
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise InputError(f"{name} must be at least {least}, not {value}")
    if value > most:
        raise InputError(f"{name} is {value:,}, over the limit of {most:,}")
    return int(value)
