"""The options of `compare`. Its keywords, docstring, flags and TOML keys all come from this one table."""

# ruff: noqa: RUF009 (_option returns a dataclass field)

import dataclasses
import difflib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mcalloc.errors import InputError

WHAT, LIMITS, VIEWS = "what to compare", "constraints", "what the strategies are told"
TRADING, READING = "trading", "reading (inferred where the file leaves no doubt)"

_NUMBER = (int, float)


class Option(NamedTuple):
    """`types` are those of its TOML value, where `Path` is text that names a file.

    `metavar` names a flag's values: "LOW HIGH" takes two and "NAME..." any number, each of `item` types.
    An option with no `metavar` is a switch if it is boolean, and otherwise has no flag.
    """

    group: str
    help: str
    types: tuple[type, ...]
    metavar: str = ""
    choices: tuple[str, ...] = ()
    item: tuple[type, ...] = ()

    @property
    def has_flag(self) -> bool:
        return bool(self.metavar or self.choices) or self.types == (bool,)


def _option(*declared: Any, default: Any = None, **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(*declared, **more)})


@dataclasses.dataclass(frozen=True)
class Options:
    strategies: Any = _option(
        WHAT,
        "short names such as max-sharpe+ledoit-wolf, or files of target weights "
        "(default: minimum variance on up to five estimators)",
        (list, dict, str),
        "NAME...",
        item=(str,),
    )
    windows: Any = _option(
        WHAT,
        "periods to estimate from, or 'expanding' (default: up to three that suit the data)",
        (list, int),
        "N...",
        item=(int, str),
    )
    benchmark: Any = _option(
        WHAT,
        "a strategy, a column, or a file of returns or of weights (default: 1/N)",
        (str, Path, dict),
        "NAME|FILE",
    )
    holdings: Any = _option(WHAT, "today's weights by asset, from which to list trades", (Path, dict), "FILE")
    rank_by: Any = _option(
        WHAT,
        "the measure to rank by (default: volatility if every rule is minimum variance, else sharpe)",
        (str,),
        choices=("sharpe", "volatility", "tracking_error"),
    )
    risk_aversion: float = _option(
        WHAT, "for rules that trade risk against return, and certainty equivalents", _NUMBER, "X", default=5.0
    )
    simulate: bool = _option(WHAT, "add what estimation costs, on a market fitted to the data", (bool,), default=False)
    seed: int = _option(WHAT, "the seed of the tests, the simulations and random rules", (int,), "S", default=0)

    long_only: bool = _option(LIMITS, "no short sales", (bool,), default=False)
    bounds: Any = _option(LIMITS, "limits on every weight, such as 0 0.1", (list,), "LOW HIGH", item=(float,))
    asset_bounds: Any = _option(LIMITS, "limits for named assets, in place of the common ones", (dict,))
    groups: Any = _option(LIMITS, "limits on the summed weight of groups of assets", (dict,))
    max_leverage: Any = _option(LIMITS, "a limit on the sum of absolute weights", _NUMBER, "X")
    turnover_penalty: Any = _option(LIMITS, "charged to the objective for each unit traded", _NUMBER, "X")
    max_turnover: Any = _option(LIMITS, "a cap on purchases plus sales at each rebalance", _NUMBER, "X")
    budget: Any = _option(
        LIMITS,
        "what the weights sum to: a number, a lower and an upper limit, or 'free' to leave the rest in cash",
        (*_NUMBER, list, str),
        "X...",
        item=(float, str),
        default=1,
    )
    active: bool = _option(
        LIMITS, "optimise tracking error and active return against the benchmark's weights", (bool,), default=False
    )
    active_bounds: Any = _option(
        LIMITS,
        "limits on each weight less the benchmark's, which imply active: one for both sides, or a lower and an upper",
        (*_NUMBER, list),
        "X...",
        item=(float,),
    )

    market_weights: Any = _option(VIEWS, "the market's weights by asset, for black-litterman", (Path, dict), "FILE")
    views: Any = _option(VIEWS, "views on portfolios' returns, for black-litterman", (list,), default=())
    forecasts: Any = _option(VIEWS, "expected returns per period, fixed or dated, for forecast", (Path, dict), "FILE")
    factors: Any = _option(VIEWS, "the returns of factors, for observed-factors", (Path, dict), "FILE")
    factor_columns: Any = _option(VIEWS, "the factors to keep from that file", (list,), "NAME...", item=(str,))
    risk_budgets: Any = _option(VIEWS, "each asset's share of risk, for risk-budgets", (Path, dict), "FILE")

    rebalance: Any = _option(
        TRADING,
        "every N periods, or weekly, monthly, quarterly or yearly (default: monthly for daily data, else 1)",
        (int, str),
        "WHEN",
    )
    cost_bps: Any = _option(
        TRADING,
        "basis points of the amount traded, or a file of them by asset",
        (*_NUMBER, Path, dict),
        "X|FILE",
        default=0,
    )
    lag: int = _option(TRADING, "periods from a decision to its trade", (int,), "N", default=0)
    universe: Any = _option(TRADING, "who may be held: dates down, assets across, 1 or 0", (Path,), "FILE")
    risk_free: Any = _option(
        TRADING, "a fraction per period, or a file of rates (default: 0)", (*_NUMBER, Path, dict), "RATE|FILE"
    )
    risk_free_column: Any = _option(TRADING, "the rate's column in that file, or else among the assets", (str,), "NAME")
    risk_free_unit: Any = _option(TRADING, "the unit of that file", (str,), choices=("fraction", "percent"))
    delisting_return: float = _option(TRADING, "booked for a holding that never trades again", _NUMBER, "X", default=0)
    periods_per_year: Any = _option(TRADING, "for annualising (default: from the dates)", _NUMBER, "N")

    kind: Any = _option(READING, "what the values are", (str,), choices=("price", "simple", "log"))
    unit: Any = _option(READING, "the unit of returns", (str,), choices=("fraction", "percent"))
    columns: Any = _option(READING, "the assets to keep", (list,), "NAME...", item=(str,))
    field: Any = _option(READING, "the column of values in a long or quote table", (str,), "NAME")
    sheet: Any = _option(READING, "the sheet of a workbook", (str,), "NAME")
    header_row: Any = _option(READING, "the row of column names, from 1", (int,), "N")
    dayfirst: Any = _option(READING, "whether 01/02/2024 is in February", (bool,))
    decimal: Any = _option(READING, "the decimal mark: . or ,", (str,), "MARK", choices=(".", ","))
    encoding: Any = _option(READING, "the encoding of text files (default: utf-8)", (str,), "NAME")
    jumps: Any = _option(
        READING,
        "a price that moves about a hundredfold is a change of unit (rescale) or a real move (keep)",
        (str,),
        choices=("rescale", "keep"),
    )

    def given(self, group: str) -> dict[str, Any]:
        """The options of one group that were set."""
        values = {name: getattr(self, name) for name, option in OPTIONS.items() if option.group == group}
        return {name: value for name, value in values.items() if not _is_default(value, DEFAULTS[name])}


OPTIONS: Mapping[str, Option] = {field.name: field.metadata["option"] for field in dataclasses.fields(Options)}
DEFAULTS: Mapping[str, Any] = {field.name: field.default for field in dataclasses.fields(Options)}


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, _NUMBER) and value == default)


def describe(name: str) -> str:
    """An option's help, with its default if that is a number."""
    return OPTIONS[name].help + (f" (default: {DEFAULTS[name]:g})" if type(DEFAULTS[name]) in _NUMBER else "")


def require_known(names: Iterable[str], known: Collection[str], noun: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(map(repr, known))}"
            raise InputError(f"unknown {noun} {name!r}: {advice}")
