"""The options of `compare`, and the defaults that depend on the data."""

import dataclasses
import difflib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from mcalloc.errors import InputError
from mcalloc.studies.backtesting.inference import LEAST_PERIODS

READING = ("kind", "unit", "columns", "field", "sheet", "header_row", "dayfirst", "decimal", "encoding")

# Customary windows in years, by the least number of periods a year.
_WINDOW_YEARS = {200: (0.5, 1, 2, 4), 24: (1, 2, 3, 5), 12: (3, 5, 10, 20), 0: (5, 10, 20, 40)}
_SHORTEST_WINDOW = 6
_SHRINKERS = ("ledoit-wolf", "constant-correlation", "single-factor", "quadratic-inverse")


@dataclasses.dataclass(frozen=True)
class Options:
    strategies: Any = None
    windows: Any = None
    rank_by: Any = None
    risk_aversion: float = 5.0
    simulate: bool = False
    seed: int = 0

    long_only: bool = False
    bounds: Any = None
    asset_bounds: Mapping[Hashable, Any] | None = None
    groups: Mapping[Hashable, Any] | None = None
    max_leverage: float | None = None
    turnover_penalty: float | None = None
    market_weights: Any = None
    views: Sequence[Any] = ()

    rebalance: int | str | None = None
    cost_bps: float = 0
    risk_free: Any = None
    risk_free_column: str | None = None
    risk_free_unit: str | None = None
    delisting_return: float = 0
    periods_per_year: float | None = None

    def constraints(self) -> dict[str, Any]:
        """Those that were set."""
        names = ("long_only", "bounds", "asset_bounds", "groups", "max_leverage", "turnover_penalty")
        return {name: value for name in names if (value := getattr(self, name)) is not None and value is not False}


NAMES = (*(field.name for field in dataclasses.fields(Options)), *READING)


def require_known(names: Iterable[str], known: Collection[str], noun: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(map(repr, known))}"
            raise InputError(f"unknown {noun} {name!r}: {advice}")


def default_windows(n_periods: int, n_assets: int, per_year: float) -> list[int]:
    """Up to three that leave half the data to test on, and if possible have more periods than there are assets."""
    longest = min(n_periods // 2, n_periods - LEAST_PERIODS)
    if longest < _SHORTEST_WINDOW:
        needed = _SHORTEST_WINDOW + LEAST_PERIODS
        raise InputError(f"{n_periods} periods are too few to compare strategies: at least {needed} are needed")
    years = next(years for least, years in _WINDOW_YEARS.items() if per_year >= least)
    usual = [window for span in years if _SHORTEST_WINDOW <= (window := round(span * per_year)) <= longest]
    if len(ample := [window for window in usual if window > n_assets]) > 1:
        return ample[:3]
    return usual[-3:] if len(usual) > 1 else sorted({max(longest // 2, _SHORTEST_WINDOW), longest})


def default_strategies(n_assets: int, longest_window: int) -> list[str]:
    """The sample covariance is left out where it would always be singular."""
    return ["sample"] * (longest_window > n_assets) + list(_SHRINKERS)
