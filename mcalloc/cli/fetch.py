"""`mcalloc fetch`."""

import shlex
from pathlib import Path

from mcalloc import io
from mcalloc.cli.terminal import say


def run(out: Path) -> None:
    for path in io.fetch_panels(out):
        say(f"Wrote {path}")
    say(f"Run the study on them with: mcalloc study --data {shlex.quote(str(out))}")
