"""The assets that may be held, among all that the arrays have room for."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from mcalloc.core.arrays import Scalar, Vector
from mcalloc.linalg import CovarianceForm, Dense


class Universe(eqx.Module):
    """Arithmetic over the listed assets. Vectors are zero for the others, so any universe has one shape."""

    ones: Vector

    @property
    def count(self) -> Scalar:
        return self.ones.sum()

    def average(self, vector: Vector) -> Scalar:
        return vector.sum() / self.count

    def demean(self, vector: Vector) -> Vector:
        return vector - self.average(vector) * self.ones

    def median(self, vector: Vector) -> Scalar:
        """By counting: N² comparisons vectorise, and a sort does not."""
        at_or_below = (vector[None, :] <= vector[:, None]).astype(vector.dtype) @ self.ones
        lower, upper = (
            jnp.min(jnp.where(enough & (self.ones > 0), vector, jnp.inf))
            for enough in (at_or_below >= self.count / 2, at_or_below > self.count / 2)
        )
        return (lower + upper) / 2

    def subset(self, n_listed: int) -> "Subset":
        return Subset(jnp.flatnonzero(self.ones, size=n_listed), self.ones)


class Subset(eqx.Module):
    """Hides unlisted assets from blocks that do not mask: `narrow` drops them, and `widen` puts zeros back."""

    index: Int[Array, " listed"]
    ones: Vector

    def narrow(self, values: Any) -> Any:
        """Of vectors or square matrices by asset."""
        return jax.tree.map(lambda x: jnp.asarray(x)[jnp.ix_(*[self.index] * x.ndim)], values)

    def widen(self, values: Array) -> Array:
        blank = jnp.zeros(self.ones.shape * values.ndim, self.ones.dtype)
        return blank.at[jnp.ix_(*[self.index] * values.ndim)].set(values)

    def narrow_covariance(self, covariance: CovarianceForm) -> Dense:
        dense = covariance.dense()
        return Dense.of(self.narrow(dense.matrix), deficient=dense.deficient)

    def widen_covariance(self, covariance: CovarianceForm) -> Dense:
        dense = covariance.dense()
        return Dense.of(self.widen(dense.matrix), self.ones, dense.deficient)
