"""`mcalloc study`."""

from pathlib import Path

import mcalloc as mc
from mcalloc.cli.process import own_process
from mcalloc.cli.terminal import say, say_paragraph, say_table
from mcalloc.report.output import Destination

# With fewer repetitions, sections come quickly enough to show progress themselves.
_LONG_RUN = 500_000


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
    with mc.configure(progress=reps >= _LONG_RUN):
        report = run_study(panels, reps, seed, show)
    destination.publish(as_files(report))
    say(f"Wrote {destination.folder / PAGE}, with its tables and figures beside it.")
