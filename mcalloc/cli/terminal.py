"""Printing to the terminal."""

import os
import re
import sys
import textwrap
import unicodedata
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from mcalloc.report.document import ReportTable

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDTH = 110
_PLAIN_SIGNS = {"−": "-", "–": "-", "—": "-", "×": "x", "±": "+/-", "≤": "<=", "≥": ">=", "≈": "~", "√": "sqrt"}
_PLAIN_SIGNS |= {"‘": "'", "’": "'", "“": '"', "”": '"', "→": "->", "∞": "inf", "²": "^2", "⁻": "^-", "·": "*"}


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text that may come from a user's file, whatever the terminal's encoding."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = re.sub(r"[^\x00-\x7f]", lambda match: _printable(match[0], encoding), _CONTROL_CHARACTERS.sub(" ", text))
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as with `| head`, but the files are still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _printable(character: str, encoding: str) -> str:
    """The character, or the nearest that the encoding has: a plain sign, a Greek letter's name, a bare letter."""
    if character.encode(encoding, "ignore"):
        return character
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    bare = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _PLAIN_SIGNS.get(character, bare or "?")


def say_paragraph(text: str) -> None:
    say(textwrap.fill(text, _WIDTH, break_on_hyphens=False) + "\n")


def say_table(table: "ReportTable") -> None:
    say(f"{textwrap.fill(table.caption, _WIDTH)}\n{table.text.to_string(index=False)}\n")
