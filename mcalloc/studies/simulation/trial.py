"""What all simulations share: draw a world, draw a sample from it, and score something on the sample."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Array

from mcalloc import engine
from mcalloc.arrays import Integer, Parameter
from mcalloc.block import Block, require_kind, whole_number
from mcalloc.estimators.base import Moments, needs_of
from mcalloc.frames import MAX_PERIODS
from mcalloc.markets.base import AbstractMarket, World
from mcalloc.noise import Noise
from mcalloc.sample import Needs, Sample
from mcalloc.studies.arguments import listed, noise_from


class Score(Block):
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
    market: AbstractMarket
    score: Score
    noise: Noise
    n_obs: Parameter  # a Python int, and so part of the compilation, only for exact rows

    def start(self) -> Any:
        def setting(noise: Noise) -> tuple[World, Any]:
            world = self.market.world(noise)
            return world, self.score.reference(world.truth())

        shared = setting(self.noise) if self.market.fixed else None

        def repetition(index: Integer, _: None) -> tuple[Array, Array]:
            noise = self.noise.fold(index)
            world, reference = shared or setting(noise.fold(0))
            return self.score(world.sample(noise.fold(1), self.n_obs, needs_of(self.score)), world.truth(), reference)

        return repetition


@dataclasses.dataclass(frozen=True)
class Simulation:
    """A market and a seed. Repetition k has the same noise at every sample size, which smooths curves."""

    market: AbstractMarket
    assets: list[Any]
    description: str
    noise: Noise

    @classmethod
    def of(cls, market: Any, seed: Any) -> "Simulation":
        require_kind(market, AbstractMarket, "market", "GaussianMarket.fit(returns)")
        assets = market.assets
        return cls(market.bind(assets), assets, market.description, noise_from(seed))

    def draws_rows(self, score: Score) -> bool:
        return needs_of(score) > Needs.MOMENTS or not self.market.gaussian

    def job(self, score: Score, n_obs: int, n_reps: int, first: int = 0) -> engine.Job:
        n_assets, needs = len(self.assets), needs_of(score)
        if needs == Needs.ROWS:
            lanes = 128 * engine.current_settings().n_threads
            engine.require_memory(lanes * n_obs * n_assets, "exact rows", "use fewer observations, or Needs.AVERAGES")
        n_rows = n_obs if self.draws_rows(score) else 0
        work = (n_assets + 10) ** 2 * (n_rows + n_assets) * (1 + score.n_columns)
        trial = Trial(self.market, score, self.noise, n_obs if needs == Needs.ROWS else np.int32(n_obs))
        return engine.Job(trial, n_reps, n_assets, work, 2 * score.n_columns, first=first)

    def run(
        self, score: Score, sizes: Sequence[int], n_reps: int, first: int = 0, *, keep_draws: bool = True
    ) -> list[engine.Tally]:
        jobs = [self.job(score, n_obs, n_reps, first) for n_obs in sizes]
        return engine.tally(jobs, "simulating", keep_draws=keep_draws)


def sample_sizes(n_obs: Any) -> list[int]:
    return [whole_number(size, "n_obs", least=2, most=MAX_PERIODS) for size in listed(n_obs, "n_obs")]
