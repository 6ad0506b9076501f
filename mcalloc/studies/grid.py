"""Strategies, or estimators, for every combination of some settings."""

import itertools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.errors import InputError

MAX_POINTS = 100_000


class Point(str):
    """A name such as "a=0.5, cap=1" that remembers its settings, so that they outlive a merge of dicts."""

    settings: dict[str, Any]


def grid(make: Callable[..., Any], **axes: Any) -> dict[str, Any]:
    """A dict with `make(**settings)` for each combination of the axes' values. Summaries gain a column for each axis.

    Args:
        make: builds a strategy, or an estimator, from one value of each axis.
        axes: a list of values for each keyword of `make`.

    Example:
        `grid(lambda a: Strategy(MinVariance(), LedoitWolf(a)), a=[0.1, 0.5, 0.9])`
    """
    values = {axis: _values(axis, given) for axis, given in axes.items()}
    if not values or (size := np.prod([float(len(each)) for each in values.values()])) > MAX_POINTS:
        raise InputError(
            f"a grid needs an axis, and at most {MAX_POINTS:,} points" + (f", not {size:,.0f}" if axes else "")
        )
    points = {}
    for combination in itertools.product(*(each.items() for each in values.values())):
        name = Point(", ".join(f"{axis}={label}" for axis, (label, _) in zip(values, combination, strict=True)))
        name.settings = {axis: value for axis, (_, value) in zip(values, combination, strict=True)}
        points[name] = make(**name.settings)
    return points  # type: ignore[return-value]


def _values(axis: str, given: Any) -> dict[str, Any]:
    """By label: six digits, or all of them where six would not tell two values apart."""
    if isinstance(given, str) or not np.iterable(given):
        given = [given]
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    if not values:
        raise InputError(f"the grid's axis {axis!r} is empty")
    short = {f"{value:g}" if isinstance(value, float) else str(value): value for value in values}
    return short if len(short) == len(values) else {str(value): value for value in values}


def axes_of(names: Any) -> list[str]:
    return list(dict.fromkeys(axis for name in names if isinstance(name, Point) for axis in name.settings))


def with_axes(table: pd.DataFrame, names: Any, column: str = "strategy") -> pd.DataFrame:
    """The table with a column for each axis of the grid among `names`, after the column that holds them."""
    settings: Mapping[Hashable, Any] = {name: name.settings for name in names if isinstance(name, Point)}
    if not settings:
        return table
    for place, axis in enumerate(axes_of(names), table.columns.get_loc(column) + 1):
        if axis in table:
            raise InputError(f"the grid's axis {axis!r} has the name of a column of the results: rename it")
        table.insert(place, axis, [settings.get(name, {}).get(axis) for name in table[column]])
    return table
