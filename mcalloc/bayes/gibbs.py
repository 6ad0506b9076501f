"""A Gibbs sampler over the two full conditionals. It never uses the conjugate update, so each checks the other.

    μ | Σ ~ Normal(m, Σ / (T₀ + T)),  for m = (T₀μ₀ + T x̄) / (T₀ + T)
    Σ | μ ~ InverseWishart(ν₀ + T + 1, Ψ(μ)),  for Ψ(μ) = ν₀Σ₀ + Σₜ(xₜ − μ)(xₜ − μ)' + T₀(μ − μ₀)(μ − μ₀)'

Ψ(μ) = C(I + uu')C', where CC' = Ψ(m) and the *position* u = √(T₀ + T) C⁻¹(μ − m). As I + uu' has
a square root in closed form, all that must run in sequence is N multiplications a sweep. The rng
before that step and the matrices after it are computed for all sweeps at once.
"""

from typing import NamedTuple

import jax.numpy as jnp

from mcalloc.bayes.niw import NIW, MeanAndCov, Sampler
from mcalloc.core.arrays import Matrix, Scalar, Vector, outer
from mcalloc.core.rng import Rng
from mcalloc.linalg import cholesky
from mcalloc.sample import Sample


class Conditionals(NamedTuple):
    at_centre: Sampler

    @classmethod
    def of(cls, prior: NIW, sample: Sample) -> "Conditionals":
        strength = prior.mean_strength + sample.count
        centre = (prior.mean_strength * prior.mean + sample.count * sample.mean) / strength
        from_data, from_prior = centre - sample.mean, centre - prior.mean
        scale = (
            prior.cov_strength * prior.cov
            + sample.count * (sample.cov + outer(from_data, from_data))
            + prior.mean_strength * outer(from_prior, from_prior)
        )
        return cls(Sampler(centre, strength, cholesky(scale).T, prior.cov_strength + sample.count + 1))

    def innovation(self, rng: Rng) -> Vector:
        """Where a sweep with this noise would lead from position zero."""
        root = self.at_centre.scale_root
        white = self.at_centre._replace(scale_root=jnp.eye(len(root), dtype=root.dtype))
        return white.shock(rng, white.cov_root(rng))

    def sweep(self, rng: Rng, position: Vector) -> MeanAndCov:
        """Σ given the μ at `position`, and then μ given Σ."""
        root = self.at_centre.scale_root
        stretched: Matrix = root + outer(position * _stretch(position), position @ root)
        mean, cov_root = self.at_centre._replace(scale_root=stretched).draw(rng)
        return MeanAndCov(mean, cov_root.T @ cov_root)


def next_position(position: Vector, innovation: Vector) -> Vector:
    return innovation + position * (_stretch(position) * jnp.sum(position * innovation))


def _stretch(position: Vector) -> Scalar:
    """The c for which I + c uu' is the square root of I + uu'."""
    return 1 / (1 + jnp.sqrt(1 + jnp.sum(position**2)))
