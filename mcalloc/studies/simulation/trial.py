"""What all simulations share: draw a world, draw a sample from it, and score something on the sample."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc import engine
from mcalloc.core.arrays import Integer, Parameter, entry, repeat, with_entry
from mcalloc.core.component import Component
from mcalloc.core.requirements import requirements_of
from mcalloc.core.rng import Rng
from mcalloc.core.settings import require_kind, whole_number
from mcalloc.estimators.moments import Moments
from mcalloc.io.frames import MAX_PERIODS
from mcalloc.markets.base import AbstractMarket
from mcalloc.markets.world import World
from mcalloc.sample import Needs, Sample
from mcalloc.sample.plan import Form, SamplePlan, plan_sample
from mcalloc.studies.arguments import as_list, rng_from

# Limits on what one trial does. Places that it leaves unused still cost a little.
_MOST_SIZES, _MOST_RESULTS = 6, 36


class Score(Component):
    """What to measure in each repetition. Everything in one score sees the same draws."""

    @property
    @abc.abstractmethod
    def n_columns(self) -> int: ...

    @abc.abstractmethod
    def reference(self, truth: Moments) -> Any:
        """Whatever depends on the truth alone."""

    @abc.abstractmethod
    def __call__(self, sample: Sample, truth: Moments, reference: Any) -> tuple[Array, Array]:
        """A value and a status for each column."""


class Trial(engine.Task):
    """One repetition at several sample sizes, which share what they can of its draws."""

    market: AbstractMarket
    score: Score
    rng: Rng
    sizes: Parameter  # padded with zeros; or one Python int, and so part of the compilation, for exact rows
    plan: SamplePlan = eqx.field(static=True)

    def start(self) -> Any:
        def setting(rng: Rng) -> tuple[World, Any]:
            world = self.market.world(rng)
            return world, self.score.reference(world.truth())

        shared = setting(self.rng) if self.market.fixed else None

        def repetition(index: Integer, _: None) -> tuple[Array, Array]:
            rng = self.rng.fold(index)
            world, reference = shared or setting(rng.fold(0))
            samples = world.samples(rng.fold(1), self.plan, jnp.max(self.sizes))

            def scored(n_obs: Any) -> tuple[Array, Array]:
                sample, truth = samples(n_obs)
                return self.score(sample, truth, self.score.reference(truth) if self.market.moving else reference)

            return self._at_each_size(scored)

        return repetition

    def _at_each_size(self, scored: Callable[[Any], tuple[Array, Array]]) -> tuple[Array, Array]:
        if isinstance(self.sizes, int):
            return jax.tree.map(lambda x: x[None], scored(self.sizes))

        def store(k: Integer, results: tuple[Array, Array]) -> tuple[Array, Array]:
            return jax.tree.map(lambda old, new: with_entry(old, k, new), results, scored(entry(self.sizes, k)))

        shape = (len(self.sizes), self.score.n_columns)
        blank = jnp.zeros(shape, self.rng.dtype), jnp.full(shape, engine.UNUSED, jnp.int32)
        return repeat(jnp.sum(self.sizes > 0, dtype=jnp.int32), store, blank)


@dataclasses.dataclass(frozen=True)
class Simulation:
    """A market and a seed. Repetition k has the same noise at every sample size, which smooths curves."""

    market: AbstractMarket
    assets: list[Any]
    description: str
    rng: Rng

    @classmethod
    def of(cls, market: Any, seed: Any) -> "Simulation":
        require_kind(market, AbstractMarket, "market", "GaussianMarket.fit(returns)")
        assets = market.assets
        return cls(market.bind(assets).canonical(len(assets)), assets, market.description, rng_from(seed))

    def draws_rows(self, score: Score) -> bool:
        return requirements_of(score, n_assets=len(self.assets)).needs > Needs.MOMENTS or not self.market.gaussian

    def run(
        self, score: Score, sizes: Sequence[int], n_reps: int, first: int = 0, *, keep_draws: bool = True
    ) -> list[engine.Tally]:
        """A tally for each size."""
        n_assets, needs, settings = (
            len(self.assets),
            requirements_of(score, n_assets=len(self.assets)).needs,
            engine.current_settings(),
        )
        exact, draws_rows = needs == Needs.ROWS, self.draws_rows(score)
        if exact:
            floats = 128 * settings.n_threads * max(sizes) * n_assets
            engine.require_memory(floats, "exact rows", "use fewer observations, or Needs.AVERAGES")
        required = requirements_of(score, n_assets=n_assets)
        source: Any = "gaussian market" if self.market.gaussian else "market"
        plan = plan_sample(required, source, max(sizes), n_assets, gpu_layout=settings.gpu_layout)
        shares = plan.form in (Form.KEPT_ROWS, Form.WISHART)
        together = int(np.clip(_MOST_RESULTS // score.n_columns, 1, _MOST_SIZES)) if shares else 1
        jobs = []
        for start in range(0, len(sizes), together):
            group = sizes[start : start + together]
            padded = np.pad(np.array(group, np.int32), (0, together - len(group)))
            trial = Trial(self.market, score, self.rng, group[0] if exact else padded, plan)
            work = (n_assets + 10) ** 2 * (sum(group) * draws_rows + len(group) * n_assets) * (1 + score.n_columns)
            jobs.append(engine.Job(trial, n_reps, n_assets, work, 2 * together * score.n_columns, first=first))
        return engine.tally(jobs, "simulating", keep_draws=keep_draws)


def sample_sizes(n_obs: Any) -> list[int]:
    return [whole_number(size, "n_obs", least=2, most=MAX_PERIODS) for size in as_list(n_obs, "n_obs")]
