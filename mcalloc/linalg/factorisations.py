"""Solves and factorisations of symmetric matrices.

Small matrices are eliminated elementwise, which batches well on every device. Larger ones go to
the sweep or to LAPACK. Each function brings its own derivative, so the loops inside are never differentiated.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import (
    SMALL,
    Integer,
    Matrix,
    Vector,
    diagonal,
    entry,
    negligible,
    outer,
    repeat,
    with_entry,
)
from mcalloc.linalg import sweep

Stacked = Float[Array, "count assets"]


def one_at_a_time(function: Callable[..., Any], on_cpu: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Make `vmap` of a LAPACK call a loop on the CPU, where two batched calls have deadlocked JAX's thread pool."""
    looped = jax.custom_batching.sequential_vmap(on_cpu or function)
    return lambda *operands: lax.platform_dependent(*operands, cpu=looped, default=function)


def solve(matrix: Matrix, vectors: Array) -> Array:
    """Solve a positive definite system for one vector, or each row of a stack. NaN if it is singular."""
    solution, _ = solve_with_pivots(matrix, jnp.atleast_2d(vectors))
    return solution.reshape(vectors.shape)


@jax.custom_jvp
def solve_with_pivots(matrix: Matrix, vectors: Stacked) -> tuple[Stacked, Vector]:
    """`solve`, and the pivots, whose product is the determinant. The pivots carry no gradient."""
    # In float32, the sweep's products of small pivots could underflow.
    sweeps = len(matrix) <= sweep.MOST_ASSETS and len(vectors) <= sweep.MOST_VECTORS and matrix.dtype == jnp.float64
    method = _eliminate if len(matrix) <= SMALL else one_at_a_time(_lapack_solve, sweep.swept if sweeps else None)
    solution, pivots = method(matrix, vectors)
    # A singular matrix often factorises into finite nonsense, so a finite answer proves nothing.
    definite = jnp.all(pivots > negligible(matrix.dtype) * jnp.abs(diagonal(matrix)))
    return jnp.where(definite, solution, jnp.nan), pivots


@solve_with_pivots.defjvp
def _solve_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Any, Any]:
    (matrix, vectors), (d_matrix, d_vectors) = primals, tangents
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    both, pivots = solve_with_pivots(matrix, jnp.concatenate([vectors, identity]))
    solution, inverse = both[: len(vectors)], both[len(vectors) :]
    return (solution, pivots), ((d_vectors - solution @ d_matrix.T) @ inverse, jnp.zeros_like(pivots))


def _eliminate(matrix: Matrix, vectors: Stacked) -> tuple[Stacked, Vector]:
    """Gauss-Jordan by columns, leaving each pivot on the diagonal."""
    size = len(matrix)

    def clear_row(k: Integer | int, table: Array) -> Array:
        row = entry(table, k)
        multipliers = jnp.where(jnp.arange(size, dtype=jnp.int32) == k, 0, row) * (1 / entry(row, k))
        return table - outer(entry(table, k, axis=1), multipliers)

    table = jnp.concatenate([matrix, vectors])
    table = repeat(size, clear_row, table) if size > 1 else table
    pivots = diagonal(table[:size])
    return table[size:] / pivots[None, :], pivots


def _potrf(matrix: Matrix) -> Matrix:
    # The transpose is the same matrix, already in LAPACK's column order.
    return lax.linalg.cholesky(matrix.T, symmetrize_input=False)


def _lapack_solve(matrix: Matrix, vectors: Stacked) -> tuple[Stacked, Vector]:
    factor = _potrf(matrix)
    half = lax.linalg.triangular_solve(factor, vectors.T, left_side=True, lower=True)
    solution = lax.linalg.triangular_solve(factor, half, left_side=True, lower=True, transpose_a=True)
    return solution.T, diagonal(factor.T) ** 2


@jax.custom_jvp
def cholesky(matrix: Matrix) -> Matrix:
    """The lower triangular L with LL' = `matrix`."""
    size = len(matrix)
    if size > SMALL:
        return one_at_a_time(_potrf)(matrix)

    def add_column(k: Integer, columns: Matrix) -> Matrix:
        remainder = entry(matrix, k) - entry(columns, k, axis=1) @ columns
        return with_entry(
            columns, k, jnp.where(jnp.arange(size, dtype=jnp.int32) >= k, remainder, 0) / jnp.sqrt(entry(remainder, k))
        )

    return repeat(size, add_column, jnp.zeros_like(matrix)).T


@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple[Matrix, Matrix]:
    factor = cholesky(*primals)
    identity = jnp.eye(len(factor), dtype=factor.dtype)
    inverse = solve_lower(factor, identity)
    whitened = inverse @ (tangents[0] + tangents[0].T) @ inverse.T / 2
    return factor, factor @ (whitened * (jnp.tril(jnp.ones_like(factor)) - identity / 2))


@jax.custom_jvp
def solve_lower(factor: Matrix, columns: Array) -> Array:
    """L⁻¹B, for lower triangular L and a matrix B."""
    if len(factor) > SMALL:
        return one_at_a_time(lambda a, b: lax.linalg.triangular_solve(a, b, left_side=True, lower=True))(
            factor, columns
        )

    def substitute(k: Integer, solution: Array) -> Array:
        row = entry(factor, k)
        return with_entry(solution, k, (entry(columns, k) - row @ solution) / entry(row, k))

    return repeat(len(factor), substitute, jnp.zeros_like(columns))


@solve_lower.defjvp
def _solve_lower_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (factor, columns), (d_factor, d_columns) = primals, tangents
    solution = solve_lower(factor, columns)
    inverse = solve_lower(factor, jnp.eye(len(factor), dtype=factor.dtype))
    return solution, inverse @ (d_columns - d_factor @ solution)


@jax.custom_jvp
def eigh(matrix: Matrix) -> tuple[Vector, Matrix]:
    """Ascending eigenvalues, and eigenvectors as columns. The gradient is finite at repeated eigenvalues."""
    vectors, values = one_at_a_time(lambda a: tuple(lax.linalg.eigh(a.T, symmetrize_input=False)))(matrix)
    return values, vectors


@eigh.defjvp
def _eigh_jvp(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple[Any, Any]:
    values, vectors = eigh(*primals)
    rotated = vectors.T @ (tangents[0] + tangents[0].T) @ vectors / 2
    gaps = values[None, :] - values[:, None]
    # Turning inside an eigenspace changes no function of the matrix, so that part is left out.
    tied = jnp.abs(gaps) <= negligible(values.dtype) * jnp.max(jnp.abs(values))
    turn = jnp.where(tied, 0, 1 / jnp.where(tied, 1, gaps)) * rotated
    return (values, vectors), (diagonal(rotated), vectors @ turn)
