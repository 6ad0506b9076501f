"""What the NumPy reference shares: samples, moments, small linear algebra, and its two ways to iterate.

Everything is float64 and works over leading batch axes. Nothing here or in the other `reference` modules
imports mcalloc: they are its oracle and its baseline. They assume valid input and check none of it.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
Shape = tuple[int, ...]

# Floats in a chunk's largest array: enough to hide Python's overhead, few enough to stay in cache.
CHUNK_FLOATS = 2**18


class Moments(NamedTuple):
    mean: Array
    cov: Array


class Sample:
    """Rows `(..., T, N)`, with the statistics that several estimators need computed once."""

    def __init__(self, rows: Array) -> None:
        self.rows = np.asarray(rows, dtype=np.float64)
        self.n_obs: int = self.rows.shape[-2]
        self.n_assets: int = self.rows.shape[-1]

    @cached_property
    def mean(self) -> Array:
        return column_means(self.rows)

    @cached_property
    def centred(self) -> Array:
        return self.rows - self.mean[..., None, :]

    @cached_property
    def cov(self) -> Array:
        """The covariance with divisor T."""
        cov = self.centred.mT @ self.centred
        cov /= self.n_obs
        return cov

    @cached_property
    def variances(self) -> Array:
        return diagonal(self.cov).copy()

    @cached_property
    def squares(self) -> Array:
        return self.centred * self.centred

    @cached_property
    def row_norms(self) -> Array:
        """The squared length of each centred row."""
        return np.einsum("...ti,...ti->...t", self.centred, self.centred)

    @cached_property
    def cov_norm(self) -> Array:
        return squared_norm(self.cov)

    @cached_property
    def cov_noise(self) -> Array:
        """Ledoit and Wolf's π, the mean of ‖xx' − S‖² over rows, expanded so that no xx' is formed."""
        return np.vecdot(self.row_norms, self.row_norms) / self.n_obs - self.cov_norm


Estimator = Callable[[Sample], Moments]
Rule = Callable[[Array, Array], Array]


def column_means(rows: Array) -> Array:
    # A product is several times as fast as a reduction over the middle axis.
    n_rows = rows.shape[-2]
    return np.full(n_rows, 1 / n_rows) @ rows


def diagonal(matrix: Array) -> Array:
    """A writable view of the diagonal."""
    return np.einsum("...ii->...i", matrix)


def outer(vector: Array) -> Array:
    return vector[..., :, None] * vector[..., None, :]


def scaled(factor: Array, matrix: Array) -> Array:
    """Each matrix times its own scalar."""
    return np.asarray(factor)[..., None, None] * matrix


def matvec(matrix: Array, vector: Array) -> Array:
    return (matrix @ vector[..., None])[..., 0]


def quadratic(matrix: Array, vector: Array) -> Array:
    """v'Mv for a symmetric M; one product for the whole batch when M is shared."""
    return np.vecdot(vector, vector @ matrix if matrix.ndim == 2 else matvec(matrix, vector))


def squared_norm(matrix: Array) -> Array:
    flat = matrix.reshape(*matrix.shape[:-2], -1)
    return np.vecdot(flat, flat)


def solve(matrix: Array, vector: Array) -> Array:
    return np.linalg.solve(matrix, vector[..., None])[..., 0]


def solve_ones_and(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """M⁻¹1 and M⁻¹v from one factorisation."""
    sides = np.ones((*vector.shape, 2))
    sides[..., 1] = vector
    solved = np.linalg.solve(matrix, sides)
    return solved[..., 0], solved[..., 1]


def total(vector: Array) -> Array:
    """The sum over assets, shaped to broadcast against them."""
    return vector.sum(axis=-1, keepdims=True)


def chunks(count: int, floats_each: int, batched: bool) -> Iterator[tuple[int | slice, Shape]]:
    """Cover `count` items with (index, batch shape): cache-sized slices, or one item with no batch axis."""
    if not batched:
        yield from ((index, ()) for index in range(count))
        return
    size = max(1, CHUNK_FLOATS // floats_each)
    for start in range(0, count, size):
        stop = min(start + size, count)
        yield slice(start, stop), (stop - start,)
