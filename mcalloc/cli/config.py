"""The options of `mcalloc compare`, from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

import mcalloc as mc
from mcalloc.errors import InputError
from mcalloc.report.comparison.options import NAMES, require_known

_NUMBER, _WORD = (int, float), (str,)
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(NAMES, _NUMBER),
    **dict.fromkeys(["rank_by", "risk_free_column", "risk_free_unit"], _WORD),
    **dict.fromkeys(["kind", "unit", "field", "sheet", "decimal", "encoding"], _WORD),
    **dict.fromkeys(["simulate", "long_only", "dayfirst"], (bool,)),
    **dict.fromkeys(["asset_bounds", "groups", "market_weights"], (dict,)),
    **dict.fromkeys(["bounds", "columns", "views"], (list,)),
    "strategies": (list, dict, str),
    "windows": (list, int),
    "rebalance": (int, str),
    "risk_free": _NUMBER + _WORD,
}
_TYPE_NAMES = {int: "a number", float: "a number", str: "text", bool: "true or false", list: "a list", dict: "a table"}


def read_config(path: Path) -> dict[str, Any]:
    try:
        return _options(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _options(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    require_known(options, NAMES, "key")
    for key, value in options.items():
        if type(value) not in _TYPES[key]:
            expected = " or ".join(dict.fromkeys(_TYPE_NAMES[kind] for kind in _TYPES[key]))
            raise InputError(f"{key} must be {expected}, not {value!r}")
    if isinstance(options.get("risk_free"), str):
        options["risk_free"] = folder / Path(options["risk_free"]).expanduser()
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
