"""Covariance forms for many assets and few rows, which solve without building an N × N matrix."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import Flag, Scalar, Vector, negligible, safe_divide
from mcalloc.linalg.covariance import CovarianceForm, Dense
from mcalloc.linalg.factorisations import solve


class LowRankPlusDiagonal(CovarianceForm):
    """L'L + diag(specific): a factor model, with each factor scaled to unit variance."""

    loadings: Float[Array, "factors assets"]
    specific: Vector
    ones: Vector

    def _variances(self) -> Vector:
        return (self.loadings**2).sum(axis=0) + self.specific

    def dense(self) -> Dense:
        return Dense.of(self.loadings.T @ self.loadings, self.ones).shrunk(jnp.ones_like(self.ones[0]), self.specific)

    def trace(self) -> Scalar:
        return self._variances().sum()

    def squared_norm(self) -> Scalar:
        overlaps = self.loadings @ self.loadings.T
        return (overlaps**2).sum() + self.specific @ (2 * self._variances() - self.specific)

    def variance_of(self, weights: Vector) -> Scalar:
        exposures = self.loadings @ weights
        return exposures @ exposures + self.specific @ weights**2

    def shrunk(self, scale: Scalar, ridge: Scalar) -> "LowRankPlusDiagonal":
        specific = scale * self.specific + ridge * self.ones
        return LowRankPlusDiagonal(jnp.sqrt(scale) * self.loadings, specific, self.ones)

    def _has_specific_risk(self) -> Flag:
        clear = self.specific > negligible(self.ones.dtype) ** 0.5 * self._variances()
        return jnp.all(clear | (self.ones == 0))

    def solve(self, vectors: Array) -> Array:
        def woodbury() -> Array:
            precisions = safe_divide(self.ones, self.specific)[None, :]
            weighted, stack = self.loadings * precisions, jnp.atleast_2d(vectors)
            inner = weighted @ self.loadings.T + jnp.eye(len(weighted), dtype=weighted.dtype)
            return (stack * precisions - solve(inner, stack @ weighted.T) @ weighted).reshape(vectors.shape)

        # An asset that is itself a factor has no specific risk to divide by, though Σ may be invertible.
        return lax.cond(self._has_specific_risk(), woodbury, lambda: self.dense().solve(vectors))

    def is_singular(self) -> Flag:
        return lax.cond(self._has_specific_risk(), lambda: jnp.asarray(False), lambda: self.dense().is_singular())


class RowSpectrum(CovarianceForm):
    """V diag(values) V' + ridge × (I − VV'), where V = X'C is orthonormal and is never formed.

    The rows X span the eigenvectors that have their own eigenvalue. A column of C that is zero adds none.
    """

    rows: Float[Array, "slots assets"]
    combinations: Float[Array, "slots slots"]
    values: Float[Array, " slots"]  # equal to `ridge` where the column of C is zero
    ridge: Scalar
    ones: Vector

    def _coordinates(self, vector: Vector) -> Array:
        return (self.rows @ vector) @ self.combinations

    def dense(self) -> Dense:
        vectors = self.rows.T @ self.combinations
        spanned = Dense.of((vectors * (self.values - self.ridge)[None, :]) @ vectors.T, self.ones)
        floor = jnp.minimum(self.values.min(), self.ridge) * self.ones
        return dataclasses.replace(spanned.shrunk(jnp.ones_like(self.ridge), self.ridge), floor=floor)

    def trace(self) -> Scalar:
        return (self.values - self.ridge).sum() + self.ridge * self.ones.sum()

    def squared_norm(self) -> Scalar:
        return (self.values**2 - self.ridge**2).sum() + self.ridge**2 * self.ones.sum()

    def variance_of(self, weights: Vector) -> Scalar:
        return (self.values - self.ridge) @ self._coordinates(weights) ** 2 + self.ridge * self.ones @ weights**2

    def shrunk(self, scale: Scalar, ridge: Scalar) -> "RowSpectrum":
        return dataclasses.replace(self, values=scale * self.values + ridge, ridge=scale * self.ridge + ridge)

    def solve(self, vectors: Array) -> Array:
        gains = 1 / self.values - 1 / self.ridge
        solutions = [
            vector / self.ridge + (self.combinations @ (gains * self._coordinates(vector))) @ self.rows
            for vector in jnp.atleast_2d(vectors)
        ]
        return jnp.where(self.is_singular(), jnp.nan, jnp.stack(solutions)).reshape(vectors.shape)

    def is_singular(self) -> Flag:
        least = jnp.minimum(self.values.min(), self.ridge)
        return ~(least * self.ones.sum() > negligible(self.ones.dtype) * self.trace())
