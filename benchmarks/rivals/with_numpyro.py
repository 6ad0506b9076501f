"""NumPyro's NUTS on the NIW model, for effective draws a second."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.linalg import solve_triangular
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

from benchmarks.reference.bayes import NIW
from benchmarks.reference.core import Array, Moments, Sample


def nuts(rows: Array, prior: NIW, n_draws: int, n_burn: int, n_chains: int = 1, *, seed: int = 0) -> Moments:
    """Draws `(chains, draws, ...)` in float64. A second call with the same sizes does not compile."""
    sample = Sample(rows)
    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(seed), n_chains)
        mean, cov = _run(keys, sample.n_obs, Moments(sample.mean, sample.cov), prior, n_draws, n_burn)
        return Moments(np.asarray(mean), np.asarray(cov))


def least_effective_draws(draws: Moments) -> float:
    """The smallest effective sample size of any entry, for any sampler's draws `(chains, draws, ...)`."""
    return min(float(effective_sample_size(np.asarray(part)).min()) for part in draws)


@partial(jax.jit, static_argnames=("n_draws", "n_burn"))
def _run(
    keys: jax.Array, n_obs: int, observed: Moments, prior: NIW, n_draws: int, n_burn: int
) -> tuple[jax.Array, jax.Array]:
    def chain(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        sampler = MCMC(NUTS(_model), num_warmup=n_burn, num_samples=n_draws, progress_bar=False)
        sampler.run(key, n_obs, observed, prior)
        draws = sampler.get_samples()
        return draws["mean"], draws["root"] @ draws["root"].mT

    # In turn, not under vmap, where every chain would wait for the deepest tree at each draw.
    return jax.lax.map(chain, keys)


def _model(n_obs: int, observed: Moments, prior: NIW) -> None:
    scale_root = jnp.linalg.cholesky(prior.cov_strength * prior.cov)
    root = numpyro.sample("root", distributions.InverseWishartCholesky(prior.cov_strength, scale_tril=scale_root))
    spread = root / jnp.sqrt(prior.mean_strength)
    mean = numpyro.sample("mean", distributions.MultivariateNormal(prior.mean, scale_tril=spread))
    # The likelihood from sufficient statistics, so that a gradient's cost does not grow with T.
    deviations = jnp.column_stack([jnp.linalg.cholesky(observed.cov), observed.mean - mean])
    misfit = jnp.sum(solve_triangular(root, deviations, lower=True) ** 2)
    numpyro.factor("rows", -n_obs * (jnp.log(jnp.diag(root)).sum() + misfit / 2))
