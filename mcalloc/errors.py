"""The errors that mcalloc raises on purpose. Each message names the cause and the remedy."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

Spelling = Callable[[str, Any], str]


class McallocError(ValueError):
    """The base of every error below. `option` names the argument at fault, or the one that would settle it."""

    def __init__(self, message: str = "", *, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class InputError(McallocError):
    """An argument or a file cannot be used as given."""


class EstimationError(McallocError):
    """The input is well formed, but the method has no answer for it."""


def _as_keyword(name: str, value: Any) -> str:
    return f"{name}={'' if value is None else repr(value)}"


_spelling: contextvars.ContextVar[Spelling] = contextvars.ContextVar("mcalloc_spelling", default=_as_keyword)


def option(name: str, value: Any = None) -> str:
    """An option as its caller would type it, for a message or a note: kind='log' in Python, --kind log in a shell."""
    return _spelling.get()(name, value)


@contextlib.contextmanager
def spelling_options(spell: Callable[[Spelling, str, Any], str]) -> Iterator[None]:
    """Inside the block, options are written by `spell(the spelling so far, name, value)`."""
    outer = _spelling.get()
    token = _spelling.set(lambda name, value: spell(outer, name, value))
    try:
        yield
    finally:
        _spelling.reset(token)
