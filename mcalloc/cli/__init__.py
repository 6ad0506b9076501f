"""The `mcalloc` command. Nothing slow is imported until the arguments have been read."""

from mcalloc.cli.entry import main

__all__ = ["main"]
