"""Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero 2010)."""

import jax.numpy as jnp

from mcalloc.core.arrays import safe_divide
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.estimators.ledoit_wolf import towards_identity
from mcalloc.sample import Needs, Sample


class OAS(AbstractCovariance):
    """Shrinks to the scaled identity with an intensity that assumes Gaussian returns.

    a = min(1, (‖S‖² + tr² S) / ((T + 1)(‖S‖² − tr² S / N))), as in scikit-learn.

    Example:
        `Strategy(MinVariance(), OAS())`
    """

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def covariance(self, sample: Sample) -> Fit:
        norm, trace = sample.covariance.squared_norm(), sample.covariance.trace()
        intensity = safe_divide(norm + trace**2, (sample.count + 1) * (norm - trace**2 / sample.n_assets), otherwise=1)
        return towards_identity(sample, jnp.minimum(intensity, 1))
