"""A covariance whose Cholesky factor is already known, as when a simulation draws the factor itself."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import SMALL, Flag, Matrix, Scalar, Vector, diagonal, gram, negligible, row_sums
from mcalloc.linalg.covariance import CovarianceForm, Dense
from mcalloc.linalg.factorisations import Stacked, one_at_a_time


class Factored(CovarianceForm):
    """LL' for a lower triangular L. A solve takes N² steps, and XLA drops the product unless something reads it."""

    factor: Matrix
    product: Dense
    ones: Vector

    @classmethod
    def of(cls, factor: Matrix, deficient: Flag) -> CovarianceForm:
        product = Dense.of(gram(factor), deficient=deficient)
        # A small matrix is eliminated in one loop across a batch, where substitution would take two.
        return product if len(factor) <= SMALL else cls(factor=factor, product=product, ones=product.ones)

    def dense(self) -> Dense:
        return self.product

    def trace(self) -> Scalar:
        return row_sums(self.factor**2).sum()

    def squared_norm(self) -> Scalar:
        return self.product.squared_norm()

    def variance_of(self, weights: Vector) -> Scalar:
        return jnp.sum((weights @ self.factor) ** 2)

    def shrunk(self, scale: Scalar, ridge: Scalar) -> Dense:
        return self.product.shrunk(scale, ridge)

    def solve(self, vectors: Array) -> Array:
        solution = _substitute(self.factor, jnp.atleast_2d(vectors)).reshape(vectors.shape)
        return jnp.where(self.is_singular(), jnp.nan, solution)

    def is_singular(self) -> Flag:
        definite = diagonal(self.factor) ** 2 > negligible(self.factor.dtype) * row_sums(self.factor**2)
        return self.product.deficient | ~definite.all()


@jax.custom_jvp
@one_at_a_time
def _substitute(factor: Matrix, vectors: Stacked) -> Stacked:
    # The transposes are the same arrays, already in LAPACK's column order.
    half = lax.linalg.triangular_solve(factor.T, vectors.T, left_side=True, lower=False, transpose_a=True)
    return lax.linalg.triangular_solve(factor.T, half, left_side=True, lower=False).T


@_substitute.defjvp
def _substitute_jvp(primals: tuple[Matrix, Stacked], tangents: tuple[Matrix, Stacked]) -> tuple[Any, Any]:
    (factor, vectors), (d_factor, d_vectors) = primals, tangents
    solution, inverse = _substitute(factor, vectors), _substitute(factor, jnp.eye(len(factor), dtype=factor.dtype))
    return solution, (d_vectors - solution @ d_factor @ factor.T - solution @ factor @ d_factor.T) @ inverse
