"""What estimation costs, on markets that are fitted to the user's returns."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.core.requirements import Needs, requirements_of
from mcalloc.errors import InputError, McallocError
from mcalloc.studies.compare.defaults import WEEKLY
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.options import Options
from mcalloc.studies.words import in_words

REPETITIONS, SEARCHED_PERIODS = 2_000, 2_000
_MOST_ASSETS = 50
_SEARCH_REPETITIONS = 400
_LONG_HISTORY, _LONG_REPETITIONS = 10_000, 8  # stands in for the truth, for a rule that reads rows
_TESTED_YEARS = 5
_LEAST_PATHS, _MOST_PATHS, _DECISIONS = 100, 1_000, 100_000
_REBALANCES_A_YEAR = {"w": 52, "m": 12, "q": 4, "y": 1}


class Finding(NamedTuple):
    """A table and what it assumes, or no table and the reason."""

    table: pd.DataFrame | None
    note: str


@dataclasses.dataclass(frozen=True, eq=False)
class Simulated:
    """`backtests` is `None` for data slower than weekly."""

    notes: list[str]
    benchmark: str
    by: str  # the measure
    costs: Finding
    break_even: Finding
    backtests: Finding | None


def simulate(
    excess: pd.DataFrame, strategies: dict[str, Any], benchmark: str, options: Options, *, cash: bool
) -> Simulated:
    """A part that cannot be simulated says why, and loses no other. `cash` is whether any strategy holds some."""
    sizes = [window for window in options.windows if window != "expanding"]
    history, selection = complete_block(excess, max(sizes), options.seed)
    usable = {name: s for name, s in strategies.items() if isinstance(s, mc.Strategy) and not s.dated_settings()}
    notes = [selection]
    if others := [name for name in strategies if name not in usable]:
        notes.append(f"Left out, as they need real dates or are not compiled: {in_words(others)}.")
    if benchmark not in usable:
        notes.append(f"{EQUAL_WEIGHT} stands in for the benchmark.")
        benchmark, usable = EQUAL_WEIGHT, usable | {EQUAL_WEIGHT: mc.Strategy(mc.EqualWeight())}

    if options.rank_by == "tracking_error":
        notes.append("Tracking error is not simulated, so these figures are for volatility.")
        options = dataclasses.replace(options, rank_by="volatility")

    def attempt(study: Callable[..., Finding]) -> Finding:
        try:
            return study(history, usable, benchmark, sizes, options)
        except McallocError as error:
            return Finding(None, str(error))

    backtests = attempt(_backtests) if options.periods_per_year >= WEEKLY else None
    return Simulated(
        notes,
        benchmark,
        options.rank_by,
        attempt(_costs),
        attempt(functools.partial(_break_even, cash=cash)),
        backtests,
    )


def _costs(history: pd.DataFrame, strategies: Any, benchmark: str, sizes: list[int], options: Options) -> Finding:
    """Annualised. The cost is what a rule loses in the ranking's measure by having estimates in place of the truth."""
    market, by, scale = mc.GaussianMarket.fit(history), options.rank_by, options.periods_per_year**0.5
    metrics = {by: mc.metrics.true_sharpe if by == "sharpe" else mc.metrics.true_volatility}
    result = mc.simulate(market, strategies, sizes, metrics, REPETITIONS, options.seed)
    table, sign = result.summary(), -1 if by == "sharpe" else 1
    ideals = {name: _on_truth(market, strategy.rule, metrics, options.seed) for name, strategy in strategies.items()}
    ideal = table["strategy"].map(ideals)
    columns = {
        "on_truth": ideal,
        "estimated": table["value"],
        "cost": sign * (table["value"] - ideal),
        "std_error": table["std_error"],
        "median_cost": sign * (table["median"] - ideal),
    }
    # Rounding must not give 1/N a cost.
    annual = (scale * pd.DataFrame(columns)).round(12) + 0.0
    return Finding(pd.concat([table[["strategy", "n_obs"]], annual, table[["failures", "note"]]], axis=1), result.truth)


def _on_truth(market: Any, rule: Any, metrics: dict[str, Any], seed: int) -> float:
    try:
        weights = np.asarray(mc.optimise(market, rule))
    except InputError:
        long = mc.simulate(market, mc.Strategy(rule), _LONG_HISTORY, metrics, _LONG_REPETITIONS, seed)
        return float(long.summary()["median"].iloc[0])
    except McallocError:
        return np.nan
    volatility = np.sqrt(weights @ np.asarray(market.cov) @ weights)
    return float(weights @ np.asarray(market.mean) / volatility if "sharpe" in metrics else volatility)


