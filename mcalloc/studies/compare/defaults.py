"""The defaults of `compare` that depend on the data."""

import dataclasses

import pandas as pd

from mcalloc.core.settings import scalar_setting, whole_number
from mcalloc.errors import InputError, option
from mcalloc.io.calendar import infer_periods_per_year
from mcalloc.studies.arguments import as_list
from mcalloc.studies.backtesting.inference import LEAST_PERIODS
from mcalloc.studies.compare.options import Options

DAILY, WEEKLY = 200, 48  # periods a year, at least

# Customary windows in years, by the least number of periods a year.
_WINDOW_YEARS = {DAILY: (0.5, 1, 2, 4), 24: (1, 2, 3, 5), 12: (3, 5, 10, 20), 0: (5, 10, 20, 40)}
_SHORTEST_WINDOW = 6
_SHRINKERS = ("ledoit-wolf", "constant-correlation", "single-factor", "quadratic-inverse")


def with_defaults(options: Options, returns: pd.DataFrame) -> Options:
    """The options, checked, with the strategies, windows, rebalancing and periods a year filled in."""
    scalar_setting(options.risk_aversion, option("risk_aversion"), above=0)
    whole_number(options.seed, option("seed"), least=0)
    whole_number(options.lag, option("lag"), least=0)
    if pd.api.types.is_scalar(options.cost_bps):
        scalar_setting(options.cost_bps, option("cost_bps"), within=(0, 10_000))
    scalar_setting(options.delisting_return, option("delisting_return"), within=(-1, 10))
    per_year = infer_periods_per_year(returns.index) if options.periods_per_year is None else options.periods_per_year
    if per_year is None:
        raise InputError(
            f"the dates do not show how many periods make a year: say so with {option('periods_per_year')}",
            option="periods_per_year",
        )
    per_year = float(scalar_setting(per_year, option("periods_per_year"), above=0))
    n_periods, n_assets = len(returns), int(returns.count(axis="columns").max())
    windows = default_windows(n_periods, n_assets, per_year) if options.windows is None else options.windows
    windows = as_list(windows, option("windows"))
    if not (fixed := [whole_number(w, f"each of {option('windows')}", least=2) for w in windows if w != "expanding"]):
        raise InputError(
            f"an expanding window starts from the longest fixed one: add a number to {option('windows')}",
            option="windows",
        )
    usual = {name: name for name in default_strategies(n_assets, max(fixed))}
    is_daily = per_year >= DAILY and isinstance(returns.index, pd.DatetimeIndex)
    return dataclasses.replace(
        options,
        strategies=usual if options.strategies is None else options.strategies,
        windows=sorted(fixed) + ["expanding"] * ("expanding" in windows),
        rebalance=("monthly" if is_daily else 1) if options.rebalance is None else options.rebalance,
        periods_per_year=per_year,
    )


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
