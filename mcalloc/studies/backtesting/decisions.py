"""Running compiled strategies along their schedules, on every core.

Consecutive decisions form a *run*, which slides one set of sums along and starts each optimiser from
the last answer. Runs are independent unless the rule reads its holdings, and are the items of a job.
"""

import collections
import dataclasses
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from mcalloc import engine
from mcalloc.core.status import Status
from mcalloc.errors import InputError
from mcalloc.sample import rows_per_chunk
from mcalloc.strategy import Strategy
from mcalloc.studies.backtesting.panel import Panel, as_slice
from mcalloc.studies.backtesting.stretches import Decided, Layout, Prepared, Stretch, prepare, stretches_of
from mcalloc.trading.ledger import Ledger
from mcalloc.trading.schedule import ByDecision, Schedule
from mcalloc.trading.walk import Book, Decisions, Walk

MAX_COMPILATIONS = 200
_JOBS_AT_ONCE, _FLOATS_AT_ONCE = 32, 2**22
_LEAST_RUN = 8


class _Batch(NamedTuple):
    """What stretches share if their runs are items of the same kernel calls."""

    layout: Layout
    structure: Hashable
    n_steps: int  # decisions in a run
    strategy: int | None  # set where the strategies take turns on shared sums


class _Step(engine.Task):
    step: Callable[..., Any] = eqx.field(static=True)
    walk: Walk
    block: Any  # without its arrays, which come with each item

    def start(self) -> Any:
        return lambda _, item: self.step(self.walk, eqx.combine(item[0], self.block), *item[1:])


def decide_all(
    cells: Sequence[tuple[Strategy, Schedule]],
    panel: Panel,
    ledger: Ledger,
    holdings: np.ndarray | None = None,
    meanwhile: Sequence[Callable[[], Any]] = (),
) -> list[Decided]:
    """The decisions of each bound strategy on its schedule. `meanwhile` is done while they compile."""
    results, rounds = [], collections.defaultdict(list)
    prepared: dict[int, Prepared] = {}
    for strategy, schedule in cells:
        if id(strategy) not in prepared:
            prepared[id(strategy)] = prepare(strategy, panel, schedule)
        count, n_assets = schedule.listed.shape
        blank = np.full((count, n_assets), np.nan), np.full(count, np.nan), np.full(count, Status.NO_ASSETS, np.int32)
        results.append(Decided(Decisions(*blank), np.full(n_assets, np.nan)))
        for turn, stretch in enumerate(stretches_of(prepared[id(strategy)], schedule, panel, results[-1], holdings)):
            rounds[turn * stretch.layout.holdings].append(stretch)

    batches = [_batches(rounds[turn]) for turn in sorted(rounds)]
    if (n_kernels := len({(key.layout, key.structure) for batch in batches for key in batch})) > MAX_COMPILATIONS:
        raise InputError(
            f"this backtest would compile {n_kernels:,} times, and the limit is {MAX_COMPILATIONS}. A block that reads "
            "exact rows compiles for each length of window, and one without masks = True for each size of universe: "
            "use a rolling window, rebalance less often, or declare needs and masks"
        )
    for wave in itertools.chain.from_iterable(map(_waves, batches)):
        sharing = collections.defaultdict(list)
        for key, stretches in wave.items():
            windows = tuple((each.cell[1], each.chosen.tobytes()) for each in stretches)
            sharing[(key.layout[:-1], key.n_steps, windows) if key.layout.sums_apart else key].append(key)
        jobs = [_job([wave[key] for key in keys], keys[0].n_steps, panel, ledger) for keys in sharing.values()]
        found = engine.collect(jobs, "backtesting", meanwhile)
        for key, each in zip(itertools.chain(*sharing.values()), found, strict=True):
            _store(wave[key], key.n_steps, *each)
    return results


