"""How much history a strategy needs to beat a benchmark."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.core.settings import whole_number
from mcalloc.engine import Progress, tracing_once
from mcalloc.engine.averages import Averages
from mcalloc.errors import InputError
from mcalloc.io.frames import MAX_PERIODS
from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics.utility import cost
from mcalloc.sample.plan import Form
from mcalloc.studies import charts
from mcalloc.studies.arguments import assets_of, key_of, named_strategies, repetitions, sample_sizes
from mcalloc.studies.grid import with_axes
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.experiment import DEFAULT_REPETITIONS, Experiment
from mcalloc.studies.simulation.fit_error import plausible_markets

_Z_95 = 1.96
_GRID_STEP = 2
_RESOLUTION = 1e-3
# Where rows must be drawn, longer samples than this get fewer repetitions, and so wider intervals.
_FULL_EFFORT_ROWS = 250
_LEAST_REPETITIONS = 16
_SCREENING_SHARE = 1 / 20


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class BreakEven(Result):
    truth: str
    benchmark: Hashable
    _table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Columns: strategy, n_obs, and low and high for 95%. NaN means never, or not known, as `note` says."""
        return self._table.copy()

    @property
    def caption(self) -> str:
        return f"Periods of history from which each strategy beats {self.benchmark!r}. Market: {self.truth}."

    def plot(self, ax: Any = None) -> Any:
        label = f"periods of history needed to beat {self.benchmark}"
        table = self._table.fillna({"high": 1.2 * self._table[["n_obs", "low", "high"]].max(axis=None)})
        table["strategy"] = table["strategy"].astype(str) + np.where(self._table["high"].isna(), " (no upper end)", "")
        return charts.intervals(table, "strategy", "n_obs", "low", "high", ax, axis_label=label)


