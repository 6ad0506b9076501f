"""Printing to the terminal."""

import os
import re
import sys
import textwrap
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from mcalloc.report.document import ReportTable

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDTH = 110


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text that may come from a user's file, whatever the terminal's encoding."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(_CONTROL_CHARACTERS.sub(" ", text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as with `| head`, but the files are still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say_paragraph(text: str) -> None:
    say(textwrap.fill(text, _WIDTH, break_on_hyphens=False) + "\n")


def say_table(table: "ReportTable") -> None:
    say(f"{textwrap.fill(table.caption, _WIDTH)}\n{table.text.to_string(index=False)}\n")
