"""Hiding unlisted assets from blocks that do not know about them."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Int

from mcalloc.arrays import Vector
from mcalloc.linalg import CovarianceForm, Dense
from mcalloc.sample.sample import Sample
from mcalloc.sample.sources import Rows


class Listed(eqx.Module):
    """The listed assets: `narrow` keeps only them, and `widen` puts zeros back for the rest."""

    index: Int[Array, " listed"]
    ones: Vector

    @classmethod
    def of(cls, ones: Vector, n_listed: int) -> "Listed":
        return cls(jnp.flatnonzero(ones, size=n_listed), ones)

    def narrow(self, vector: Vector) -> Array:
        return vector[self.index]

    def widen(self, vector: Array) -> Vector:
        return jnp.zeros_like(self.ones).at[self.index].set(vector)

    def narrow_covariance(self, covariance: CovarianceForm) -> Dense:
        dense = covariance.dense()
        return Dense.of(dense.matrix[self.index][:, self.index], deficient=dense.deficient)

    def widen_covariance(self, covariance: CovarianceForm) -> Dense:
        dense = covariance.dense()
        blank = jnp.zeros(self.ones.shape * 2, self.ones.dtype)
        return Dense.of(blank.at[jnp.ix_(self.index, self.index)].set(dense.matrix), self.ones, dense.deficient)

    def narrow_sample(self, sample: Sample) -> Sample:
        rows = Rows(sample.rows[:, self.index])
        return Sample(sample.count, self.narrow(sample.mean), self.narrow_covariance(sample.covariance), rows)
