"""The command's arguments."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn

_STRATEGY_HELP = """\
A strategy is short names joined by +, such as max-sharpe+bayes-stein+ledoit-wolf.
  rules        min-variance (the default), mean-variance[=AVERSION], target-return=MEAN,
               max-sharpe, inverse-volatility, equal-risk, equal-weight
  covariances  sample (the default), ledoit-wolf[=INTENSITY], constant-correlation[=INTENSITY],
               schafer-strimmer, single-factor, oas, quadratic-inverse, factor-model[=FACTORS]
  means        james-stein, bayes-stein, black-litterman (needs market_weights in --config)
  both         bayes, jorion
  modifiers    exponential=HALFLIFE, blend[=SHARE] (with 1/N)
"""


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
            epilog=_STRATEGY_HELP,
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

    add = parser.add_argument_group("what to compare").add_argument
    add("--strategies", nargs="+", metavar="NAME", help="see below (default: minimum variance on up to 5 estimators)")
    add("--windows", nargs="+", type=_count_or_word, metavar="N", help="periods to estimate from, or 'expanding'")
    add("--rank-by", choices=["sharpe", "volatility"], help="default: volatility for minimum variance, else sharpe")
    add("--risk-aversion", type=float, metavar="X", help="for mean-variance and certainty equivalents (default: 5)")
    add("--simulate", action="store_true", help="add the simulated cost of estimation and the break-even history")
    add("--seed", type=int, metavar="S", help="the seed of the tests and simulations (default: 0)")

    add = parser.add_argument_group("constraints (for limits by asset or group, use --config)").add_argument
    add("--long-only", action="store_true", help="no short sales")
    add("--bounds", nargs=2, type=float, metavar=("LOW", "HIGH"), help="limits on every weight, such as 0 0.1")
    add("--max-leverage", type=float, metavar="X", help="a limit on the sum of absolute weights")
    add("--turnover-penalty", type=float, metavar="X", help="charged to the objective for each unit traded")

    add = parser.add_argument_group("trading").add_argument
    add("--rebalance", type=_count_or_word, metavar="WHEN", help="every N periods, weekly, monthly, quarterly, yearly")
    add("--cost-bps", type=float, metavar="X", help="cost in basis points of the amount traded (default: 0)")
    add("--risk-free", type=_rate_or_path, metavar="RATE|FILE", help="a fraction per period, or a file of rates")
    add("--risk-free-column", metavar="NAME", help="the rate's column in that file, or else among the assets")
    add("--risk-free-unit", choices=["fraction", "percent"], help="the unit of that file")
    add("--delisting-return", type=float, metavar="X", help="booked for a holding that never trades again")
    add("--periods-per-year", type=float, metavar="N", help="for annualising (default: from the dates)")

    add = parser.add_argument_group("reading (inferred where the file leaves no doubt)").add_argument
    add("--kind", choices=["price", "simple", "log"], help="what the values are")
    add("--unit", choices=["fraction", "percent"], help="the unit of returns")
    add("--columns", nargs="+", metavar="NAME", help="the assets to keep")
    add("--field", metavar="NAME", help="the column of values in a long or quote table")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--header-row", type=int, metavar="N", help="the row of column names, from 1")
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="the encoding of text files (default: utf-8)")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _rate_or_path(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return _path(text)
