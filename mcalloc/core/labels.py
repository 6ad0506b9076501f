"""Settings that carry labels until a host function lines them up with the data. pandas loads only if they do."""

import dataclasses
import difflib
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Parameter, is_traced
from mcalloc.errors import InputError


def is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


class ByName(eqx.Module):
    """Values given by asset name, until `Component.bind` puts them in the order of the data."""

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

    def to_pandas(self) -> Any:
        import pandas as pd

        index = pd.Index(self.assets)
        return pd.Series(self.values, index) if self.values.ndim == 1 else pd.DataFrame(self.values, index, index)


@dataclasses.dataclass(frozen=True, eq=False)
class Dated:
    """A dates × assets frame, wherever a setting is given by asset.

    The row dated d is known at the close of d, is first used for the period after d, and stands until
    the next row.

    Args:
        frame: a DataFrame with ascending dates down and asset names across.

    Example:
        `MinVariance(bounds=(0, Dated(caps)))`, or `Forecast(Dated(alphas))`.
    """

    frame: Any
    # Filled in by the setting that takes it: its name for messages, and what an empty cell or absent asset gets.
    name: str = dataclasses.field(default="a Dated frame", kw_only=True)
    default: float | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not is_pandas(self.frame) or self.frame.ndim != 2 or self.frame.empty:
            raise InputError(f"{self.name} must be a DataFrame with dates down and assets across")
        if not self.frame.columns.is_unique:
            raise InputError(f"{self.name} must name each asset once")
        try:
            object.__setattr__(self, "frame", self.frame.astype(np.float64).copy())
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name} must hold numbers, with the dates in its index: {error}") from None

    @property
    def shape(self) -> tuple[int]:
        """Of one date's setting."""
        return (self.frame.shape[1],)

    def ordered(self, assets: Sequence[Hashable]) -> "Dated":
        try:
            ByName(np.zeros(self.shape), tuple(self.frame.columns), self.default).ordered(assets)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        frame = self.frame.reindex(columns=list(assets))
        return dataclasses.replace(self, frame=frame if self.default is None else frame.fillna(self.default))


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """Series that run beside the returns, such as factors. A block sees them as a `Trailing`."""

    frame: Any
    name: str


class Trailing(eqx.Module):
    """A history, up to the row before `stop`."""

    values: Parameter
    stop: Parameter

    def at_ages(self, ages: jax.Array) -> jax.Array:
        """The rows that go with returns of these ages, where the latest has age zero."""
        return self.values.at[self.stop - 1 - ages.astype(jnp.int32)].get(mode="clip")


def _advice(unknown: Hashable, assets: Sequence[Hashable]) -> str:
    if list(assets) == list(range(len(assets))):
        return "Pass labelled data, or call .bind(asset_names) before using the block on a bare array"
    by_text = {str(name): name for name in assets}
    nearest = difflib.get_close_matches(str(unknown), by_text, cutoff=0)
    return f"The nearest names are {[by_text[text] for text in nearest]}"


def is_by_name(value: Any) -> bool:
    return type(value) is ByName


def bare(value: Parameter) -> Parameter:
    """A setting's values, without any names."""
    return value.values if is_by_name(value) else value


def shown(value: Parameter) -> Parameter:
    """A setting as users get it back: pandas if it came with names."""
    return value.to_pandas() if is_by_name(value) and not is_traced(value) else bare(value)


def names_of(*values: Parameter) -> tuple[Hashable, ...] | None:
    return next((value.assets for value in values if is_by_name(value)), None)
