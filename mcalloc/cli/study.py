"""`mcalloc study`."""

import sys
from pathlib import Path

from mcalloc.cli.process import own_process
from mcalloc.cli.terminal import say, say_paragraph, say_table
from mcalloc.report.output import Destination


@own_process()
def run(data: Path | None, out: Path, reps: int, seed: int) -> None:
    from mcalloc.io import load_panels
    from mcalloc.report.document import Section
    from mcalloc.report.page import PAGE, as_files
    from mcalloc.report.study.run import SECTIONS, run_study

    def show(number: int, section: Section) -> None:
        say(f"[{number}/{len(SECTIONS)}] {section.title}\n")
        for table in section.tables:
            say_table(table)
        if section.finding:
            say_paragraph(section.finding)

    destination, panels = Destination(out), load_panels(data)
    say(f"Running the study on {f'the panels in {data}' if data else 'the bundled panels'}.\n", sys.stderr)
    destination.publish(as_files(run_study(panels, reps, seed, show)))
    say(f"Wrote {destination.folder / PAGE}, with its tables and figures beside it.")
