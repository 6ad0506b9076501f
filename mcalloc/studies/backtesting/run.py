"""The `backtest` function."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.errors import InputError
from mcalloc.studies.backtesting.dated import complete_on_periods
from mcalloc.studies.backtesting.outside import Targets
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.path import Path
from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.backtesting.strategies import bound_strategies, decide
from mcalloc.studies.backtesting.stretches import Decided
from mcalloc.studies.backtesting.timetable import WindowName, timetables
from mcalloc.trading.ledger import Ledger
from mcalloc.trading.schedule import Schedule


def backtest(
    returns: Any,
    strategies: Any,
    windows: Any,
    rebalance: int | str = 1,
    cost_bps: Any = 0,
    drift: bool = True,
    align: bool = True,
    risk_free: Any = 0,
    delisting_return: float = 0,
    periods_per_year: float | None = None,
    *,
    min_history: int | None = None,
    universe: Any = None,
    benchmark: Any = None,
    lag: int = 0,
    seed: int = 0,
) -> Backtest:
    """Run each strategy over each window on simple returns, given as fractions with NaN where there is no price.

    Args:
        returns: periods down, oldest first, and assets across.
        strategies: a `Strategy`, an `External` or a frame of target weights; or a dict of them by name.
        windows: numbers of periods to estimate from, or "expanding".
        rebalance: every so many periods, or "weekly", "monthly", "quarterly" or "yearly".
        cost_bps: the cost of trading, in basis points of the amount traded: a number, by asset, or `Dated`.
        drift: whether holdings drift with returns between trades, or stay at their targets for free.
        align: whether all windows are scored on the same dates, or each from its own first.
        risk_free: the rate per period, as a number or a series. Rules see returns in excess of it.
        delisting_return: what a held asset earns in the period after its last return.
        periods_per_year: for annualising; by default inferred from the dates.
        min_history: periods before the first decision, if more than the window. An expanding window starts there.
        universe: a dates × assets frame, true where an asset may be held. It takes no history from estimation.
        benchmark: a Series of returns, weights by asset (fixed or dated), or one of the strategies' names.
            The summary gains `tracking_error` and `information_ratio`.
        lag: periods from a decision to its trade.
        seed: with the date, it gives each decision its key.

    Example:
        `backtest(returns, Strategy(MinVariance(), LedoitWolf()), [60, 120], cost_bps=10).summary()`
    """
    panel = Panel.of(
        returns,
        risk_free=risk_free,
        universe=universe,
        seed=seed,
        periods_per_year=periods_per_year,
        lag=lag,
        drift=drift,
        delisting_return=delisting_return,
        cost_bps=cost_bps,
    )
    named = bound_strategies(strategies, panel.table.names)
    times = timetables(panel.table.dates, windows, rebalance, align, min_history, panel.lag)
    n_assets = len(panel.table.assets)
    n_weights = len(named) * n_assets * sum(len(timetable.stops) for timetable in times.values())
    workspace = 20 * n_assets**2 * engine.current_settings().n_threads
    engine.require_memory(3 * n_weights + workspace, "this backtest", "rebalance less often, or test fewer cells")

    judged = {window: panel.schedule(timetable) for window, timetable in times.items()}
    schedules = {window: schedule for window, (schedule, _) in judged.items()}
    earliest = min(schedules.values(), key=lambda schedule: schedule.stops[0])
    ledger = panel.ledger(earliest.stops[0] + panel.lag)
    is_named = isinstance(benchmark, Hashable) and benchmark in named
    against = None if benchmark is None or is_named else _benchmark_returns(benchmark, panel, ledger, earliest)

    cells = {(name, window): (strategy, schedules[window]) for name, strategy in named.items() for window in schedules}
    no_orders = panel.orders(np.zeros(0, int), np.zeros((0, 0)), 0)
    decided = decide(
        list(cells.values()), panel, ledger, meanwhile=engine.compiling(Ledger.accounts, ledger, *no_orders)
    )
    settling = [
        functools.partial(_settle, panel, ledger, schedule, each)
        for (_, schedule), each in zip(cells.values(), decided, strict=True)
    ]
    paths = dict(zip(cells, list(engine.in_order(settling)) if settling[1:] else [settling[0]()], strict=True))
    benchmarks: Mapping[WindowName, Any] = {
        window: _by_period(paths[benchmark, window]) if is_named else against for window in schedules
    }
    barred = {window: reasons for window, (_, reasons) in judged.items()}
    return Backtest(panel, ledger, named, times, schedules, barred, benchmarks, paths)


def _settle(panel: Panel, ledger: Ledger, schedule: Schedule, decided: Decided) -> Path:
    return Path.settled(panel, ledger, schedule.stops + panel.lag, decided.decisions, decided.detail)


def _by_period(path: Path) -> np.ndarray:
    return np.pad(path.net, (path.first, 0), constant_values=np.nan)


def _benchmark_returns(benchmark: Any, panel: Panel, ledger: Ledger, schedule: Schedule) -> np.ndarray:
    """By period. Weights are traded to on the strategies' dates, for nothing."""
    table, first = panel.table, schedule.stops[0] + panel.lag
    if isinstance(benchmark, pd.DataFrame) and benchmark.shape[1] == 1 and benchmark.columns[0] not in table.assets:
        benchmark = benchmark.iloc[:, 0]
    if isinstance(benchmark, str):
        raise InputError(f"benchmark {benchmark!r} is not one of the strategies' names", option="benchmark")
    if isinstance(benchmark, np.ndarray) and benchmark.shape == table.dates.shape != table.assets.shape:
        benchmark = pd.Series(benchmark, table.dates)
    if isinstance(benchmark, pd.Series) and benchmark.index.isin(table.assets).mean() < 0.5:
        values = complete_on_periods(benchmark, table, "benchmark", slice(first, None))
        if values[first:].min() < -1 or np.median(np.abs(values[first:])) > 0.3:
            raise InputError("benchmark must be simple returns as fractions, not prices or percent", option="benchmark")
        return values
    targets = Targets.of(benchmark, "benchmark", table.names, rescaled=True)
    path = _settle(panel, ledger, schedule, targets.decide(panel, schedule))
    if path.decisions.status[0]:
        raise InputError("benchmark has no positive weight on an asset with a price at the first decision")
    return np.pad(path.accounts.gross, (first, 0), constant_values=np.nan)
