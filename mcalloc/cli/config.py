"""The options of `mcalloc compare`, from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

import mcalloc as mc
from mcalloc.errors import InputError
from mcalloc.studies.compare.options import OPTIONS, require_known

_TYPE_NAMES = {
    int: "a number",
    float: "a number",
    str: "text",
    Path: "the name of a file",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def read_config(path: Path) -> dict[str, Any]:
    try:
        return _options(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _options(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    require_known(options, OPTIONS, "key")
    for key, value in options.items():
        types = OPTIONS[key].types
        if isinstance(value, str) and Path in types:
            options[key] = folder / Path(value).expanduser()
        elif type(value) not in types and not (isinstance(value, float) and int in types and value % 1 == 0):
            expected = " or ".join(dict.fromkeys(_TYPE_NAMES[kind] for kind in types))
            raise InputError(f"{key} must be {expected}, not {value!r}", option=key)
    if "groups" in options:
        options["groups"] = {
            name: mc.Group(**_fields(table, f"group {name!r}", ["members"], ["lower", "upper"]))
            for name, table in options["groups"].items()
        }
    if "views" in options:
        options["views"] = [
            mc.View(**_fields(table, "a view", ["portfolio", "value"], ["variance"])) for table in options["views"]
        ]
    return options


def _fields(table: Any, what: str, required: list[str], optional: list[str]) -> dict[str, Any]:
    if not isinstance(table, dict) or not table.keys() >= set(required):
        raise InputError(f"{what} must be a table with {' and '.join(required)}")
    require_known(table, required + optional, f"key in {what},")
    return table
