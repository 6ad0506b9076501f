"""Checking a block's settings, and storing them as float64."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Parameter, is_traced
from mcalloc.core.labels import ByName, Dated, bare, is_by_name, is_pandas, names_of
from mcalloc.errors import InputError


def is_known(value: Parameter) -> bool:
    """Whether a setting has one value now, so that it can be checked, or is dated or being traced."""
    return not any(isinstance(leaf, jax.core.Tracer | Dated) for leaf in jax.tree.leaves(value))


def array_setting(value: Any, name: str, *, default: float | None = None) -> Parameter:
    """Store a setting as NumPy float64, since a JAX array made in 32-bit mode would round it."""
    if isinstance(value, ByName | jax.core.Tracer):
        return value
    if isinstance(value, Dated):
        return dataclasses.replace(value, name=name, default=default)
    if isinstance(value, Mapping):
        return ByName(array_setting(list(value.values()), name), tuple(value), default)
    if is_pandas(value):
        if not value.index.is_unique or (value.ndim == 2 and set(value.columns) != set(value.index)):
            raise InputError(f"{name} must name each asset once on each axis. If it changes by date, use Dated(frame)")
        values = value[value.index] if value.ndim == 2 else value
        return ByName(array_setting(values.to_numpy(), name), tuple(value.index), default)
    if is_traced(value):
        return jnp.asarray(value)
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numeric, not {value!r}") from None
    if np.isnan(array).any():
        raise InputError(f"{name} contains NaN or None")
    array.flags.writeable = False
    return array[()]


def scalar_setting(
    value: Any, name: str, *, above: float = -np.inf, within: tuple[float, float] = (-np.inf, np.inf)
) -> Parameter:
    """Store one finite number, refusing it if it is known and out of range."""
    stored = array_setting(value, name)
    if is_by_name(stored) or stored.shape:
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


def check_length(value: Parameter, name: str, assets: list[Hashable]) -> None:
    if value.shape not in ((), (len(assets),)):
        raise InputError(f"{name} has shape {value.shape}, but there are {len(assets)} assets")


def mean_and_cov(mean: Any, cov: Any, owner: str) -> tuple[Parameter, Parameter]:
    """Store a mean and a positive definite matrix, in one order if either names its assets."""
    mean, cov = array_setting(mean, f"{owner}: mean"), array_setting(cov, f"{owner}: cov")
    shape = bare(mean).shape
    if len(shape) != 1 or not shape[0] or bare(cov).shape != shape * 2:
        raise InputError(f"{owner}: mean must be (N,) and cov (N, N), not {shape} and {bare(cov).shape}")
    if assets := names_of(mean, cov):
        mean, cov = (ByName(x.ordered(assets) if is_by_name(x) else x, assets) for x in (mean, cov))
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
