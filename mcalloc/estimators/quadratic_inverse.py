"""Nonlinear shrinkage (Ledoit and Wolf 2022, "Quadratic shrinkage for large covariance matrices")."""

import jax.numpy as jnp

from mcalloc.core.arrays import diagonal_matrix, negligible, outer, safe_divide
from mcalloc.core.status import Status, fail_if
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.linalg import Dense, eigh
from mcalloc.sample import Needs, Sample


class QuadraticInverse(AbstractCovariance):
    """Keeps the eigenvectors and the trace, and moves each eigenvalue by how its neighbours crowd it.

    Works for N > T, where the null space gets one common eigenvalue. Divisor T − 1.
    """

    needs = Needs.MOMENTS
    masks = True

    def covariance(self, sample: Sample) -> Fit:
        n, dof = sample.n_assets, sample.count - 1
        dense = sample.covariance.dense().scaled(sample.count / dof)
        trace = dense.trace()
        # Negative eigenvalues set the unlisted assets apart from the null space.
        values, vectors = eigh(dense.matrix / trace - diagonal_matrix(1 - sample.ones))
        from_top = jnp.arange(len(values), 0, -1, dtype=values.dtype)
        positive = from_top <= jnp.minimum(n, dof)
        inverse = jnp.where(positive, 1 / jnp.where(positive, values, 1), 0)
        share = positive.astype(values.dtype) / positive.sum(dtype=values.dtype)

        c = n / dof
        bandwidth = (jnp.minimum(c, 1 / c) ** 2 / n) ** 0.35
        gaps = inverse[None, :] - inverse[:, None]
        kernel = safe_divide(inverse[None, :], gaps**2 + (bandwidth * inverse[None, :]) ** 2)
        theta = (kernel * gaps) @ share
        amplitude = theta**2 + (kernel @ (bandwidth * inverse * share)) ** 2
        capped = jnp.minimum(c, 1)
        precisions = inverse * ((1 - capped) ** 2 + 2 * capped * (1 - capped) * theta + capped**2 * amplitude)
        precisions = jnp.where(positive, precisions, (c - 1) * inverse @ share)
        shrunk = jnp.where(from_top <= n, safe_divide(jnp.ones_like(precisions), precisions), 0)
        shrunk = shrunk * trace / shrunk.sum()

        matrix = (vectors * shrunk[None, :]) @ vectors.T * outer(sample.ones, sample.ones)
        floor = jnp.min(jnp.where(from_top <= n, shrunk, jnp.inf)) * sample.ones
        collinear = jnp.any(positive & (values < negligible(values.dtype) ** 1.3)) | (trace <= 0)
        return Fit(Dense(matrix, sample.ones, jnp.asarray(False), floor), status=fail_if(collinear, Status.SINGULAR))