def _batches(stretches: list[Stretch]) -> dict[_Batch, list[Stretch]]:
    batches, n_threads = collections.defaultdict(list), engine.current_settings().n_threads
    for stretch in stretches:
        leaves, structure = jax.tree.flatten(stretch.strategy, is_leaf=_is_by_decision)
        kinds = tuple(map(_kind, leaves))
        layout, count = stretch.layout, len(stretch.chosen)
        # Runs come in whole blocks of lanes, and if they are long enough, in a like number for each thread.
        shared = not layout.holdings and count >= _LEAST_RUN * layout.lanes * n_threads
        unit = layout.lanes * (n_threads if shared else 1)
        n_runs = -(-count // (layout.capacity * unit)) * unit
        strategy = stretch.cell[0] if layout.sums_apart else None
        batches[_Batch(layout, (structure, kinds), -(-count // n_runs), strategy)].append(stretch)
    return batches


def _waves(batches: dict[_Batch, list[Stretch]]) -> Iterator[dict[_Batch, list[Stretch]]]:
    """A few batches, or part of one, at a time, so that old kernels and padded results can be let go."""
    wave: dict[_Batch, list[Stretch]] = collections.defaultdict(list)
    floats = 0
    for key, stretches in batches.items():
        for stretch in stretches:
            if floats > _FLOATS_AT_ONCE or (len(wave) == _JOBS_AT_ONCE and key not in wave):
                yield wave
                wave, floats = collections.defaultdict(list), 0
            wave[key].append(stretch)
            floats += -(-len(stretch.chosen) // key.n_steps) * stretch.layout.capacity * stretch.layout.width
    yield wave


def _is_by_decision(value: Any) -> bool:
    return type(value) is ByDecision


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | jax.Array | float)


def _kind(leaf: Any) -> Any:
    if _is_by_decision(leaf):
        return ByDecision
    return (np.shape(leaf), np.result_type(leaf)) if _is_data(leaf) else (type(leaf), leaf)


def _runs(stretch: Stretch, n_steps: int) -> np.ndarray:
    """(runs, capacity) numbers of decisions. Spare places repeat the last."""
    count = len(stretch.chosen)
    places = np.arange(0, count, n_steps)[:, None] + np.arange(stretch.layout.capacity)
    return stretch.chosen[np.minimum(places, count - 1)]


def _by_run(stretches: list[Stretch], n_steps: int, part: Callable[[Stretch], Any]) -> Any:
    """A part of each stretch, as arrays with a row for each run."""

    def rows(stretch: Stretch) -> Any:
        runs = _runs(stretch, n_steps)

        def for_each_run(leaf: Any) -> Any:
            if _is_by_decision(leaf):
                return ByDecision(leaf.values[runs])
            if isinstance(leaf, Schedule):
                return Schedule(*(field.take(runs, axis=0) for field in leaf))
            return np.asarray(leaf)[None].repeat(len(runs), axis=0) if _is_data(leaf) else None

        return jax.tree.map(for_each_run, part(stretch), is_leaf=lambda x: type(x) in (ByDecision, Schedule))

    items = list(map(rows, stretches))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *items) if items[1:] else items[0]


def _job(batches: list[list[Stretch]], n_steps: int, panel: Panel, ledger: Ledger) -> engine.Job:
    """One batch, or several that share their sums."""
    plan, width, capacity, lanes, holdings, sums_apart, rule_apart = batches[0][0].layout
    schedule = _by_run(batches[0], n_steps, lambda stretch: stretch.schedule)
    walk = trading = Walk(panel.excess[:, :width], panel.rng, np.int32(n_steps), plan)
    if holdings:
        # A decision reads no costs and no hindsight.
        own = Ledger(ledger.returns[:, :width], ledger.risk_free, None, None, None, ledger.drift)
        trading = dataclasses.replace(walk, ledger=own, lag=np.int32(panel.lag))

    def deciding(stretches: list[Stretch]) -> engine.Stage:
        arrays, book = _by_run(stretches, n_steps, lambda stretch: (stretch.strategy, stretch.book[0]))
        block = eqx.filter(stretches[0].strategy, _is_data, inverse=True)
        if not stretches[0].layout.rule_apart:
            return engine.Stage(_Step(Walk.decisions, trading, block), (arrays, schedule, book))
        rule = engine.Stage(_Step(Walk.allocations, trading, block.rule), (arrays.rule, schedule, book))
        return engine.Stage(_Step(Walk.estimates, walk, block.estimator), (arrays.estimator, schedule), [rule])

    stages = list(map(deciding, batches))
    first = engine.Stage(_Step(Walk.summaries, walk, None), (None, schedule), stages) if sums_apart else stages[0]
    return engine.Job(
        first.task,
        len(schedule.stops),
        width,
        work=len(batches) * n_steps * (plan.slots or width + 10) ** 3,
        item_size=capacity * width * (2 * width if sums_apart or rule_apart else 4),
        inputs=first.inputs,
        most_lanes=lanes,
        scratch=(plan.slots or plan.n_rows or rows_per_chunk(width)) * width,
        then=first.then,
    )


def _store(stretches: list[Stretch], n_steps: int, decisions: Decisions, books: Book) -> None:
    ends = itertools.accumulate(-(-len(stretch.chosen) // n_steps) for stretch in stretches)
    for stretch, (start, end) in zip(stretches, itertools.pairwise([0, *ends]), strict=True):
        result, count = stretch.result, len(stretch.chosen)
        n_assets = len(result.marginal_risk)
        weights, variance, status = (x[start:end, :n_steps].reshape(-1, *x.shape[2:])[:count] for x in decisions)
        for whole, part in zip(result.decisions, (weights[:, :n_assets], variance, status), strict=True):
            whole[as_slice(stretch.chosen)] = part
        stretch.book[0] = jax.tree.map(operator.itemgetter(end - 1), books)
        if stretch.chosen[-1] == len(stretch.schedule.stops) - 1:
            result.marginal_risk[:] = stretch.book[0].marginal_risk[:n_assets]
