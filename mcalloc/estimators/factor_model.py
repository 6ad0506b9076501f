"""A statistical factor model."""

import equinox as eqx
import jax.numpy as jnp

from mcalloc.core.arrays import diagonal, negligible
from mcalloc.core.settings import whole_number
from mcalloc.core.status import Status, fail_if
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.linalg import Dense, eigh
from mcalloc.sample import Needs, Sample


class FactorModel(AbstractCovariance):
    """The first `n_factors` principal components, and a diagonal that restores the sample variances."""

    n_factors: int = eqx.field(static=True)

    needs = Needs.MOMENTS
    masks = True

    def __init__(self, n_factors: int = 3) -> None:
        self.n_factors = whole_number(n_factors, "n_factors")

    def covariance(self, sample: Sample) -> Fit:
        dense = sample.covariance.dense()
        values, vectors = eigh(dense.matrix)
        # Rounding leaves tiny loadings on a constant column, which would pass for a variance.
        varies = dense.variances() > 0
        values, loadings = values[-self.n_factors :], jnp.where(varies[:, None], vectors[:, -self.n_factors :], 0)
        common = (loadings * values[None, :]) @ loadings.T
        specific = dense.variances() - diagonal(common)
        specific = jnp.where(specific > negligible(specific.dtype) * dense.variances(), specific, 0)
        model = Dense.of(common, sample.ones).shrunk(jnp.ones_like(sample.count), specific)
        too_few = sample.count <= jnp.minimum(self.n_factors + 1, sample.n_assets)
        return Fit(model, {"explained": values.sum() / dense.trace()}, fail_if(too_few, Status.TOO_FEW_OBSERVATIONS))
