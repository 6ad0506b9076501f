"""The options of `mcalloc compare`, from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

import mcalloc as mc
from mcalloc.errors import InputError
from mcalloc.studies.compare.names import is_weights_file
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
        is_whole = isinstance(value, float) and int in types and value % 1 == 0
        if type(value) not in types and not is_whole and not (isinstance(value, str) and Path in types):
            expected = " or ".join(dict.fromkeys(_TYPE_NAMES[kind] for kind in types))
            raise InputError(f"{key} must be {expected}, not {value!r}", option=key)
        if Path in types:
            options[key] = _beside(folder, value, may_be_text=str in types)
    if "strategies" in options:
        options["strategies"] = _with_files(folder, options["strategies"])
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


def _beside(folder: Path, value: Any, *, may_be_text: bool = False) -> Any:
    """A file is named from the folder of the TOML file."""
    if isinstance(value, dict) and isinstance(value.get("path"), str):
        return value | {"path": _beside(folder, value["path"])}
    if not isinstance(value, str):
        return value
    path = folder / Path(value).expanduser()
    return value if may_be_text and not path.is_file() else path


def _with_files(folder: Path, strategies: Any) -> Any:
    if isinstance(strategies, dict):
        return {name: _with_files(folder, each) for name, each in strategies.items()}
    if isinstance(strategies, list):
        return [_with_files(folder, each) for each in strategies]
    return _beside(folder, strategies) if is_weights_file(strategies) else strategies


def _fields(table: Any, what: str, required: list[str], optional: list[str]) -> dict[str, Any]:
    if not isinstance(table, dict) or not table.keys() >= set(required):
        raise InputError(f"{what} must be a table with {' and '.join(required)}")
    require_known(table, required + optional, f"key in {what},")
    return table
