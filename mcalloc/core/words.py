"""Lists of names, cut to a length that suits a message."""

from collections.abc import Iterable
from typing import Any

_MOST_NAMED = 12


def shortened(items: Iterable[Any]) -> list[str]:
    """The first few as text, and then a count of the rest, such as "40 more"."""
    names = list(map(str, items))
    return names if len(names) <= _MOST_NAMED else [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]


def named(items: Iterable[Any]) -> str:
    """A, B, C and 40 more."""
    names = shortened(items)
    return " and ".join([", ".join(names[:_MOST_NAMED]), *names[_MOST_NAMED:]])
