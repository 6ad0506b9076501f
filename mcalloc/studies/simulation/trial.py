"""One repetition of any simulation: draw a world and a sample from it, decide, then measure."""

import collections
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from mcalloc import engine
from mcalloc.core.arrays import Integer, Parameter, entry, map_first
from mcalloc.core.rng import Rng
from mcalloc.engine.groups import Group
from mcalloc.estimators.moments import Moments
from mcalloc.metrics.base import AbstractMetric, Outcome
from mcalloc.sample import Sample
from mcalloc.sample.plan import SamplePlan
from mcalloc.strategy import Strategy


class Trial(engine.Task):
    """Gives values and statuses, with a row for each sample size and a column for each slot and figure."""

    market: Any
    groups: tuple[Group, ...]
    metrics: tuple[AbstractMetric, ...]
    rng: Rng
    sizes: Parameter  # padded with zeros
    plan: SamplePlan = eqx.field(static=True)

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
