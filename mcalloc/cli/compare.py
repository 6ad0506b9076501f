"""`mcalloc compare`."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import mcalloc as mc
from mcalloc.cli.process import own_process
from mcalloc.cli.terminal import say, say_paragraph, say_table
from mcalloc.errors import McallocError
from mcalloc.report.output import Destination

_ONLY_IN_CONFIG = ("asset_bounds", "market_weights")
_PRINTED_TABLES = ("summary", "simulated_cost", "break_even")


@own_process()
def run(files: list[Path], out: Path, config: Path | None = None, **flags: Any) -> None:
    from mcalloc.cli.config import read_config
    from mcalloc.report.page import PAGE, as_files

    options = (read_config(config) if config else {}) | flags
    inputs = [path for path in (*files, config, options.get("risk_free")) if isinstance(path, Path)]
    destination = Destination(out, inputs)
    try:
        result = mc.compare(files, **options)
    except McallocError as error:
        raise McallocError(with_flags(str(error))) from error
    report = dataclasses.replace(result, notes=list(map(with_flags, result.notes))).report
    say_paragraph(with_flags(" ".join(result.notes)))
    for section in report.sections:
        for table in section.tables:
            if table.name in _PRINTED_TABLES:
                say_table(table)
        if section.finding:
            say_paragraph(section.finding)
    say_paragraph(result.verdict)
    destination.publish(as_files(report))
    say(f"Wrote {destination.folder / PAGE}, with its tables and figures beside it.")


def with_flags(message: str) -> str:
    """The library's advice for the command line: kind='log' becomes --kind log."""
    from mcalloc.report.comparison.options import NAMES

    def flag(match: re.Match[str]) -> str:
        name, equals, value = match.group("name", "equals", "value")
        if name not in NAMES or not (equals or "_" in name):
            return match[0]
        if name in _ONLY_IN_CONFIG:
            return f"{name} in the --config file"
        if name == "dayfirst":
            return "--dayfirst or --no-dayfirst"
        return f"--{name.replace('_', '-')}" + (f" {value.strip(chr(39))}" if value else "")

    # A word that is quoted, or is part of a path, is the user's own.
    return re.sub(
        r"(?<![\w/\\'.-])(?P<name>[a-z_]+)\b(?!\.\w|/)(?:(?P<equals>=)(?P<value>'[^']*'|\d+)?)?", flag, message
    )
