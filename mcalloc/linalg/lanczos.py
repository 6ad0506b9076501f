"""The leading eigenpairs of a positive semidefinite matrix, without the rest.

Lanczos's method finds them, and its answer is kept only if it is proved right to rounding. If it is
not, or the matrix is small, the full decomposition is used.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import Flag, Integer, Matrix, diagonal, repeat, with_entry
from mcalloc.linalg.factorisations import cholesky, eigh

type Eigenpairs = tuple[Float[Array, " count"], Float[Array, "count size"]]


def leading_eigh(matrix: Matrix, count: int) -> Eigenpairs:
    """The `count` largest eigenvalues, ascending, and their eigenvectors as rows."""
    return _from_all(matrix, count) if len(matrix) < 1.5 * _most_steps(count) else _from_lanczos(matrix, count)


def _most_steps(count: int) -> int:
    """Enough even for components at the edge of the noise."""
    return 56 + 6 * count


def _from_all(matrix: Matrix, count: int) -> Eigenpairs:
    values, vectors = eigh(matrix)
    return values[-count:], vectors[:, -count:].T


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _from_lanczos(matrix: Matrix, count: int) -> Eigenpairs:
    pairs, proved = lanczos(matrix, count)
    return lax.cond(proved, lambda: pairs, lambda: _from_all(matrix, count))


@_from_lanczos.defjvp
def _from_lanczos_jvp(count: int, primals: tuple[Matrix], tangents: tuple[Matrix]) -> Any:
    # An eigenvector's derivative involves all the others.
    return jax.jvp(lambda matrix: _from_all(matrix, count), primals, tangents)


def lanczos(matrix: Matrix, count: int) -> tuple[Eigenpairs, Flag]:
    """The Ritz pairs, and whether they are proved to be the leading eigenpairs."""
    size, capacity, dtype = len(matrix), _most_steps(count), matrix.dtype
    rounding = 64 * jnp.finfo(dtype).eps

    def extend(index: Integer, krylov: Any) -> Any:
        basis, images, last, vector = krylov
        vector = vector * lax.rsqrt(vector @ vector)
        image, basis = matrix @ vector, with_entry(basis, index, vector)
        # The three-term recurrence, then one pass against the whole basis to undo its rounding.
        rest = image - (image @ vector) * vector - (image @ last) * last
        return basis, with_entry(images, index, image), vector, rest - (basis @ rest) @ basis

    def attempt(carry: Any) -> Any:
        done, krylov, _, _ = carry
        # Strong factors need far fewer steps, so look once before taking them all.
        stop = jnp.where(done == 0, jnp.int32(16 + 4 * count), capacity)
        basis, images, *_ = krylov = repeat(stop - done, lambda step, state: extend(done + step, state), krylov)
        values, mixes = _from_all(basis @ images.T, count)
        vectors = mixes @ basis
        residual = jnp.abs(mixes @ images - values[:, None] * vectors).max()
        return stop, krylov, (values, vectors), residual <= rounding * values[-1] / size**0.5

    blank = jnp.zeros((capacity, size), dtype)
    start = matrix @ jnp.asarray(np.random.default_rng(0).normal(size=size), dtype)
    _, _, (values, vectors), converged = lax.while_loop(
        lambda carry: (carry[0] < capacity) & ~carry[3],
        attempt,
        (jnp.int32(0), (blank, blank, blank[0], start), (blank[:count, 0], blank[:count]), jnp.asarray(False)),
    )
    orthonormal = jnp.abs(vectors @ vectors.T - jnp.eye(count, dtype=dtype)).max() <= rounding
    # A Krylov space can miss an eigenvalue, such as a repeated one. Then this matrix is not positive definite.
    headroom = values[0] * jnp.eye(size, dtype=dtype) - matrix + (vectors.T * values[None, :]) @ vectors
    return (values, vectors), converged & orthonormal & jnp.all(diagonal(cholesky(headroom)) > 0)
