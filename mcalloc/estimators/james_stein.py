"""James and Stein's mean."""

import jax.numpy as jnp

from mcalloc.core.arrays import safe_divide
from mcalloc.core.status import Status, fail_if
from mcalloc.estimators.base import AbstractMean, Fit
from mcalloc.sample import Needs, Sample


class JamesStein(AbstractMean):
    """Shrinks the means to their average b, with intensity min(1, (N − 2) / (T (μ − b)'Σ⁻¹(μ − b))).

    Example:
        `PlugIn(mean=JamesStein(), cov=LedoitWolf())`
    """

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def mean(self, sample: Sample) -> Fit:
        gap = sample.universe.demean(sample.mean)
        distance = gap @ sample.covariance.solve(gap)
        intensity = jnp.clip(safe_divide(sample.n_assets - 2, sample.count * distance), 0, 1)
        singular = jnp.isnan(distance) & jnp.isfinite(gap.sum())
        return Fit(sample.mean - intensity * gap, {"mean_intensity": intensity}, fail_if(singular, Status.SINGULAR))
