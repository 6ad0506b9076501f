"""A strategy's weights at each rebalance.

Consecutive rebalances form a *run*, which slides one set of sums along and starts each optimiser
from the last answer. Runs are independent, and so parallel, unless the rule reads its holdings.
Strategies on one window share a run, and so its sums.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from mcalloc import engine
from mcalloc.core.arrays import SMALL, Integer, Parameter, Vector, choose, entry, repeat, with_entry
from mcalloc.core.requirements import methods_in, requirements_of
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.moments import Position
from mcalloc.sample import Needs, Sample, Window, rows_per_chunk, sample_of
from mcalloc.strategy import Strategy
from mcalloc.studies.backtesting.ledger import Ledger
from mcalloc.studies.backtesting.schedule import Schedule
from mcalloc.studies.forms import dual_slots, summarised

_RUN_LENGTH = 32
# Sliding by a row costs about as much as summing this many afresh.
_SLIDE_COST = 6
# More strategies in one run would take long to compile, and would seldom recur in another call.
_MOST_TOGETHER = 4


class Decisions(NamedTuple):
    weights: Any  # NaN where the status is not OK
    variance: Any  # as the strategy predicts it
    status: Any


class Form(NamedTuple):
    """What must be known to compile. The window's length is not, unless a block sees exact rows."""

    n_rows: int | None
    n_listed: int | None
    slots: int | None


class Run(engine.Task):
    strategies: tuple[Strategy, ...]
    excess: Parameter  # zero where missing, which no listed asset's window includes
    form: Form = eqx.field(static=True)
    ledger: Ledger | None = None  # only for a rule that reads its holdings, which runs alone

    def start(self) -> Any:
        return lambda _, schedule: self.decide(schedule)[0]

    def decide(
        self, schedule: Schedule, holdings: Vector | None = None, held_from: Integer | int = 0
    ) -> tuple[list[Decisions], Any]:
        """Each strategy's decisions for a schedule padded with zeros, and the first one's last holdings."""
        blank = jnp.zeros_like(self.excess[0])

        def setting(k: Integer | int) -> tuple[Window, Vector]:
            ones = blank + 1 if schedule.listed is None else entry(schedule.listed, k).astype(blank.dtype)
            return Window(self.excess, entry(schedule.starts, k), entry(schedule.stops, k)), ones

        def step(k: Integer, carry: Any) -> Any:
            sums, positions, held_from, decisions = carry
            window, ones = setting(k)
            sums = self._moved(sums, *setting(jnp.maximum(k - 1, 0)), window, ones)
            if self.ledger is not None:
                positions = [p._replace(holdings=self._drifted(p.holdings, held_from, window.stop)) for p in positions]
            decided = self._decisions(sums, window, ones, positions)
            positions = [
                choose(new.status == 0, Position(new.weights, new.weights), old)
                for new, old in zip(decided, positions, strict=True)
            ]
            return sums, positions, window.stop, jax.tree.map(lambda a, b: with_entry(a, k, b), decisions, decided)

        length, n_strategies = len(schedule.stops), len(self.strategies)
        if length == 1 and self.ledger is None:
            only = self._decisions(self._summarised(*setting(0)), *setting(0), [None] * n_strategies)
            return jax.tree.map(lambda x: x[None], only), None
        empty = Decisions(
            jnp.zeros((length, len(blank)), blank.dtype),
            jnp.zeros(length, blank.dtype),
            jnp.zeros(length, jnp.int32),
        )
        sums = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._summarised, *setting(0)))
        position = Position(blank if holdings is None else holdings, blank * jnp.nan)
        state = sums, [position] * n_strategies, jnp.int32(held_from), [empty] * n_strategies
        _, positions, _, decisions = repeat(jnp.sum(schedule.stops > 0, dtype=jnp.int32), step, state)
        return decisions, positions[0].holdings

    def _summarised(self, window: Window, ones: Vector) -> Any:
        return None if self.form.n_rows else summarised(window, ones, self.form.slots)

    def _moved(self, sums: Any, before: Window, ones_before: Vector, window: Window, ones: Vector) -> Any:
        if sums is None:
            return None
        steps = window.stop - before.stop
        afresh = (steps == 0) | (steps * _SLIDE_COST > window.n_rows) | jnp.any(ones != ones_before)
        sums = sums.slid(window, jnp.where(afresh, 0, steps), window.start > before.start, ones)
        return lax.cond(afresh | sums.lost_precision(window), lambda: self._summarised(window, ones), lambda: sums)

    def _drifted(self, holdings: Vector, start: Integer, stop: Integer) -> Vector:
        ledger = self.ledger
        assert ledger is not None
        # No delisting return: whether an asset trades again is not known yet.
        return repeat(stop - start, lambda k, held: ledger.hold(held, start + k, 0.0)[0], holdings)

    def _decisions(self, sums: Any, window: Window, ones: Vector, positions: list[Any]) -> list[Decisions]:
        sample = sample_of(window.exact(self.form.n_rows), ones) if self.form.n_rows else sums.sample(window, ones)
        sample = dataclasses.replace(sample, n_listed=self.form.n_listed)
        return [_decision(*pair, sample) for pair in zip(self.strategies, positions, strict=True)]


def _decision(strategy: Strategy, position: Position | None, sample: Sample) -> Decisions:
    moments = strategy.estimator.checked_estimate(sample)
    weights, status = strategy.rule.checked_allocate(moments.at(position))
    status = first_failure(fail_if(sample.n_assets == 0, Status.NO_ASSETS), status)
    return Decisions(weights, jnp.where(moments.status == 0, moments.variance_of(weights), jnp.nan), status)


