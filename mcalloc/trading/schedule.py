"""What each decision may see: its rows, its assets and its settings."""

from typing import Any, NamedTuple

import equinox as eqx
import jax

from mcalloc.core.arrays import Integer, Parameter, entry
from mcalloc.core.labels import Trailing


class Schedule(NamedTuple):
    """For each decision, the rows `start:stop` that it sees, and the assets that it may hold."""

    starts: Parameter
    stops: Parameter
    listed: Parameter  # (decisions, assets)


class ByDecision(eqx.Module):
    """A dated setting, as it stood at each decision of a schedule."""

    values: Parameter  # (decisions, assets)


def is_dated(value: Any) -> bool:
    return type(value) in (ByDecision, Trailing)


def at_decision(block: Any, schedule: Schedule, k: Integer) -> Any:
    """The block with its settings as they stood at the kth decision."""

    def current(value: Any) -> Any:
        if type(value) is ByDecision:
            return entry(value.values, k)
        return Trailing(value.values, entry(schedule.stops, k)) if type(value) is Trailing else value

    return jax.tree.map(current, block, is_leaf=is_dated)
