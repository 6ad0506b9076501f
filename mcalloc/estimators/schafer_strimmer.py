"""The estimator of corpcor's `cov.shrink` (Schäfer and Strimmer 2005; Opgen-Rhein and Strimmer 2007)."""

from typing import Any

import jax.numpy as jnp

from mcalloc.core.arrays import Returns, safe_divide, safe_sqrt
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.sample import Needs, Sample


class SchaferStrimmer(AbstractCovariance):
    """Shrinks the correlations to zero and the variances to their median, each with its own intensity.

    An intensity is the summed sampling variance over the squared distance to the target. Divisor T − 1.

    Example:
        `Strategy(MinVariance(), SchaferStrimmer())`
    """

    needs = Needs.AVERAGES
    masks = True

    def covariance(self, sample: Sample) -> Fit:
        dense, dof = sample.covariance.dense(), sample.count - 1
        variances = dense.variances()
        precisions = safe_divide(sample.ones, variances)

        def per_row(rows: Returns) -> Any:
            squares = rows**2
            return (squares @ precisions) ** 2, squares**2

        all_pairs, fourth_moments = sample.average(per_row)
        correlation_moment, variance_moment = all_pairs - fourth_moments @ precisions**2, fourth_moments.sum()
        squared_correlations = precisions @ (dense.matrix**2 @ precisions) - precisions @ variances
        to_zero = safe_divide(correlation_moment - squared_correlations, dof * squared_correlations, otherwise=1)
        gaps = variances - sample.universe.median(variances) * sample.ones
        to_median = safe_divide(variance_moment - variances @ variances, dof * gaps @ gaps, otherwise=1)
        to_zero, to_median = jnp.clip(to_zero, 0, 1), jnp.clip(to_median, 0, 1)

        shrunk_variances = (variances - to_median * gaps) * sample.count / dof
        # A constant column has no correlations, so its whole variance comes from the diagonal.
        ridge = jnp.where(variances > 0, to_zero, 1) * shrunk_variances
        shrunk = dense.rescaled(safe_sqrt(shrunk_variances * precisions)).shrunk(1 - to_zero, ridge)
        return Fit(shrunk, {"intensity": to_zero, "variance_intensity": to_median})
