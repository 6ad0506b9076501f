"""Covariance matrices that carry their structure, and so know the best way to solve with themselves.

In a changing universe `ones` is 1 for a listed asset and 0 for the rest, whose rows and columns
are zero. Solves then work on the listed assets alone.
"""

import abc
import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import (
    Flag,
    Matrix,
    Scalar,
    Vector,
    computed_once,
    diagonal,
    diagonal_matrix,
    negligible,
    outer,
    row_sums,
)
from mcalloc.linalg.factorisations import solve


class CovarianceForm(eqx.Module):
    ones: eqx.AbstractVar[Vector]

    @abc.abstractmethod
    def dense(self) -> "Dense": ...

    @abc.abstractmethod
    def trace(self) -> Scalar: ...

    @abc.abstractmethod
    def squared_norm(self) -> Scalar:
        """The sum of the squared entries."""

    @abc.abstractmethod
    def variance_of(self, weights: Vector) -> Scalar: ...

    def times(self, weights: Vector) -> Vector:
        """Σw, which is half the gradient of the variance."""
        return jax.grad(self.variance_of)(weights) / 2

    @abc.abstractmethod
    def shrunk(self, scale: Scalar, ridge: Scalar) -> "CovarianceForm":
        """scale × Σ + ridge × I."""

    @abc.abstractmethod
    def solve(self, vectors: Array) -> Array:
        """Σ⁻¹ times a vector, or times each row of a stack. NaN if Σ is singular."""

    @abc.abstractmethod
    def is_singular(self) -> Flag: ...


class Dense(CovarianceForm):
    matrix: Matrix
    ones: Vector
    # The counts alone show that it is singular, whatever rounding makes of the pivots.
    deficient: Flag
    # A diagonal that the matrix is known to exceed. If it is clearly positive, no rank test is needed.
    floor: Vector

    @classmethod
    def of(cls, matrix: Matrix, ones: Vector | None = None, deficient: Flag | bool = False) -> "Dense":
        ones = jnp.ones(len(matrix), matrix.dtype) if ones is None else ones
        return cls(matrix, ones, jnp.asarray(deficient), jnp.zeros_like(ones))

    def dense(self) -> "Dense":
        return self

    def variances(self) -> Vector:
        return diagonal(self.matrix)

    def trace(self) -> Scalar:
        return self.variances().sum()

    def squared_norm(self) -> Scalar:
        return row_sums(self.matrix**2).sum()

    def variance_of(self, weights: Vector) -> Scalar:
        return weights @ self.times(weights)

    def times(self, weights: Vector) -> Vector:
        return self.matrix @ weights

    def shrunk(self, scale: Scalar, ridge: Scalar | Vector) -> "Dense":
        """Here `ridge` may differ by asset."""
        ridge = ridge * self.ones
        matrix = scale * self.matrix + diagonal_matrix(ridge)
        return Dense(matrix, self.ones, self.deficient & jnp.all(ridge <= 0), scale * self.floor + ridge)

    def scaled(self, scale: Scalar) -> "Dense":
        return Dense(scale * self.matrix, self.ones, self.deficient, scale * self.floor)

    def rescaled(self, scales: Vector) -> "Dense":
        """The covariance of each asset times its scale."""
        return Dense(self.matrix * outer(scales, scales), self.ones, self.deficient, self.floor * scales**2)

    def plus_outer(self, weight: Scalar, vector: Vector) -> "Dense":
        """Σ + weight × vv'."""
        floor = jnp.where(weight >= 0, self.floor, 0)
        return Dense(self.matrix + weight * outer(vector, vector), self.ones, self.deficient, floor)

    def padded(self) -> Matrix:
        """The matrix with unit variance for unlisted assets, which makes it invertible."""
        return self.matrix + diagonal_matrix(1 - self.ones)

    def solve(self, vectors: Array) -> Array:
        return jnp.where(self.deficient, jnp.nan, solve(self.padded(), vectors))

    def is_singular(self) -> Flag:
        known = lax.stop_gradient(self)
        clear = known.floor > negligible(known.floor.dtype) * known.variances()
        return lax.cond(
            jnp.all(clear | (known.ones == 0)),
            lambda: jnp.asarray(False),
            lambda: jnp.isnan(known.solve(known.ones)[0]),
        )


class LowRankPlusRidge(CovarianceForm):
    """scale × X'X + ridge × I for centred rows X, solved in T × T, which is cheaper when T < N."""

    rows: Float[Array, "slots assets"]  # not yet centred; zero where `used` is zero
    used: Float[Array, " slots"]
    gram: Float[Array, "slots slots"]  # XX'
    ones: Vector
    scale: Scalar
    ridge: Scalar

    def _centred(self, values: Array) -> Array:
        """Remove from each row its mean over the used slots."""
        return values - outer(values @ self.used / self.used.sum(), self.used)

    def dense(self) -> Dense:
        columns = self._centred(self.rows.T)
        return Dense.of(columns @ columns.T, self.ones, self.used.sum() <= self.ones.sum()).shrunk(
            self.scale, self.ridge
        )

    def trace(self) -> Scalar:
        return self.scale * diagonal(self.gram).sum() + self.ridge * self.ones.sum()

    def squared_norm(self) -> Scalar:
        cross = 2 * self.scale * self.ridge * diagonal(self.gram).sum()
        return (
            self.scale**2 * computed_once(jnp.sum(self.gram**2, axis=1)).sum() + cross + self.ridge**2 * self.ones.sum()
        )

    def variance_of(self, weights: Vector) -> Scalar:
        (path,) = self._centred((self.rows @ weights)[None])
        return self.scale * path @ path + self.ridge * weights @ weights

    def shrunk(self, scale: Scalar, ridge: Scalar) -> "LowRankPlusRidge":
        return dataclasses.replace(self, scale=scale * self.scale, ridge=scale * self.ridge + ridge)

    def solve(self, vectors: Array) -> Array:
        stack = jnp.atleast_2d(vectors)
        inner = self.scale * self.gram + diagonal_matrix(jnp.full_like(self.used, self.ridge))
        # One product per vector: a product with a two-row matrix is far slower than two with a vector.
        weights = self._centred(solve(inner, self._centred(jnp.stack([self.rows @ v for v in stack]))))
        solution = (stack - self.scale * jnp.stack([w @ self.rows for w in weights])) / self.ridge
        return jnp.where(self.is_singular(), jnp.nan, solution).reshape(vectors.shape)

    def is_singular(self) -> Flag:
        return self.ridge * self.ones.sum() <= negligible(self.ones.dtype) * self.trace()
