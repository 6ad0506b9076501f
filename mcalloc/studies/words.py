"""Lists and counts in sentences."""

from collections.abc import Iterable
from typing import Any


def in_words(items: Iterable[Any], most: int | None = None) -> str:
    """A, B and C. Past `most` items, the rest are counted."""
    names = list(map(str, items))
    if most is not None and len(names) > most + 1:
        names[most:] = [f"{len(names) - most:,} others"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, noun: str) -> str:
    """1 day, 2 days."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
