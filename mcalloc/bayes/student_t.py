"""Student-t returns with missing values, by data augmentation.

A Student-t row is a Gaussian row whose covariance is divided by a Gamma weight. Given the weights
and the missing values the model is conjugate, and given the parameters both are easy to draw. The
degrees of freedom are drawn from a grid, with the weights and the missing values integrated out.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array

from mcalloc.bayes.niw import NIW
from mcalloc.core.arrays import (
    Matrix,
    Parameter,
    Scalar,
    Vector,
    computed_once,
    diagonal,
    diagonal_matrix,
    outer,
    row_sums,
)
from mcalloc.core.rng import Rng
from mcalloc.core.settings import scalar_setting
from mcalloc.linalg import Dense, cholesky, solve_lower
from mcalloc.sample import Sample

DOF_GRID = np.geomspace(2.5, 100, 32)
# With more of the posterior than this on the grid's first point, the grid sets the covariance, not the data.
# The other edge is harmless: by then the returns are as good as Gaussian.
MOST_AT_LEAST_DOF = 0.25
_GAUSSIAN_DOF = 1e10


def dof_grid(dof: Any) -> Parameter:
    """The degrees of freedom to choose from: all of them for `None`."""
    if dof is None:
        return DOF_GRID.copy()  # JAX would share one converted copy between float32 and float64 programs
    finite = _GAUSSIAN_DOF if isinstance(dof, float) and dof > _GAUSSIAN_DOF else dof
    return scalar_setting(finite, "for the covariance to exist, dof", above=2)[None]


class Parameters(NamedTuple):
    location: Vector
    scale: Matrix
    dof: Parameter


class StudentTModel(eqx.Module):
    prior: NIW  # on the location and the scale matrix
    dofs: Parameter  # a grid, equally likely beforehand
    # Rows are packed in groups that miss the same assets, so that a group needs one factorisation.
    patterns: Parameter  # (patterns, assets): what is observed
    pattern_of: Parameter  # (groups,)
    returns: Parameter  # (groups, assets, slots), zero where missing. The long axis is last, to be vectorised.
    used: Parameter  # (groups, slots)
    free_scale: bool = eqx.field(static=True)  # whether the prior is `rescaled`

    def sweep(self, rng: Rng, now: Parameters) -> Parameters:
        observed = self.patterns.astype(self.returns.dtype)
        identity = jnp.eye(len(now.location), dtype=self.returns.dtype)

        def whitener(ones: Vector) -> Matrix:
            return (
                solve_lower(cholesky(now.scale * outer(ones, ones) + diagonal_matrix(1 - ones)), identity)
                * ones[None, :]
            )

        whiteners, seen = jax.vmap(whitener)(observed)[self.pattern_of], observed[self.pattern_of][:, :, None]
        residuals = self.returns - now.location[None, :, None]
        distances, n_seen = jnp.sum((whiteners @ residuals) ** 2, axis=1), seen.sum(axis=1)
        dof, weights = draw_dof_and_weights(rng, self.dofs, distances, n_seen, self.used)

        # A draw of the whole row, corrected to agree with what was observed, has the conditional law.
        regressions = now.scale @ whiteners.mT @ whiteners
        free = rng.fold(2).normal(residuals.shape) * computed_once(lax.rsqrt(weights))[:, None, :]
        imputed = regressions @ residuals + (identity[None] - regressions) @ cholesky(now.scale) @ free
        completed = jnp.where(seen > 0, residuals, imputed)
        prior = self.prior
        if self.free_scale:
            prior = rescaled(rng.fold(4), prior, whitener(identity.sum(axis=0)), identity.sum())
        posterior = weighted_posterior(prior, completed, weights * self.used, self.used.sum(), now.location)
        location, root = posterior.sampler().draw(rng.fold(3))
        return Parameters(location, root.T @ root, dof)


def draw_dof_and_weights(
    rng: Rng, dofs: Vector, distances: Array, n_seen: Array, used: Array | float = 1.0
) -> tuple[Scalar, Array]:
    """Given each row's squared Mahalanobis distance over its `n_seen` assets. Draws from streams 0 and 1."""

    def log_likelihood(dof: Scalar) -> Scalar:
        constant = gammaln((dof + n_seen) / 2) - gammaln(dof / 2) - n_seen / 2 * jnp.log(dof)
        return jnp.sum(used * (constant - (dof + n_seen) / 2 * jnp.log1p(distances / dof)))

    dof = dofs[0]
    if len(dofs) > 1:
        gumbel = -jnp.log(-jnp.log(rng.fold(0).uniform(dofs.shape)))
        dof = dofs[jnp.argmax(jax.vmap(log_likelihood)(dofs) + gumbel)]
    return dof, rng.fold(1).chi_square(jnp.broadcast_to(dof + n_seen, distances.shape)) / (dof + distances)


def has_free_scale(prior: Any, dof: Any) -> bool:
    """Only the default prior is rescaled, and the Gaussian model has no weights to protect."""
    return prior is None and not (isinstance(dof, float) and dof >= _GAUSSIAN_DOF)


def rescaled(rng: Rng, prior: NIW, whitener: Matrix, n_assets: Scalar) -> NIW:
    """The default prior, times a factor that has Jeffreys's prior and is drawn given Σ⁻¹ = whitener' whitener.

    Smaller weights can stand in for a larger Σ. So a prior with an opinion on the size of Σ, which grows as N²,
    would drag the weights and the degrees of freedom down. The floor keeps Σ invertible on collinear data.
    """
    trace = jnp.sum(whitener**2 * diagonal(prior.cov)[None, :]) * prior.cov_strength
    factor = rng.chi_square((n_assets * (n_assets + 2))[None])[0] / trace
    return NIW(prior.mean, prior.mean_strength, prior.cov * jnp.maximum(factor, 1), prior.cov_strength)


def weighted_posterior(
    prior: NIW, residuals: Array, weights: Array, count: Scalar, origin: Vector, ones: Vector | None = None
) -> NIW:
    """From (groups, assets, slots) rows less `origin`. Weights count towards the mean, and `count` to the scale."""
    total = weights.sum()
    scaled = residuals * weights[:, None, :]
    shift = row_sums(scaled.sum(axis=0)) / total
    cov = (scaled @ residuals.mT).sum(axis=0) / total - outer(shift, shift)
    weighted = prior.updated(Sample(total, origin + shift, Dense.of(cov, ones)))
    strength = prior.cov_strength + count
    return NIW(weighted.mean, weighted.mean_strength, weighted.cov * weighted.cov_strength / strength, strength)
