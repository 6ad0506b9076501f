"""Two routes to the posterior of Gaussian returns: direct draws, and a Gibbs sampler."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc import engine
from mcalloc.bayes.gibbs import Conditionals, next_position
from mcalloc.bayes.niw import NIW
from mcalloc.bayes.priors import Prior
from mcalloc.core.arrays import Integer, Parameter, Vector, entry, repeat, with_entry
from mcalloc.core.rng import Rng
from mcalloc.core.settings import whole_number
from mcalloc.io.frames import as_table
from mcalloc.sample import Sample
from mcalloc.studies.arguments import rng_from
from mcalloc.studies.posterior.conjugate import update
from mcalloc.studies.posterior.draws import Draws

_FLOATS_PER_STRETCH = 2**16


def sample_posterior(returns: Any, prior: Prior = None, n_draws: int = 4_000, seed: int = 0) -> Draws:
    """Independent draws of the mean and covariance from the NIW posterior.

    Args:
        returns: periods down and assets across, with no gaps.
        prior: as for `posterior`.
        n_draws: how many draws.
        seed: fixes them.

    Example:
        `sample_posterior(returns).weights(MinVariance()).summary()`
    """
    table, n_draws = as_table(returns), whole_number(n_draws, "n_draws")
    n = len(table.assets)
    engine.require_memory(n_draws * n * (n + 1), "these draws", "lower n_draws")
    task = _Direct(update(table, prior)[2], rng_from(seed))
    ((mean, cov),) = engine.collect([_job(task, n_draws, n)], "drawing")
    return Draws(mean, cov, table)


def gibbs(
    returns: Any,
    prior: Prior = None,
    n_draws: int = 2_000,
    n_burn: int = 500,
    n_chains: int = 4,
    seed: int = 0,
) -> Draws:
    """Chains that alternate the mean's and the covariance's full conditionals, from scattered starts.

    Args:
        returns: periods down and assets across, with no gaps.
        prior: as for `posterior`.
        n_draws: the draws kept from each chain.
        n_burn: the draws dropped before them.
        n_chains: how many chains.
        seed: fixes the draws.

    Example:
        `gibbs(returns).summary()`
    """
    table = as_table(returns)
    n = len(table.assets)
    n_draws, n_burn, n_chains = chain_lengths(n_draws, n_burn, n_chains, n)
    model, rng, n_sweeps = update(table, prior)[:2], rng_from(seed), n_burn + n_draws

    # One sweep more than is run supplies the start.
    job = _job(_Innovations(*model, rng, np.int64(n_sweeps + 1), np.int64(0)), n_chains * (n_sweeps + 1), n, n)
    innovations = engine.collect([job], "drawing")[0].reshape(n_chains, -1, n)
    start = innovations[:, 0] * np.sqrt(len(table.dates))
    positions = _positions(start, innovations[:, 1:])[:, n_burn:].reshape(-1, n)
    job = _job(_Sweeps(*model, rng, np.int64(n_draws), np.int64(n_burn + 1)), len(positions), n, inputs=positions)
    ((mean, cov),) = engine.collect([job], "drawing")
    return Draws(mean.reshape(n_chains, n_draws, n), cov.reshape(n_chains, n_draws, n, n), table)


def chain_lengths(n_draws: Any, n_burn: Any, n_chains: Any, n_assets: int) -> tuple[int, int, int]:
    draws, burn, chains = (
        whole_number(n_draws, "n_draws"),
        whole_number(n_burn, "n_burn", least=0),
        whole_number(n_chains, "n_chains"),
    )
    engine.require_memory(
        chains * n_assets * (draws * (n_assets + 4) + 2 * burn), "these chains", "lower n_draws or n_chains"
    )
    return draws, burn, chains


def _job(task: engine.Task, count: int, n: int, size: int | None = None, inputs: Any = None) -> engine.Job:
    return engine.Job(task, count, n, (n + 4) ** 3, size or n * (n + 2), inputs)


class _Direct(engine.Task):
    posterior: NIW
    rng: Rng

    def start(self) -> Any:
        sampler = self.posterior.sampler()

        def trial(index: Integer, _: None) -> Any:
            mean, root = sampler.draw(self.rng.fold(index))
            return mean, root.T @ root

        return trial


class _Chains(engine.Task):
    prior: NIW
    sample: Sample
    rng: Rng
    length: Parameter
    skipped: Parameter

    def rng_at(self, index: Integer) -> Rng:
        return self.rng.fold(index // self.length).fold(self.skipped + index % self.length)


class _Innovations(_Chains):
    def start(self) -> Any:
        conditionals = Conditionals.of(self.prior, self.sample)
        return lambda index, _: conditionals.innovation(self.rng_at(index))


class _Sweeps(_Chains):
    def start(self) -> Any:
        conditionals = Conditionals.of(self.prior, self.sample)
        return lambda index, position: conditionals.sweep(self.rng_at(index), position)


def _positions(start: np.ndarray, innovations: np.ndarray) -> np.ndarray:
    """Where each chain stands before each sweep. Stretches of one length keep to one compilation."""
    n_chains, n_sweeps, n = innovations.shape
    stretch = max(_FLOATS_PER_STRETCH // (n_chains * n), 64)
    positions, padded = np.empty_like(innovations), np.zeros((stretch, n_chains, n))
    for first in range(0, n_sweeps, stretch):
        count = min(stretch, n_sweeps - first)
        padded[:count] = innovations[:, first : first + count].swapaxes(0, 1)
        start, visited = engine.call(_walk, start, padded, np.int32(count))
        positions[:, first : first + count] = visited[:count].swapaxes(0, 1)
    return positions


def _walk(start: Array, innovations: Array, count: Integer) -> tuple[Array, Array]:
    def sweep(k: Integer, carry: tuple[Vector, Array]) -> tuple[Vector, Array]:
        position, visited = carry
        return jax.vmap(next_position)(position, entry(innovations, k)), with_entry(visited, k, position)

    return repeat(count, sweep, (start, jnp.zeros_like(innovations)))