@tracing_once()
def break_even(
    market: AbstractMarket,
    strategies: Any,
    benchmark: Hashable,
    risk_aversion: float,
    seed: int = 0,
    *,
    max_obs: int = 100_000,
    n_reps: int = DEFAULT_REPETITIONS,
    cash: bool = False,
) -> BreakEven:
    """The sample size from which each strategy's expected certainty equivalent stays above the benchmark's.

    Sizes that double are screened, and the last crossing is then bisected. A strategy does not win at a size
    where it ever fails, or where its cost has no mean. On a fitted market the interval also allows for the fit.

    Args:
        market, strategies, risk_aversion, seed, n_reps, cash: as for `opportunity_cost`.
        benchmark: the name of one of the strategies.
        max_obs: the longest history to try.

    Example:
        `break_even(market, strategies, "1/N", risk_aversion=3).summary()`
    """
    named, metric = named_strategies(strategies, assets_of(market)), cost(risk_aversion, cash=cash)
    rival = named.pop(key_of(benchmark, named, "benchmark"))
    if not named:
        raise InputError("break_even needs a strategy beside the benchmark")
    most, n_reps = whole_number(max_obs, "max_obs", least=2, most=MAX_PERIODS), repetitions(n_reps)
    market.require_size(most)

    def search(where: AbstractMarket, name: Hashable, count: int) -> tuple[list[float], str]:
        return _search(Experiment.of(where, {name: named[name], benchmark: rival}, [metric], seed), most, count)

    def answer(name: Hashable) -> tuple[list[float], str]:
        sizes, note = search(market, name, n_reps)
        if market.history is None or len(market.assets) == 1 - cash:
            return sizes, note
        fitted = f"the {len(market.history):,} periods that the market was fitted to"
        if len(market.history) <= len(market.assets) + 1:
            return [sizes[0], np.nan, np.nan], note or f"{fitted} are too few to tell it from never"
        edges = plausible_markets(market, [named[name].rule, rival.rule], float(risk_aversion), cash)
        _, lows, highs = np.transpose([sizes, *(search(edge, name, -(-n_reps // 4))[0] for edge in edges)])
        low, high = np.fmin.reduce(lows), highs.max()
        if np.isnan(high) and not np.isnan(low):
            note = "; ".join(filter(None, [note, f"{fitted} allow anything from {low:,.0f} to never"]))
        return [sizes[0], low, high], note

    rows = []
    with Progress(len(named), "searching") as progress:
        for name in named:
            sizes, note = answer(name)
            rows.append((name, *sizes, note))
            progress.advance(1)
    table = pd.DataFrame(rows, columns=["strategy", "n_obs", "low", "high", "note"])
    return BreakEven(market.description, benchmark, with_axes(table, named))


class _Gap(NamedTuple):
    """The strategy's cost less the benchmark's."""

    value: float
    error: float
    reason: str = ""
    fails_by_chance: bool = False

    @classmethod
    def of(cls, cell: Averages) -> "_Gap":
        if np.isnan(cell.value).any():
            by_chance = bool(0 < cell.failures[0] < cell.n_reps[0])
            return cls(np.inf if np.isnan(cell.value[0]) else -np.inf, 0, cell.note[0], by_chance)
        gaps, errors = cell.differences([1, 1])
        return cls(gaps[0], np.nan_to_num(errors[0]))


def _search(pair: Experiment, most: int, n_reps: int) -> tuple[list[float], str]:
    """The break-even size and its interval, and a note if there is none."""

    def allowed(n_obs: int) -> bool:
        with contextlib.suppress(InputError):
            return bool(sample_sizes(n_obs, pair.market))
        return False

    doublings = [_GRID_STEP**k for k in range(1, most.bit_length()) if _GRID_STEP**k < most]
    # A bootstrap refuses the sizes that it distorts, which are those just above N.
    refused = [size for size in (*doublings, len(pair.market.assets) + 4) if size < most and not allowed(size)]
    least = _bisect(allowed, max(refused), most) if refused else 2
    grid = sorted({least, most, *(size for size in doublings if size > least)})

    def effort(n_obs: int, share: float) -> int:
        share *= min(1, _FULL_EFFORT_ROWS / n_obs) if pair.plan(n_obs).form != Form.WISHART else 1
        return max(round(n_reps * share), min(_LEAST_REPETITIONS, n_reps))

    @functools.cache
    def gap(n_obs: int, share: float = 1.0) -> _Gap:
        return _Gap.of(pair.run(n_obs, effort(n_obs, share))[n_obs])

    # Going down, the first clear loss ends the screening: nothing below it matters.
    start = len(grid)
    while start and (rough := gap(grid[start - 1], _SCREENING_SHARE)).value < 2 * _Z_95 * rough.error:
        start -= 1

    def crossing(z: float) -> float:
        def wins(n_obs: int) -> bool:
            return gap(n_obs).value + z * gap(n_obs).error < 0

        def surely_wins(n_obs: int) -> bool:
            rough = gap(n_obs, _SCREENING_SHARE)
            return rough.value + 2 * _Z_95 * rough.error < 0 or wins(n_obs)

        top = len(grid)
        while top > start and surely_wins(grid[top - 1]):
            top -= 1
        # Screening can miss a rare failure.
        while top < len(grid) and not wins(grid[top]):
            top += 1
        return np.nan if top == len(grid) else grid[0] if top == 0 else _bisect(wins, grid[top - 1], grid[top])

    sizes = [crossing(z) for z in (0, -_Z_95, _Z_95)]
    if np.isnan(sizes[0]):
        note, reason = f"does not beat {[*pair.named][1]!r} within {grid[-1]:,} observations", gap(grid[-1]).reason
        return sizes, f"{note}: {reason}" if reason else note
    if sizes[0] == least > 2:
        return [
            np.nan,
            np.nan,
            sizes[2],
        ], f"ahead already at {least:,} observations, the fewest that this market allows"
    before = gap(max(int(sizes[0]) - 1, grid[0]))
    if before.fails_by_chance:
        note = f"fails in some samples of {sizes[0] - 1:,} observations, and may in longer ones"
        return [np.nan, sizes[0], np.nan], f"{note}: {before.reason}"
    return sizes, ""


def _bisect(wins: Callable[[int], bool], losing: int, winning: int) -> int:
    while winning - losing > max(1, _RESOLUTION * winning):
        middle = (losing + winning) // 2
        losing, winning = (losing, middle) if wins(middle) else (middle, winning)
    return winning
