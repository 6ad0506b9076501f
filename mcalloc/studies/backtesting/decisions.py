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
import pandas as pd

from mcalloc import engine
from mcalloc.core.arrays import SMALL
from mcalloc.core.component import is_built_in
from mcalloc.core.requirements import Requirements, methods_in, requirements_of
from mcalloc.core.status import Status
from mcalloc.errors import InputError
from mcalloc.sample import rows_per_chunk
from mcalloc.sample.plan import Form, SamplePlan, plan_sample
from mcalloc.strategy import Strategy
from mcalloc.studies.backtesting.dated import for_decisions
from mcalloc.studies.backtesting.panel import Panel, as_slice
from mcalloc.studies.promises import check_masks
from mcalloc.trading.ledger import Ledger
from mcalloc.trading.schedule import ByDecision, Schedule
from mcalloc.trading.walk import Book, Decisions, Walk, weights_its_sums

MAX_COMPILATIONS = 200
_JOBS_AT_ONCE, _FLOATS_AT_ONCE = 32, 2**22
_SHORT_RUN, _LONG_RUN, _GRAM_RUN, _MOST_RUNS = 32, 96, 128, 16
_LEAST_RUN, _RUNS_IN_LANES = 8, 40
# The most floats of covariances that a run may pass from its estimator's kernel to its rule's.
_MOST_STAGED = 2**19


class Decided(NamedTuple):
    decisions: Decisions
    marginal_risk: np.ndarray  # in proportion to Σw, at the last decision
    detail: str = ""  # about a failure, where its status cannot say it all


class Layout(NamedTuple):
    """What a job's kernels depend on, beside the structure of its strategies."""

    plan: SamplePlan
    width: int  # assets, with any padding
    capacity: int  # decisions in a run
    lanes: int  # runs side by side
    holdings: bool
    sums_apart: bool  # whether the sums have a kernel of their own, which strategies share
    rule_apart: bool


class _Prepared(NamedTuple):
    strategy: Strategy  # as it is compiled
    required: Requirements
    width: int  # assets, with any padding
    is_dated: bool
    separable: bool


@dataclasses.dataclass
class _Stretch:
    """Some decisions of one cell, which share a layout."""

    strategy: Strategy
    schedule: Schedule
    chosen: np.ndarray
    layout: Layout
    result: Decided
    book: list[Book]  # the cell's, as its stretches so far have left it
    cell: tuple[int, int]  # tells its strategy and its schedule from others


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
    prepared: dict[int, _Prepared] = {}
    for strategy, schedule in cells:
        if id(strategy) not in prepared:
            prepared[id(strategy)] = _prepared(strategy, panel, schedule)
        count, n_assets = schedule.listed.shape
        blank = np.full((count, n_assets), np.nan), np.full(count, np.nan), np.full(count, Status.NO_ASSETS, np.int32)
        results.append(Decided(Decisions(*blank), np.full(n_assets, np.nan)))
        for turn, stretch in enumerate(_stretches(prepared[id(strategy)], schedule, panel, results[-1], holdings)):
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
            windows = tuple((each.cell[1], each.chosen[0]) for each in stretches)
            sharing[(key.layout[:-1], key.n_steps, windows) if key.layout.sums_apart else key].append(key)
        jobs = [_job([wave[key] for key in keys], keys[0].n_steps, panel, ledger) for keys in sharing.values()]
        found = engine.collect(jobs, "backtesting", meanwhile)
        for key, each in zip(itertools.chain(*sharing.values()), found, strict=True):
            _store(wave[key], key.n_steps, *each)
    return results


def _prepared(strategy: Strategy, panel: Panel, schedule: Schedule) -> _Prepared:
    n_assets, width = len(panel.table.assets), panel.shape[1]
    required = requirements_of(strategy, n_assets=n_assets)
    methods, is_dated = methods_in(strategy), bool(strategy.dated_settings())
    built_in = all(is_built_in(type(method)) for method in methods)
    if required.masks and not (built_in or is_dated):
        start, stop, listed = (field[np.argmin(schedule.listed.sum(axis=1))] for field in schedule)
        check_masks(strategy, panel.excess[start:stop, :n_assets], listed)
    strategy = strategy.canonical(n_assets)
    # A prior's degrees of freedom and a random block's draws depend on the number of assets.
    pads = built_in and required.masks and not any(method.draws for method in methods)
    if width > n_assets and pads and all(np.ndim(leaf) < 2 for leaf in jax.tree.leaves(strategy)):
        strategy = strategy.with_assets(n_assets, lambda values: np.pad(values, (0, width - n_assets)))
    else:
        width = n_assets
    return _Prepared(strategy, required, width, is_dated, strategy.separable)