def _break_even(
    history: pd.DataFrame, strategies: Any, benchmark: str, sizes: list[int], options: Options, *, cash: bool
) -> Finding:
    """A strategy that reads rows would be refitted on thousands of them at each step of the search."""
    assets = history.columns.tolist()
    needs = {name: requirements_of(each.bind(assets), n_assets=len(assets)).needs for name, each in strategies.items()}
    slow = [name for name in strategies if needs[name] == Needs.ROWS and name != benchmark]
    searched = {name: each for name, each in strategies.items() if name not in slow}
    note = f"{in_words(slow)} would take too long to search for" if slow else ""
    if slow and len(searched) == 1:
        return Finding(None, note)
    result = mc.break_even(
        mc.GaussianMarket.fit(history),
        searched,
        benchmark,
        options.risk_aversion,
        options.seed,
        max_obs=SEARCHED_PERIODS,
        n_reps=_SEARCH_REPETITIONS,
        cash=cash,
    )
    return Finding(result.summary(), note)


def _backtests(history: pd.DataFrame, strategies: Any, benchmark: str, sizes: list[int], options: Options) -> Finding:
    """The real backtest on histories whose risk moves, and how often each cell beats the benchmark."""
    per_year, by, every = options.periods_per_year, options.rank_by, options.rebalance
    if isinstance(every, str):
        every = max(round(per_year / _REBALANCES_A_YEAR[every[0].lower()]), 1)
    n_tested = round(_TESTED_YEARS * per_year)
    n_decisions = len(strategies) * len(sizes) * -(-n_tested // every)
    n_paths = int(np.clip(round(_DECISIONS / n_decisions, -2), _LEAST_PATHS, _MOST_PATHS))
    costs = options.cost_bps
    if isinstance(costs, mc.Dated):
        costs = costs.frame.ffill().iloc[-1]
    result = mc.simulate_backtest(
        mc.GarchMarket.fit(history),
        strategies,
        sizes,
        max(sizes) + options.lag + n_tested,
        n_paths,
        periods_per_year=per_year,
        seed=options.seed,
        rebalance=every,
        cost_bps=costs if np.isscalar(costs) else pd.Series(costs)[history.columns],
        lag=options.lag,
    )
    table = result.summary()
    table = table[table["measure"] == by][["strategy", "window", "value", "std_error", "q05", "median", "q95"]]
    gaps = [
        result.draws(name, window, by) - result.draws(benchmark, window, by)
        for name, window in zip(table["strategy"], table["window"], strict=True)
    ]
    wins = (np.array(gaps) * (1 if by == "sharpe" else -1) > 0).mean(axis=1)
    table = table.assign(beats_benchmark=np.where(table["strategy"] == benchmark, np.nan, wins))
    table = table.sort_values("median", ascending=by == "volatility", kind="stable").reset_index(drop=True)
    return Finding(table, f"{n_paths:,} histories, each tested over {_TESTED_YEARS} years")


def complete_block(returns: pd.DataFrame, least_rows: int, seed: int) -> tuple[pd.DataFrame, str]:
    """The latest stretch with no gaps, of few enough assets to simulate quickly, and what that leaves out."""
    complete = np.flatnonzero(returns.iloc[-least_rows:].notna().all())
    kept = np.sort(np.random.default_rng(seed).permutation(complete)[:_MOST_ASSETS])
    gaps = np.flatnonzero(returns.iloc[:, kept].isna().any(axis="columns"))
    block = returns.iloc[gaps[-1] + 1 if len(gaps) else 0 :, kept]
    if len(kept) == returns.shape[1]:
        return block, f"Markets are fitted to all {len(kept)} assets, over the last {len(block):,} periods."
    which = f"a random {len(kept)} of the {len(complete)}" if len(kept) < len(complete) else f"the {len(kept)}"
    return block, (
        f"Markets are fitted to the last {len(block):,} periods of {which} assets that have a full last window, out of "
        f"{returns.shape[1]}. Fewer assets are easier to estimate, so expect the whole set to need more history."
    )
