"""Student-t returns with missing values, by data augmentation.

A Student-t row is a Gaussian row whose covariance is divided by a Gamma weight. Given the weights
and the missing values the model is conjugate, and given the parameters both are easy to draw. The
degrees of freedom are drawn from a grid, with the weights and the missing values integrated out.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array

from mcalloc.bayes.niw import NIW
from mcalloc.core.arrays import Matrix, Parameter, Scalar, Vector, computed_once, diagonal_matrix, outer, row_sums
from mcalloc.core.rng import Rng
from mcalloc.linalg import Dense, cholesky, solve_lower
from mcalloc.sample import Sample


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
        dof = self._draw_dof(rng.fold(0), distances, n_seen)
        weights = rng.fold(1).chi_square(jnp.broadcast_to(dof + n_seen, distances.shape)) / (dof + distances)

        # A draw of the whole row, corrected to agree with what was observed, has the conditional law.
        regressions = now.scale @ whiteners.mT @ whiteners
        free = rng.fold(2).normal(residuals.shape) * computed_once(lax.rsqrt(weights))[:, None, :]
        imputed = regressions @ residuals + (identity[None] - regressions) @ cholesky(now.scale) @ free
        posterior = self._posterior(jnp.where(seen > 0, residuals, imputed), weights * self.used, now.location)
        location, root = posterior.sampler().draw(rng.fold(3))
        return Parameters(location, root.T @ root, dof)

    def _draw_dof(self, rng: Rng, distances: Array, n_seen: Array) -> Scalar:
        if len(self.dofs) == 1:
            return self.dofs[0]

        def log_likelihood(dof: Scalar) -> Scalar:
            constant = gammaln((dof + n_seen) / 2) - gammaln(dof / 2) - n_seen / 2 * jnp.log(dof)
            return jnp.sum(self.used * (constant - (dof + n_seen) / 2 * jnp.log1p(distances / dof)))

        gumbel = -jnp.log(-jnp.log(rng.uniform(self.dofs.shape)))
        return self.dofs[jnp.argmax(jax.vmap(log_likelihood)(self.dofs) + gumbel)]

    def _posterior(self, residuals: Array, weights: Array, origin: Vector) -> NIW:
        """The weights count towards the mean, but every row counts as one towards the scale."""
        total = weights.sum()
        scaled = residuals * weights[:, None, :]
        shift = row_sums(scaled.sum(axis=0)) / total
        cov = (scaled @ residuals.mT).sum(axis=0) / total - outer(shift, shift)
        weighted = self.prior.updated(Sample(total, origin + shift, Dense.of(cov)))
        strength = self.prior.cov_strength + self.used.sum()
        return NIW(weighted.mean, weighted.mean_strength, weighted.cov * weighted.cov_strength / strength, strength)