def _stretches(
    prepared: _Prepared,
    schedule: Schedule,
    panel: Panel,
    result: Decided,
    holdings: np.ndarray | None,
) -> Iterator[_Stretch]:
    """Usually one. Exact rows and hidden assets make a shape of the window's length and the universe's size."""
    strategy, required, width, is_dated, _ = prepared
    lengths, n_assets = schedule.stops - schedule.starts, schedule.listed.shape[1]
    n_listed = np.full(len(lengths), width) if required.masks else schedule.listed.sum(axis=1)
    growing = bool(np.ptp(lengths))

    def plan(k: int) -> SamplePlan:
        return plan_sample(required, "rows", int(lengths[k]), width, n_listed=int(n_listed[k]), growing=growing)

    shapes = n_listed + (width + 1) * lengths * (plan(0).n_rows is not None)
    labels = np.cumsum(np.diff(shapes, prepend=-1) != 0) if required.holdings else shapes
    spare = (0, width - n_assets)
    cut = for_decisions(strategy, panel.table, schedule.stops, panel.shape[0], width) if is_dated else strategy
    padded = schedule._replace(listed=np.hstack([schedule.listed, np.zeros((len(lengths), spare[1]), bool)]))
    held = np.zeros(width) if holdings is None else np.pad(holdings, spare)
    book = [Book.of(held, schedule.stops[0], tracked=required.holdings)]
    for label in np.sort(pd.unique(labels[n_listed > 0])):
        chosen = np.flatnonzero(labels == label)
        layout = _layout(prepared, plan(chosen[0]), panel.shape[0], growing)
        yield _Stretch(cut, padded, chosen, layout, result, book, (id(strategy), id(schedule)))


def _layout(prepared: _Prepared, plan: SamplePlan, n_rows: int, growing: bool) -> Layout:
    _, required, width, *_ = prepared
    settings = engine.current_settings()
    if required.holdings:
        capacity, lanes = n_rows, 1
    elif settings.gpu_layout:
        capacity, lanes = 1, n_rows
    elif width <= SMALL:
        capacity, lanes = _SHORT_RUN, _RUNS_IN_LANES
    elif plan.slots:
        capacity, lanes = _GRAM_RUN, 1
    else:
        capacity, lanes = _LONG_RUN if _LONG_RUN * width**2 <= _MOST_STAGED else _SHORT_RUN, 1
    if capacity < n_rows and not settings.gpu_layout:
        # Each run sums its first window afresh, so an expanding window gets few runs, however long it is.
        capacity = max(settings.block_size or capacity, n_rows // max(_MOST_RUNS, 2 * lanes) * growing)
    fits = capacity * width**2 <= _MOST_STAGED and not (plan.slots or plan.n_listed or settings.gpu_layout)
    # In lanes, moving matrices between kernels would cost more than summing again.
    sums_apart = fits and width > SMALL and plan.form == Form.SUMS and not weights_its_sums(prepared.strategy.estimator)
    return Layout(plan, width, capacity, lanes, required.holdings, sums_apart, fits and prepared.separable)


def _batches(stretches: list[_Stretch]) -> dict[_Batch, list[_Stretch]]:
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


def _waves(batches: dict[_Batch, list[_Stretch]]) -> Iterator[dict[_Batch, list[_Stretch]]]:
    """A few batches, or part of one, at a time, so that old kernels and padded results can be let go."""
    wave: dict[_Batch, list[_Stretch]] = collections.defaultdict(list)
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


def _runs(stretch: _Stretch, n_steps: int) -> np.ndarray:
    """(runs, capacity) numbers of decisions. Spare places repeat the last."""
    count = len(stretch.chosen)
    places = np.arange(0, count, n_steps)[:, None] + np.arange(stretch.layout.capacity)
    return stretch.chosen[np.minimum(places, count - 1)]


def _by_run(stretches: list[_Stretch], n_steps: int, part: Callable[[_Stretch], Any]) -> Any:
    """A part of each stretch, as arrays with a row for each run."""

    def rows(stretch: _Stretch) -> Any:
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


def _job(batches: list[list[_Stretch]], n_steps: int, panel: Panel, ledger: Ledger) -> engine.Job:
    """One batch, or several that share their sums."""
    plan, width, capacity, lanes, holdings, sums_apart, rule_apart = batches[0][0].layout
    schedule = _by_run(batches[0], n_steps, lambda stretch: stretch.schedule)
    walk = trading = Walk(panel.excess[:, :width], panel.rng, np.int32(n_steps), plan)
    if holdings:
        # A decision reads no costs and no hindsight.
        own = Ledger(ledger.returns[:, :width], ledger.risk_free, None, None, None, ledger.drift)
        trading = dataclasses.replace(walk, ledger=own, lag=np.int32(panel.lag))

    def deciding(stretches: list[_Stretch]) -> engine.Stage:
        arrays, book = _by_run(stretches, n_steps, lambda stretch: (stretch.strategy, stretch.book[0]))
        block = jax.tree.map(lambda leaf: None if _is_data(leaf) else leaf, stretches[0].strategy)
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


def _store(stretches: list[_Stretch], n_steps: int, decisions: Decisions, books: Book) -> None:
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
