"""Nonlinear shrinkage (Ledoit and Wolf 2022, "Quadratic shrinkage for large covariance matrices")."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.arrays import Integer, Scalar, diagonal_matrix, negligible, outer, safe_divide, safe_sqrt
from mcalloc.core.status import Status, fail_if
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.linalg import Dense, LowRankPlusRidge, eigh
from mcalloc.linalg.low_rank import RowSpectrum
from mcalloc.sample import Needs, Sample


class QuadraticInverse(AbstractCovariance):
    """Keeps the eigenvectors and the trace, and moves each eigenvalue by how its neighbours crowd it.

    Works for N > T, where the null space gets one common eigenvalue. Divisor T − 1.

    Example:
        `Strategy(MinVariance(), QuadraticInverse())`
    """

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def covariance(self, sample: Sample) -> Fit:
        form, ones = sample.covariance, sample.ones
        if isinstance(form, LowRankPlusRidge):
            # XX'u = λu makes X'u / √λ a unit eigenvector of X'X, and the others are its null space.
            shares, paths = eigh(form.gram * (form.scale / form.trace()))
            shrunk = _shrink(shares, sample)
            lengths = safe_sqrt(jnp.where(shrunk.positive, shares, 0) * (form.trace() / form.scale))
            centred = paths - outer(form.used, form.used @ paths / sample.count)
            combinations = centred * safe_divide(jnp.ones_like(lengths), lengths)[None, :]
            return Fit(RowSpectrum(form.rows, combinations, shrunk.values, shrunk.null, ones), status=shrunk.status)
        # Negative eigenvalues set the unlisted assets apart from the null space.
        shares, vectors = eigh(form.dense().matrix / form.trace() - diagonal_matrix(1 - ones))
        shrunk = _shrink(shares, sample)
        matrix = (vectors * shrunk.values[None, :]) @ vectors.T * outer(ones, ones)
        return Fit(Dense(matrix, ones, jnp.asarray(False), shrunk.values.min() * ones), status=shrunk.status)


class _Spectrum(NamedTuple):
    positive: Array  # which of the sample's eigenvalues are not zero
    values: Array  # what each becomes, which is `null` for the rest
    null: Scalar
    status: Integer


def _shrink(shares: Array, sample: Sample) -> _Spectrum:
    """From ascending eigenvalues as shares of the trace, which need include no zero ones."""
    n, dof = sample.n_assets, sample.count - 1
    positive = jnp.arange(len(shares), 0, -1, dtype=shares.dtype) <= jnp.minimum(n, dof)
    rank = positive.sum(dtype=shares.dtype)
    inverse = jnp.where(positive, 1 / jnp.where(positive, shares, 1), 0)
    average = positive.astype(shares.dtype) / rank

    c = n / dof
    bandwidth = (jnp.minimum(c, 1 / c) ** 2 / n) ** 0.35
    gaps = inverse[None, :] - inverse[:, None]
    kernel = safe_divide(inverse[None, :], gaps**2 + (bandwidth * inverse[None, :]) ** 2)
    theta = (kernel * gaps) @ average
    amplitude = theta**2 + (kernel @ (bandwidth * inverse * average)) ** 2
    capped = jnp.minimum(c, 1)
    precisions = inverse * ((1 - capped) ** 2 + 2 * capped * (1 - capped) * theta + capped**2 * amplitude)
    values = safe_divide(jnp.ones_like(precisions), precisions)
    # Without a null space any positive value will do, and the mean is of the right size.
    null = jnp.where(c > 1, safe_divide(jnp.ones_like(c), (c - 1) * inverse @ average), values @ average)

    trace = sample.covariance.trace() * sample.count / dof
    scale = trace / (values.sum() + (n - rank) * null)
    collinear = jnp.any(positive & (shares < negligible(shares.dtype) ** 1.3)) | (trace <= 0)
    return _Spectrum(
        positive, scale * jnp.where(positive, values, null), scale * null, fail_if(collinear, Status.SINGULAR)
    )
