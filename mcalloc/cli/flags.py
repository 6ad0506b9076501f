"""The options of `compare` as flags, in the parser and in messages."""

import argparse
import functools
import shlex
from pathlib import Path
from typing import Any

from mcalloc.errors import Spelling
from mcalloc.studies.compare.options import DEFAULTS, OPTIONS, Option, describe


def add_flags(parser: argparse.ArgumentParser) -> None:
    for title in dict.fromkeys(option.group for option in OPTIONS.values()):
        options = {name: option for name, option in OPTIONS.items() if option.group == title}
        others = ", ".join(name for name, option in options.items() if not option.has_flag)
        group = parser.add_argument_group(title, f"In the --config file only: {others}." if others else None)
        for name, option in options.items():
            if option.has_flag:
                group.add_argument(_flag(name), help=describe(name).replace("%", "%%"), **_arguments(name, option))


def as_flag(otherwise: Spelling, name: str, value: Any) -> str:
    """An option as the command takes it: --kind log."""
    if name not in OPTIONS:
        return otherwise(name, value)
    if not OPTIONS[name].has_flag or isinstance(value, dict):
        return f"{name}{'' if value is None else f' = {_as_toml(value)}'} in the --config file"
    if OPTIONS[name].types == (bool,):
        yes, no = _flag(name), _flag(f"no_{name}")
        return no if value is False else f"{yes} or {no}" if value is None and DEFAULTS[name] is None else yes
    values = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return " ".join([_flag(name), *(shlex.quote(str(each)) for each in values)])


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {_as_toml(each)}' for key, each in value.items())}}}"
    return str(value).lower() if isinstance(value, bool) else "..." if value is ... else repr(value)


def _arguments(name: str, option: Option) -> dict[str, Any]:
    if option.types == (bool,):
        return {"action": argparse.BooleanOptionalAction if DEFAULTS[name] is None else "store_true"}
    words = option.metavar.removesuffix("...").split()
    return {
        "type": functools.partial(_converted, option.item or option.types),
        "choices": option.choices or None,
        "metavar": tuple(words) if len(words) > 1 else words[0] if words else None,
        "nargs": len(words) if len(words) > 1 else "+" if option.metavar.endswith("...") else None,
    }


def _converted(types: tuple[type, ...], text: str) -> Any:
    """The first of an option's types that the text can be."""
    for kind in (kind for kind in (int, float, str, Path) if kind in types):
        try:
            return Path(text).expanduser() if kind is Path else kind(text)
        except ValueError:
            continue
    raise argparse.ArgumentTypeError(f"{text!r} is not a {'' if float in types else 'whole '}number")
