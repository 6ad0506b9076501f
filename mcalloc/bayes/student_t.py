"""Student-t returns with missing values, by data augmentation.

A Student-t row is a Gaussian row whose covariance is divided by a Gamma weight. Given the weights
and the missing values the model is conjugate, and given the parameters both are easy to draw. The
degrees of freedom are drawn from a grid, with the weights and the missing values integrated out.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array

from mcalloc.arrays import Matrix, Parameter, Returns, Scalar, Vector, diagonal_matrix, outer, row_sums
from mcalloc.bayes.niw import NIW
from mcalloc.linalg import Dense, cholesky, solve_lower
from mcalloc.noise import Noise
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
    rows: Parameter  # (groups, slots, assets), zero where missing
    used: Parameter  # (groups, slots)

    def sweep(self, noise: Noise, now: Parameters) -> Parameters:
        observed = self.patterns.astype(self.rows.dtype)
        identity = jnp.eye(len(now.location), dtype=self.rows.dtype)

        def whitener(ones: Vector) -> Matrix:
            return (
                solve_lower(cholesky(now.scale * outer(ones, ones) + diagonal_matrix(1 - ones)), identity)
                * ones[None, :]
            )

        whiteners, seen = jax.vmap(whitener)(observed)[self.pattern_of], observed[self.pattern_of][:, None, :]
        residuals = self.rows - now.location[None, None, :]
        white = residuals @ whiteners.mT
        distances = row_sums(white.reshape(-1, len(identity)) ** 2).reshape(self.used.shape)
        n_seen = seen.sum(axis=2)
        dof = self._draw_dof(noise.fold(0), distances, n_seen)
        weights = noise.fold(1).chi_square(jnp.broadcast_to(dof + n_seen, distances.shape)) / (dof + distances)

        # A draw of the whole row, corrected to agree with what was observed, has the conditional law.
        free = noise.fold(2).normal(self.rows.shape) @ cholesky(now.scale).T / jnp.sqrt(weights)[:, :, None]
        imputed = free + (white - free @ whiteners.mT) @ whiteners @ now.scale
        complete = jnp.where(seen > 0, residuals, imputed).reshape(-1, len(identity))
        location, root = (
            self._posterior(complete, (weights * self.used).ravel(), now.location).sampler().draw(noise.fold(3))
        )
        return Parameters(location, root.T @ root, dof)

    def _draw_dof(self, noise: Noise, distances: Array, n_seen: Array) -> Scalar:
        if len(self.dofs) == 1:
            return self.dofs[0]

        def log_likelihood(dof: Scalar) -> Scalar:
            constant = gammaln((dof + n_seen) / 2) - gammaln(dof / 2) - n_seen / 2 * jnp.log(dof)
            return jnp.sum(self.used * (constant - (dof + n_seen) / 2 * jnp.log1p(distances / dof)))

        gumbel = -jnp.log(-jnp.log(noise.uniform(self.dofs.shape)))
        return self.dofs[jnp.argmax(jax.vmap(log_likelihood)(self.dofs) + gumbel)]

    def _posterior(self, residuals: Returns, weights: Array, origin: Vector) -> NIW:
        """The weights count towards the mean, but every row counts as one towards the scale."""
        total = weights.sum()
        shift = weights @ residuals / total
        cov = (residuals * weights[:, None]).T @ residuals / total - outer(shift, shift)
        weighted = self.prior.updated(Sample(total, origin + shift, Dense.of(cov)))
        strength = self.prior.cov_strength + self.used.sum()
        return NIW(weighted.mean, weighted.mean_strength, weighted.cov * weighted.cov_strength / strength, strength)
