"""Positive definite solves of moderate size on a CPU, where a LAPACK call is too short to reach its speed.

This is the sweep operator (Goodnight 1979, "A tutorial on the SWEEP operator"), on four pivots at a time. XLA runs a
loop of up to eight kernels in order, and hands a longer one to a scheduler that doubles its time. So a step has eight.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import Integer, Matrix, Vector, computed_once, diagonal, outer

# Beyond these, the table outgrows the first cache.
MOST_ASSETS, MOST_VECTORS = 64, 8
_PANEL, _VECTOR_WIDTH = 4, 8


def swept(matrix: Matrix, vectors: Float[Array, "count assets"]) -> tuple[Float[Array, "count assets"], Vector]:
    """The solution for each row of `vectors`, and the pivots."""
    n_assets, count = len(matrix), len(vectors)
    height = -(-n_assets // _PANEL) * _PANEL
    width = -(-(height + count) // _VECTOR_WIDTH) * _VECTOR_WIDTH
    # With a unit diagonal, the identity that each step subtracts costs no digits.
    scales = computed_once(lax.rsqrt(diagonal(matrix)))
    table = computed_once(jnp.eye(height, width, dtype=matrix.dtype))
    table = lax.dynamic_update_slice(table, matrix * outer(scales, scales), (0, 0))
    table = lax.dynamic_update_slice(table, vectors.T * scales[:, None], (0, height))
    start = jnp.int32(0), table, jnp.zeros(height, matrix.dtype)
    _, table, pivots = lax.while_loop(lambda state: state[0] < height, lambda state: _step(*state), start)
    return table[:n_assets, height : height + count].T * scales[None, :], pivots[:n_assets] / scales**2


def _step(first: Integer, table: Array, pivots: Vector) -> tuple[Integer, Array, Vector]:
    """Subtract W'W, where W = L⁻¹(R − I), for the next rows R and the Cholesky factor L of their diagonal block.

    The later rows become the Schur complement. The identity makes the same update divide these rows by their block.
    """
    rows = lax.dynamic_slice_in_dim(table, first, _PANEL, allow_negative_indices=False)
    inverse = _inverse_factor(lax.dynamic_slice(table, (first, first), (_PANEL, _PANEL), allow_negative_indices=False))
    row, column = (lax.broadcasted_iota(jnp.int32, rows.shape, axis) for axis in (0, 1))
    rows = rows - (column - row == first).astype(rows.dtype)
    # As a reduction, it is computed once even in a caller's own `jit`, which drops barriers.
    whitened = jnp.sum(inverse[:, :, None] * rows[None], axis=1)
    for k in range(_PANEL):
        table = table - outer(whitened[k, : len(table)], whitened[k])
    pivots = lax.dynamic_update_slice(pivots, 1 / diagonal(inverse) ** 2, (first,), allow_negative_indices=False)
    return first + _PANEL, table, pivots


def _inverse_factor(block: Matrix) -> Matrix:
    """L⁻¹, where LL' = `block`. The elimination multiplies through by each pivot, since a division is a kernel."""
    below, inverse = lax.broadcasted_iota(jnp.int32, block.shape, 0), jnp.eye(_PANEL, dtype=block.dtype)
    for k in range(_PANEL - 1):
        block, inverse = (jnp.where(below > k, block[k, k] * x - outer(block[:, k], x[k]), x) for x in (block, inverse))
    block, inverse = computed_once(jnp.stack([block, inverse]))
    return inverse * computed_once(lax.rsqrt(diagonal(block) * diagonal(inverse)))[:, None]
