"""The `simulate_backtest` function."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.component import is_built_in
from mcalloc.core.labels import Dated
from mcalloc.core.requirements import Needs, requirements_of
from mcalloc.core.settings import scalar_setting, whole_number
from mcalloc.engine.groups import batches, structure_of
from mcalloc.errors import InputError, option
from mcalloc.io.frames import MAX_PERIODS
from mcalloc.markets.base import AbstractMarket
from mcalloc.markets.built_in import AbstractBuiltInMarket
from mcalloc.sample.plan import SLOT_STEP, plan_sample
from mcalloc.strategy import Strategy
from mcalloc.studies.arguments import MAX_REPETITIONS, key_of, named_strategies, rng_from
from mcalloc.studies.backtesting.outside import Targets
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.timetable import Timetable, timetables
from mcalloc.studies.histories.result import SimulatedBacktest, measure_names
from mcalloc.studies.histories.trial import Cell, Histories, HistoryTrial, Index, Terms
from mcalloc.studies.simulation.experiment import assets_of
from mcalloc.trading.ledger import Ledger
from mcalloc.trading.schedule import Schedule

_CHECKPOINTS = 24
_FREQUENCIES = {365: "D", 252: "B", 52: "W-FRI", 12: "ME", 4: "QE", 1: "YE"}
_MOST_DATED_YEARS = 5_000
# Draws kept: 256 MB over all columns, but enough in each for its quantiles.
_MOST_DRAWS, _LEAST_PATHS_KEPT, _MOST_PATHS_KEPT = 2**25, 1_000, 100_000
# Returns that a CPU thread holds at once, over all its lanes.
_RETURNS_IN_A_BLOCK = 2**21
# A Gaussian with this volatility falls below −100% in one period out of a hundred.
_MOST_VOLATILITY, _MOST_WIPED_OUT = 0.43, 0.01
_NOT_FRACTIONS = (
    "this market often gives returns below −100%, so they are not simple returns as fractions, "
    "which a backtest compounds: if it is in percent, divide its returns by 100"
)


def simulate_backtest(
    market: AbstractMarket,
    strategies: Any,
    windows: Any,
    n_periods: int,
    n_paths: int = 1000,
    periods_per_year: float | None = None,
    seed: int = 0,
    *,
    rebalance: int | str = 1,
    cost_bps: Any = 0,
    drift: bool = True,
    align: bool = True,
    risk_free: Any = 0,
    min_history: int | None = None,
    benchmark: Any = None,
    lag: int = 0,
    risk_aversion: float = 1.0,
) -> SimulatedBacktest:
    """Run `backtest` on many simulated histories. Every strategy and window sees the same ones.

    Args:
        market: where the histories come from, in simple returns as fractions.
        strategies: a `Strategy`, a dict of them by name, or a `grid`.
        windows: numbers of periods to estimate from, or "expanding".
        n_periods: the rows of each history, including those of the first window.
        n_paths: how many histories.
        periods_per_year: for annualising, and for dating the histories. Without it, figures are per period.
        seed: fixes the histories, and is each backtest's own `seed`.
        rebalance, cost_bps, drift, align, risk_free, min_history, lag: as for `backtest`, with nothing dated.
        benchmark: a strategy's name, or weights by asset. It adds `tracking_error` and `information_ratio`.
        risk_aversion: for the certainty equivalent.

    Example:
        `simulate_backtest(GarchMarket.fit(daily), strategies, 252, 1260, periods_per_year=252, rebalance=21)`
    """
    assets = assets_of(market)
    n_assets, named = len(assets), named_strategies(strategies, assets)
    n_periods = whole_number(n_periods, "n_periods", least=3, most=MAX_PERIODS)
    n_paths = whole_number(n_paths, "n_paths", most=MAX_REPETITIONS)
    if periods_per_year is not None:
        periods_per_year = float(scalar_setting(periods_per_year, "periods_per_year", above=0))
    histories = Histories(market.bind(assets).canonical(n_assets), rng_from(seed, stream=1), n_periods)
    if isinstance(market, AbstractBuiltInMarket) and np.diag(market.cov).max() > _MOST_VOLATILITY**2:
        raise InputError(_NOT_FRACTIONS)
    for name, value in {"cost_bps": cost_bps, "benchmark": benchmark}.items():
        if isinstance(value, Dated | pd.DataFrame):
            raise InputError(f"simulated histories have no real dates, so {name} must not be dated", option=name)
    n_threads = engine.current_settings().n_threads
    engine.require_memory(8 * n_threads * n_periods * n_assets, "one history", "use fewer periods")

    # Options are checked, and timetables made, on a stand-in with the same dates and assets as every history.
    dates = _dates(n_periods, periods_per_year)
    if isinstance(rebalance, str) and not isinstance(dates, pd.DatetimeIndex):
        needed = f"{option('periods_per_year')} as one of {list(_FREQUENCIES)}"
        raise InputError(f"{option('rebalance', rebalance)} needs a calendar: give {needed}", option="rebalance")
    panel = Panel.of(
        pd.DataFrame(1e-3, dates, assets),
        risk_free=risk_free.to_numpy() if isinstance(risk_free, pd.Series) else risk_free,
        seed=seed,
        periods_per_year=periods_per_year,
        lag=lag,
        drift=drift,
        cost_bps=cost_bps,
    )
    times = timetables(dates, windows, rebalance, align, min_history, panel.lag)
    for timetable in times.values():
        market.require_size(timetable.length)
        if timetable.expanding and timetable.length < n_assets + 4 <= timetable.stops[-1]:
            market.require_size(n_assets + 4)  # it grows through the size at which a bootstrap is worst
    is_named = isinstance(benchmark, Hashable) and benchmark in named
    capacity = max(len(timetable.stops) for timetable in times.values())
    cells = {
        (name, window): _cell(name, canonical, panel, timetable, capacity, number if is_named else 0)
        for name, canonical in ((name, strategy.canonical(n_assets)) for name, strategy in named.items())
        for number, (window, timetable) in enumerate(times.items())
    }
    earliest = min(times.values(), key=lambda timetable: timetable.stops[0])
    if isinstance(benchmark, str):
        key_of(benchmark, named, "benchmark")
    benchmarks = tuple(cells[benchmark, window] for window in times) if is_named else _index(benchmark, panel, earliest)

    first = int(earliest.stops[0]) + panel.lag
    checkpoints = np.linspace(first - 1, n_periods - 1, _CHECKPOINTS + 1).round().astype(np.int32)
    spare = SLOT_STEP * any(cell.plan.slots is not None for cell in cells.values())
    terms = _terms(panel, spare, scalar_setting(risk_aversion, "risk_aversion"), checkpoints)
    measures = measure_names(benchmarked=bool(benchmarks))
    width = len(measures) + len(checkpoints) + 1
    tally = _run(histories, terms, list(cells.values()), benchmarks, n_paths, width)
    if tally.mean[-1] > _MOST_WIPED_OUT:
        raise InputError(_NOT_FRACTIONS)
    tested = {window: n_periods - int(timetable.stops[0]) - panel.lag for window, timetable in times.items()}
    elapsed = checkpoints - (first - 1)
    path = None if is_built_in(type(market)) else engine.call(Histories.path, histories, np.int64(0))
    truth, names = market.description, list(named)
    return SimulatedBacktest(
        truth, periods_per_year, histories, dates, assets, names, tested, measures, elapsed, tally, path
    )


def _dates(n_periods: int, per_year: float | None) -> pd.Index:
    if per_year not in _FREQUENCIES or n_periods > per_year * _MOST_DATED_YEARS:
        return pd.RangeIndex(n_periods)
    return pd.date_range("2001-01-01", periods=n_periods, freq=_FREQUENCIES[int(per_year)], unit="s")


def _cell(name: Hashable, strategy: Strategy, panel: Panel, timetable: Timetable, capacity: int, row: int) -> Cell:
    (n_periods, n_assets), (schedule, _) = panel.table.values.shape, panel.schedule(timetable)
    required, lengths = requirements_of(strategy, n_assets=n_assets), schedule.stops - schedule.starts
    if required.needs == Needs.ROWS and np.ptp(lengths):
        raise InputError(
            f"strategy {name!r} reads exact rows, so an expanding window would compile once for each rebalance: "
            "use a rolling window"
        )
    plan = plan_sample(required, "rows", int(lengths.max()), n_assets, growing=timetable.expanding)
    places = np.minimum(np.arange(capacity), len(lengths) - 1)
    spells = np.searchsorted(schedule.stops + panel.lag, np.arange(n_periods), side="right").astype(np.int32) - 1
    padded = Schedule(*(field[places] for field in schedule))
    return Cell(strategy, padded, np.int32(len(lengths)), spells, np.int32(row), plan, required.holdings)


def _index(weights: Any, panel: Panel, timetable: Timetable) -> tuple[Index, ...]:
    if weights is None:
        return ()
    targets = Targets.of(weights, "benchmark", panel.table.names, rescaled=True)
    decisions = targets.decide(panel, panel.schedule(timetable)[0]).decisions
    if decisions.status[0]:
        raise InputError("the benchmark's weights must have a positive sum", option="benchmark")
    return (Index(decisions.weights[0], np.isin(np.arange(len(panel.table.dates)), timetable.stops + panel.lag)),)


def _terms(panel: Panel, spare: int, risk_aversion: Any, checkpoints: np.ndarray) -> Terms:
    n_assets, whole = len(panel.table.assets), panel.ledger(0)
    earned, known = (np.pad(rates, (0, spare)) for rates in panel.rates)
    costs, last_priced = whole.cost_rates[:, :n_assets], whole.last_priced[:n_assets]
    ledger = Ledger(None, earned, costs, last_priced, whole.delisting_return, whole.drift)
    return Terms(
        ledger, known, panel.rng, np.int32(panel.lag), panel.periods_per_year or 1.0, risk_aversion, checkpoints
    )


def _run(
    histories: Histories, terms: Terms, cells: list[Cell], benchmarks: tuple[Any, ...], n_paths: int, width: int
) -> engine.Tally:
    """A tally with `width` columns for each cell."""
    n_assets, settings = len(terms.ledger.last_priced), engine.current_settings()
    n_returns = histories.n_periods * n_assets
    kept = int(np.clip(_MOST_DRAWS // (width * len(cells)), _LEAST_PATHS_KEPT, _MOST_PATHS_KEPT))
    engine.require_memory(2 * min(kept, n_paths) * width * len(cells), "the draws", "use fewer strategies or windows")
    context = structure_of((histories, terms, benchmarks)), settings
    jobs, columns, places = [], [], []
    for groups, slots in batches(dict(enumerate(cells)), list(map(structure_of, cells)), context, reuse=True):
        n_decisions = sum(int(cells[number].n_steps) for number in slots)
        job = engine.Job(
            HistoryTrial(histories, terms, groups, benchmarks),
            n_paths,
            n_assets,
            work=(n_assets + 10) ** 2 * (histories.n_periods * (1 + len(slots)) + n_decisions * n_assets),
            item_size=2 * width * sum(group.capacity for group in groups),
            most_lanes=2**30 if settings.gpu_layout else max(_RETURNS_IN_A_BLOCK // n_returns // 8 * 8, 1),
            scratch=6 * n_returns,
        )
        jobs.append(job)
        columns.append(np.add.outer(width * np.array([*slots.values()]), range(width)).ravel())
        places.append(np.add.outer(width * np.array([*slots]), range(width)).ravel())
    return engine.Tally.side_by_side(engine.tally(jobs, "backtesting", columns=columns, keep_draws=kept), places)
