"""The command's arguments."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn

from mcalloc.cli.flags import add_flags
from mcalloc.studies.compare.names import names_help


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="mcalloc",
        description="Which estimator, window and constraint to use for a portfolio, and what estimation error costs.",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, out: str, **settings: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.", **settings)
        added.add_argument("--out", type=_path, default=out, metavar="DIR", help=f"where to write (default: {out})")
        return added

    _add_study(command("study", "run the study of estimation risk and write its report", "results"))
    _add_compare(
        command(
            "compare",
            "backtest strategies on your own prices or returns, and say which are really better",
            "comparison",
            epilog=names_help(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
        )
    )
    command("fetch", "download the study's panels from their publishers", "panels")
    return parser


def _add_study(parser: argparse.ArgumentParser) -> None:
    add, data = parser.add_argument, os.environ.get("MCALLOC_DATA") or None
    add("--data", type=_path, default=data, metavar="DIR", help="the panels (default: $MCALLOC_DATA, or bundled ones)")
    add("--reps", type=int, default=20_000, metavar="N", help="repetitions of each simulation (default: 20000)")
    add("--seed", type=int, default=0, metavar="S", help="the random seed (default: 0)")


def _add_compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=_path, metavar="FILE", help="CSV, TSV, Excel or Parquet; several are joined on dates")
    add("--config", type=_path, metavar="TOML", help="a file of these options; flags override it")
    add_flags(parser)


def _path(text: str) -> Path:
    return Path(text).expanduser()