def decide_all(
    strategies: list[Strategy], schedules: list[Schedule], excess: np.ndarray, ledger: Ledger
) -> list[Decisions]:
    """The decisions of the first strategy on each schedule, then of the second, and so on."""
    n_assets = excess.shape[1]
    results, chains = [], []
    sharing = collections.defaultdict(list)
    for strategy, (number, schedule) in itertools.product(strategies, enumerate(schedules)):
        count = len(schedule.stops)
        result = Decisions(
            np.full((count, n_assets), np.nan),
            np.full(count, np.nan),
            np.full(count, Status.NO_ASSETS, np.int32),
        )
        results.append(result)
        stretches = list(_stretches(strategy, schedule, n_assets))
        if strategy.rule.reads_holdings:
            chains.append(_in_sequence(strategy, schedule, stretches, excess, ledger, result))
            continue
        for form, chosen in stretches:
            sharing[number, form, chosen].append((strategy, result))

    jobs, places = [], []
    for (number, form, chosen), cells in sharing.items():
        for first in range(0, len(cells), _MOST_TOGETHER):
            together, stores = zip(*cells[first : first + _MOST_TOGETHER], strict=True)
            jobs.append(_job(Run(together, excess, form), schedules[number].where(chosen)))
            places.append((stores, chosen))
    for (stores, chosen), decided in zip(places, engine.collect(jobs, "backtesting"), strict=True):
        for result, runs in zip(stores, decided, strict=True):
            _store(result, chosen, Decisions(*(x.reshape(-1, *x.shape[2:]) for x in runs)))
    n_chained = sum(strategy.rule.reads_holdings for strategy in strategies)
    _advance_together(chains, n_chained * sum(len(schedule.stops) for schedule in schedules))
    return results


def _job(task: Run, schedule: Schedule) -> engine.Job:
    settings, n_assets = engine.current_settings(), task.excess.shape[1]
    work = len(task.strategies) * (task.form.slots or n_assets + 10) ** 3
    if settings.gpu_layout or n_assets <= SMALL:
        # Many dates at once, each from its own rows, beat sliding where a batch runs in parallel.
        lanes = max(1 << (len(schedule.stops) - 1).bit_length(), 1024) if settings.gpu_layout else 64
        size = (task.form.slots or task.form.n_rows or rows_per_chunk(n_assets)) * n_assets
        return engine.Job(task, len(schedule.stops), n_assets, work, size, _in_runs(schedule, 1), most_lanes=lanes)
    length = settings.block_size or _RUN_LENGTH * (4 if task.form.slots else 1)
    runs = _in_runs(schedule, length)
    return engine.Job(task, len(runs.stops), n_assets, length * work, 4 * length * n_assets, runs, most_lanes=1)


def _stretches(strategy: Strategy, schedule: Schedule, n_assets: int) -> Iterator[tuple[Form, range]]:
    """Stretches of consecutive rebalances that can share a compilation. Usually there is one."""
    lengths = schedule.stops - schedule.starts
    compact = schedule.listed is not None and not all(method.masks for method in methods_in(strategy))
    exact = requirements_of(strategy, n_assets=n_assets).needs == Needs.ROWS or (
        compact and not all(m.masks for m in methods_in(strategy.estimator))
    )
    slots = dual_slots(strategy, int(lengths[0]), n_assets) if lengths[0] == lengths[-1] else None
    if not exact and not compact:
        yield Form(None, None, slots), range(len(lengths))
        return
    n_listed = 0 * lengths if schedule.listed is None else schedule.listed.sum(axis=1)
    shapes = np.stack([lengths * exact, n_listed * compact], axis=1)
    for start, stop in itertools.pairwise([0, *1 + np.flatnonzero(np.diff(shapes, axis=0).any(axis=1)), len(lengths)]):
        n_rows, n_kept = shapes[start].tolist()
        if n_kept or not compact:
            yield Form(n_rows or None, n_kept or None, slots), range(start, stop)


def _in_runs(schedule: Schedule, length: int) -> Schedule:
    def folded(field: np.ndarray) -> np.ndarray:
        padding = np.zeros((-len(field) % length, *field.shape[1:]), field.dtype)
        return np.concatenate([field, padding]).reshape(-1, length, *field.shape[1:])

    return jax.tree.map(folded, schedule)


def _store(result: Decisions, chosen: range, decided: Decisions) -> None:
    for whole, part in zip(result, decided, strict=True):
        whole[chosen.start : chosen.stop] = part[: len(chosen)]


def _in_sequence(
    strategy: Strategy,
    schedule: Schedule,
    stretches: list[tuple[Form, range]],
    excess: np.ndarray,
    ledger: Ledger,
    result: Decisions,
) -> Iterator[int]:
    """Do one run at each step, carrying the holdings on, and yield its length."""
    holdings: Array | np.ndarray = np.zeros(excess.shape[1])
    held_from = schedule.stops[0]
    for form, stretch in stretches:
        task = Run((strategy,), excess, form, ledger)
        for first in range(0, len(stretch), _RUN_LENGTH):
            chosen = stretch[first : first + _RUN_LENGTH]
            run = jax.tree.map(lambda x: x[0], _in_runs(schedule.where(chosen), _RUN_LENGTH))
            (decided,), holdings = engine.call(Run.decide, task, run, holdings, held_from)
            held_from = schedule.stops[chosen[-1]]
            _store(result, chosen, decided)
            yield len(chosen)


def _advance_together(chains: list[Iterator[int]], n_rebalances: int) -> None:
    with engine.Progress(n_rebalances, "backtesting") as progress:
        while chains:
            lengths = list(engine.in_order(functools.partial(next, chain, 0) for chain in chains))
            progress.advance(sum(lengths))
            chains = [chain for chain, length in zip(chains, lengths, strict=True) if length]
