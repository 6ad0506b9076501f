"""One repetition of any simulation: draw a world and a sample from it, decide, then measure."""

import collections
import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc import engine
from mcalloc.core.arrays import Integer, Matrix, Parameter, Vector, entry, map_first
from mcalloc.core.rng import Rng
from mcalloc.engine.groups import Group
from mcalloc.estimators.moments import Moments, PlainMoments
from mcalloc.markets.base import worlds_of
from mcalloc.metrics.base import AbstractMetric, Outcome
from mcalloc.sample import Sample, rows_per_chunk
from mcalloc.sample.plan import Form, SamplePlan
from mcalloc.strategy import Strategy


class Estimated(NamedTuple):
    estimates: PlainMoments  # with a row for each slot
    rng: Rng | None
    truth: tuple[Vector, Matrix] | None  # unless the market is fixed


class Estimates(engine.Task):
    """The first half of a trial at one sample size."""

    market: Any
    estimators: Group
    rng: Rng
    size: Parameter
    plan: SamplePlan = eqx.field(static=True)

    def start(self) -> Any:
        world_of = worlds_of(self.market, self.rng)

        def repetition(index: Integer, _: None) -> Estimated:
            rng = self.rng.fold(index)
            sample, truth = world_of(rng).samples(rng.fold(1), self.plan, self.size)(self.plan.n_rows or self.size)
            estimates = self.estimators.map(lambda estimator, _: PlainMoments.of(estimator.checked_estimate(sample)))
            return Estimated(estimates, sample.rng, None if self.market.fixed else (truth.mean, truth.cov))

        return repetition


class Trial(engine.Task):
    """Gives values and statuses, with a row for each sample size and a column for each slot and figure."""

    market: Any
    groups: tuple[Group, ...]
    metrics: tuple[AbstractMetric, ...]
    rng: Rng
    sizes: Parameter  # padded with zeros
    plan: SamplePlan | None = eqx.field(static=True)  # `None` if it is given its estimates

    def job(self, n_assets: int, n_reps: int, first: int, columns_in_use: int, *, rule_apart: bool) -> engine.Job:
        """With `rule_apart`, for one group and one size, its rule has a kernel that serves every estimator."""
        assert self.plan is not None
        settings, n_sizes = engine.current_settings(), int(np.count_nonzero(self.sizes))
        n_rows = 0 if self.plan.form == Form.WISHART else int(self.sizes.sum())
        n_columns = sum(group.capacity for group in self.groups) * sum(metric.size for metric in self.metrics)
        # Ctrl-C waits for a block of repetitions, and a block that is mostly spare is a waste, so long samples go
        # in small blocks. Each step here is another kernel.
        load = n_rows * n_assets * (10 if self.market.moving else 1)
        lanes = 2**30 if settings.gpu_layout or load <= (1e6 if n_reps > 64 else 1e5) else 8 if load <= 1e7 else 1
        if self.plan.n_rows:
            floats = settings.n_threads * 2 * min(lanes, 64) * n_rows * n_assets
            engine.require_memory(floats, "exact rows", "use fewer observations, or Needs.AVERAGES")
        work = (n_assets + 10) ** 2 * (n_rows + n_sizes * n_assets) * (1 + columns_in_use)
        scratch = n_assets * (self.plan.n_rows or (rows_per_chunk(n_assets) if n_rows else 0))
        item_size = 2 * len(self.sizes) * n_columns
        job = engine.Job(self, n_reps, n_assets, work, item_size, first=first, most_lanes=lanes, scratch=scratch)
        if not rule_apart:
            return job
        (group,) = self.groups
        estimators = dataclasses.replace(group, stack=group.stack.estimator)
        rules = dataclasses.replace(group, stack=Strategy(group.stack.rule))
        return dataclasses.replace(
            job,
            task=Estimates(self.market, estimators, self.rng, self.sizes[0], self.plan),
            item_size=item_size + (group.capacity + 1) * n_assets**2,
            then=[engine.Stage(dataclasses.replace(self, groups=(rules,), plan=None))],
        )

    def start(self) -> Any:
        world_of = worlds_of(self.market, self.rng)
        shared = self._references(world_of(self.rng).truth()) if self.market.fixed else None

        def given(_: Integer, inputs: tuple[Estimated]) -> tuple[Array, Array]:
            ((estimates, rng, own_truth),), (group,) = inputs, self.groups
            truth = world_of(self.rng).truth() if own_truth is None else Moments.of(*own_truth)
            common, (own,) = shared or self._references(truth)

            def measure(strategy: Strategy, row: Any) -> tuple[Array, Array]:
                outcome = Outcome(strategy, None, truth, row[0].moments(jnp.ones_like(truth.mean), None, rng))
                return self._figures(outcome, common, row[1])

            values, statuses = _joined([group.map(measure, (estimates, own))])
            return values[None], statuses[None]

        def drawn(index: Integer, _: None) -> tuple[Array, Array]:
            rng = self.rng.fold(index)
            world = world_of(rng)
            references = shared or (None if self.market.moving else self._references(world.truth()))
            draw = world.samples(rng.fold(1), self.plan, self.sizes.max())

            def at_size(row: Integer | int) -> tuple[Array, Array]:
                sample, truth = draw((self.plan and self.plan.n_rows) or entry(self.sizes, row))
                return self._measured(sample, truth, references or self._references(truth))

            if len(self.sizes) == 1:
                values, statuses = at_size(0)
                return values[None], statuses[None]
            values, statuses = map_first(jnp.sum(self.sizes > 0, dtype=jnp.int32), at_size, len(self.sizes))
            return values, jnp.where(self.sizes[:, None] > 0, statuses, engine.UNUSED)

        return given if self.plan is None else drawn

    def _references(self, truth: Moments) -> tuple[list[Any], list[Any]]:
        def own(strategy: Strategy, _: None) -> list[Any]:
            return [metric.own_reference(strategy, truth) for metric in self.metrics]

        return [metric.reference(truth) for metric in self.metrics], [group.map(own) for group in self.groups]

    def _measured(self, sample: Sample, truth: Moments, references: tuple[list[Any], list[Any]]) -> tuple[Array, Array]:
        common, own_by_group = references
        # An estimator with no settings gives one answer, however many rules it serves.
        slots = [group.stack.estimator for group in self.groups for _ in range(group.capacity)]
        plain = {jax.tree.structure(each): each for each in slots if not jax.tree.leaves(each)}
        uses = collections.Counter(map(jax.tree.structure, slots))
        estimates = {key: each.checked_estimate(sample) for key, each in plain.items() if uses[key] > 1}

        def measure(strategy: Strategy, own: list[Any]) -> tuple[Array, Array]:
            outcome = Outcome(strategy, sample, truth, estimates.get(jax.tree.structure(strategy.estimator)))
            return self._figures(outcome, common, own)

        return _joined([group.map(measure, own) for group, own in zip(self.groups, own_by_group, strict=True)])

    def _figures(self, outcome: Outcome, common: list[Any], own: list[Any]) -> tuple[Array, Array]:
        each = zip(self.metrics, common, own, strict=True)
        return _joined([metric.measure(outcome, shared if mine is None else mine) for metric, shared, mine in each])


def _joined(results: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    values, statuses = (jnp.concatenate([jnp.ravel(x) for x in each]) for each in zip(*results, strict=True))
    return values, statuses.astype(jnp.int32)
