"""One repetition of any simulation: draw a world and a sample from it, decide, then measure."""

import collections
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc import engine
from mcalloc.core.arrays import Integer, Parameter, entry, map_first
from mcalloc.core.rng import Rng
from mcalloc.engine.groups import Group
from mcalloc.estimators.moments import Moments
from mcalloc.metrics.base import AbstractMetric, Outcome
from mcalloc.sample import Sample, rows_per_chunk
from mcalloc.sample.plan import Form, SamplePlan
from mcalloc.strategy import Strategy


class Trial(engine.Task):
    """Gives values and statuses, with a row for each sample size and a column for each slot and figure."""

    market: Any
    groups: tuple[Group, ...]
    metrics: tuple[AbstractMetric, ...]
    rng: Rng
    sizes: Parameter  # padded with zeros
    plan: SamplePlan = eqx.field(static=True)

    def job(self, n_assets: int, n_reps: int, first: int, columns_in_use: int) -> engine.Job:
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
        return engine.Job(self, n_reps, n_assets, work, item_size, first=first, most_lanes=lanes, scratch=scratch)

    def start(self) -> Any:
        def setting(rng: Rng) -> tuple[Any, Any]:
            world = self.market.world(rng)
            return world, None if self.market.moving else self._references(world.truth())

        shared = setting(self.rng) if self.market.fixed else None

        def repetition(index: Integer, _: None) -> tuple[Array, Array]:
            rng = self.rng.fold(index)
            world, references = shared or setting(rng.fold(0))
            draw = world.samples(rng.fold(1), self.plan, self.sizes.max())

            def at_size(row: Integer | int) -> tuple[Array, Array]:
                sample, truth = draw(self.plan.n_rows or entry(self.sizes, row))
                return self._measured(sample, truth, references or self._references(truth))

            if len(self.sizes) == 1:
                values, statuses = at_size(0)
                return values[None], statuses[None]
            values, statuses = map_first(jnp.sum(self.sizes > 0, dtype=jnp.int32), at_size, len(self.sizes))
            return values, jnp.where(self.sizes[:, None] > 0, statuses, engine.UNUSED)

        return repetition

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
            each = zip(self.metrics, common, own, strict=True)
            return _joined([metric.measure(outcome, shared if mine is None else mine) for metric, shared, mine in each])

        return _joined([group.map(measure, own) for group, own in zip(self.groups, own_by_group, strict=True)])


def _joined(results: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    values, statuses = (jnp.concatenate([jnp.ravel(x) for x in each]) for each in zip(*results, strict=True))
    return values, statuses.astype(jnp.int32)
