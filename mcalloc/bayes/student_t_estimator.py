"""The Student-t model's predictive moments, as an estimator.

With no gaps to fill, the chain needs only each row's distance from the location. So neither parameter is
formed: their conditional means are averaged, which is also less noisy than averaging their draws.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc.bayes.niw import NIW
from mcalloc.bayes.priors import Prior, as_prior, prior_for
from mcalloc.bayes.student_t import (
    MOST_AT_LEAST_DOF,
    dof_grid,
    draw_dof_and_weights,
    has_free_scale,
    rescaled,
    weighted_posterior,
)
from mcalloc.core.arrays import Integer, Matrix, Parameter, Vector, diagonal_matrix, outer, repeat
from mcalloc.core.rng import Rng
from mcalloc.core.settings import whole_number
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import Dense, cholesky, solve_lower
from mcalloc.sample import Needs, Sample

_MOST_SWEEPS = 1_000_000


class StudentT(AbstractEstimator):
    """The mean and covariance of the next return, under the model of `student_t_gibbs`.

    Extreme periods count for less than in the sample's moments. One chain is run for each estimate.

    Args:
        dof: the degrees of freedom, above 2. By default they are estimated, between 2.5 and 100.
        prior: as for `student_t_gibbs`. The default needs more periods than assets.
        n_draws: the sweeps that are averaged.
        n_burn: the sweeps dropped before them.

    Example:
        `allocate(returns, Strategy(MinVariance(), StudentT()), seed=0)`
    """

    dof: Parameter | None
    prior: Prior
    n_draws: Parameter
    n_burn: Parameter
    _free_scale: bool = eqx.field(static=True)

    needs = Needs.ROWS
    masks = draws = True

    def __init__(self, dof: Any = None, prior: Prior = None, n_draws: int = 400, n_burn: int = 50) -> None:
        self.prior = as_prior(prior)
        self.n_draws = np.int32(whole_number(n_draws, "n_draws", most=_MOST_SWEEPS))
        self.n_burn = np.int32(whole_number(n_burn, "n_burn", least=0, most=_MOST_SWEEPS))
        self.dof = None if dof is None else dof_grid(dof)[0]
        self._free_scale = has_free_scale(prior, dof)

    @property
    def relative_work(self) -> float:
        return 3 * float(self.n_burn + self.n_draws)

    def estimate(self, sample: Sample) -> Moments:
        if sample.rng is None:
            raise InputError("StudentT draws random numbers: call it with key=, or use a function that takes seed=")
        rng, ones, n = sample.rng.fold(2), sample.ones, sample.n_assets
        dofs = jnp.asarray(dof_grid(None) if self.dof is None else self.dof[None], ones.dtype)
        prior, status = prior_for(self.prior, sample)
        rows = ((sample.rows - sample.mean[None, :]) * ones[None, :]).T

        def sweep(number: Integer, carry: Any) -> Any:
            posterior, totals = carry
            noise = rng.fold(number)
            whitener, shock = _draw_whitener(noise.fold(2), posterior, ones)
            location = whitener @ (posterior.mean - sample.mean) + shock
            distances = jnp.sum((whitener @ rows - location[:, None]) ** 2, axis=0)
            dof, weights = draw_dof_and_weights(noise, dofs, distances, n)
            belief = rescaled(noise.fold(3), prior, whitener, n) if self._free_scale else prior
            posterior = weighted_posterior(belief, rows[None], weights[None], sample.count, sample.mean, ones)
            shift, scale = posterior.mean - sample.mean, posterior.moments().cov
            second = scale * (dof / (dof - 2) + 1 / posterior.mean_strength) + outer(shift, shift)
            terms = shift, second, dof, (dof == dofs[0]).astype(ones.dtype)
            return posterior, jax.tree.map(lambda total, x: total + (number >= self.n_burn) * x, totals, terms)

        zero = jnp.zeros((), ones.dtype)
        start = prior.updated(sample), (0 * ones, outer(0 * ones, ones), zero, zero)
        totals = repeat(self.n_burn + self.n_draws, sweep, start)[1]
        shift, second, dof, at_edge = (total / jnp.asarray(self.n_draws, ones.dtype) for total in totals)
        status = first_failure(
            status,
            fail_if((sample.count <= n) & (self.prior is None), Status.SINGULAR),
            fail_if((at_edge > MOST_AT_LEAST_DOF) & (self.dof is None), Status.TAILS_TOO_HEAVY),
        )
        return Moments(sample.mean + shift, Dense.of(second - outer(shift, shift), ones), {"dof": dof}, status)


def _draw_whitener(rng: Rng, posterior: NIW, ones: Vector) -> tuple[Matrix, Vector]:
    """A W for which W'W is a draw of Σ⁻¹, and W times the location's distance from its mean.

    The noise is addressed by an asset's place among those listed, so unlisted ones change nothing.
    """
    places, unlisted = (jnp.cumsum(ones) - ones).astype(jnp.int32), len(ones) - ones.sum()

    def normal(row: Integer, column: Integer) -> Array:
        return rng.fold(0).fold(row).fold(column).normal((1,))[0]

    def root(place: Integer) -> Array:
        dof = jnp.maximum(posterior.cov_strength - unlisted - place, 1).astype(ones.dtype)
        return jnp.sqrt(rng.fold(1).fold(place).chi_square(dof[None])[0])

    normals = jax.vmap(jax.vmap(normal, (None, 0)), (0, None))(places, places)
    bartlett = (jnp.tril(normals, -1) + diagonal_matrix(jax.vmap(root)(places))) * outer(ones, ones)
    scatter = Dense.of(posterior.cov * posterior.cov_strength, ones).padded()
    whitener = bartlett.T @ solve_lower(cholesky(scatter), jnp.eye(len(ones), dtype=ones.dtype))
    # Bartlett's factor leaves the diagonal normals unused.
    return whitener, jnp.diagonal(normals) * ones / jnp.sqrt(posterior.mean_strength)
