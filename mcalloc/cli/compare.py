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

_PRINTED_TABLES = ("summary", "trades", "simulated_cost", "simulated_backtests", "break_even")


@own_process()
@spelling_options(as_flag)
def run(files: list[Path], out: Path, config: Path | None = None, **flags: Any) -> None:
    from mcalloc.cli.config import read_config
    from mcalloc.report.comparison.selection import finding

    options = (read_config(config) if config else {}) | flags
    Destination(out, files)  # an unwritable folder is refused before any work
    try:
        result = mc.compare(files, **options)
    except McallocError as error:
        if error.option and error.option in OPTIONS and (flag := option(error.option).split()[0]) not in str(error):
            raise McallocError(f"{error} (see {flag})") from error
        raise
    say_paragraph(" ".join([*result.notes, *result.backtest.notes]))
    for section in result.report.sections:
        for table in section.tables:
            if table.name in _PRINTED_TABLES:
                say_table(table)
        if section.finding:
            say_paragraph(section.finding)
    if result.watch:
        say_paragraph(f"What to watch: {' '.join(result.watch)}")
    say_paragraph(f"Without hindsight: {finding(result)}")
    say_paragraph(result.verdict)
    say(f"Wrote {result.write(out)}, with its tables and figures beside it.")
