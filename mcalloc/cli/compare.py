"""`mcalloc compare`."""

from pathlib import Path
from typing import Any

import mcalloc as mc
from mcalloc.cli.flags import as_flag
from mcalloc.cli.process import own_process
from mcalloc.cli.terminal import say, say_paragraph, say_table
from mcalloc.errors import McallocError, option, spelling_options
from mcalloc.report.output import Destination
from mcalloc.studies.compare.options import OPTIONS

_PRINTED_TABLES = ("summary", "simulated_cost", "break_even")


@own_process()
@spelling_options(as_flag)
def run(files: list[Path], out: Path, config: Path | None = None, **flags: Any) -> None:
    from mcalloc.cli.config import read_config
    from mcalloc.report.page import PAGE, as_files

    options = (read_config(config) if config else {}) | flags
    destination = Destination(out, [path for path in (*files, config, *options.values()) if isinstance(path, Path)])
    try:
        result = mc.compare(files, **options)
    except McallocError as error:
        if error.option in OPTIONS and (flag := option(error.option).split()[0]) not in str(error):
            raise McallocError(f"{error} (see {flag})") from error
        raise
    say_paragraph(" ".join(result.notes))
    for section in result.report.sections:
        for table in section.tables:
            if table.name in _PRINTED_TABLES:
                say_table(table)
        if section.finding:
            say_paragraph(section.finding)
    say_paragraph(result.verdict)
    destination.publish(as_files(result.report))
    say(f"Wrote {destination.folder / PAGE}, with its tables and figures beside it.")
