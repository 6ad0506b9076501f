"""Lists and counts in sentences."""

from collections.abc import Iterable
from typing import Any


def in_words(items: Iterable[Any]) -> str:
    """A, B and C."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, noun: str) -> str:
    """1 day, 2 days."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
