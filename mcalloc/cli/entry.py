"""Running a command, and turning whatever stops it into one line and an exit status."""

import importlib
import os
import sys
from collections.abc import Sequence

from mcalloc.cli.parser import build_parser
from mcalloc.cli.terminal import say
from mcalloc.errors import McallocError

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    try:
        importlib.import_module(f"mcalloc.cli.{options.pop('command')}").run(**options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("MCALLOC_TRACEBACK"):
            raise
        message = str(error)
        if not isinstance(error, McallocError | OSError):
            message = f"unexpected {type(error).__name__}: {message} (MCALLOC_TRACEBACK=1 shows where)"
        say(f"mcalloc: {' '.join(message.splitlines())}", sys.stderr)
        return 1
    return 0
