"""The estimator of corpcor's `cov.shrink` (Schäfer and Strimmer 2005; Opgen-Rhein and Strimmer 2007)."""

from typing import Any

import jax.numpy as jnp

from mcalloc.arrays import Returns, Scalar, Vector, ratio, root
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.sample import Needs, Sample


class SchaferStrimmer(AbstractCovariance):
    """Shrinks the correlations to zero and the variances to their median, each with its own intensity.

    An intensity is the summed sampling variance over the squared distance to the target. Divisor T − 1.
    """

    needs = Needs.AVERAGES
    masks = True

    def covariance(self, sample: Sample) -> Fit:
        dense, spare = sample.covariance.dense(), sample.count - 1
        variances = dense.variances()
        precisions = ratio(sample.ones, variances)

        def per_row(rows: Returns) -> Any:
            squares = rows**2
            return (squares @ precisions) ** 2, squares**2

        all_pairs, fourth_moments = sample.average(per_row)
        correlation_moment, variance_moment = all_pairs - fourth_moments @ precisions**2, fourth_moments.sum()
        squared_correlations = precisions @ (dense.matrix**2 @ precisions) - precisions @ variances
        to_zero = ratio(correlation_moment - squared_correlations, spare * squared_correlations, otherwise=1)
        gaps = variances - _median(variances, sample.ones) * sample.ones
        to_median = ratio(variance_moment - variances @ variances, spare * gaps @ gaps, otherwise=1)
        to_zero, to_median = jnp.clip(to_zero, 0, 1), jnp.clip(to_median, 0, 1)

        shrunk_variances = (variances - to_median * gaps) * sample.count / spare
        # A constant column has no correlations, so its whole variance comes from the diagonal.
        ridge = jnp.where(variances > 0, to_zero, 1) * shrunk_variances
        shrunk = dense.rescaled(root(shrunk_variances * precisions)).shrunk(1 - to_zero, ridge)
        return Fit(shrunk, {"intensity": to_zero, "variance_intensity": to_median})


def _median(values: Vector, ones: Vector) -> Scalar:
    """The median over listed assets, by counting: N² comparisons vectorise, and a sort does not."""
    at_or_below = (values[None, :] <= values[:, None]).astype(values.dtype) @ ones
    half = ones.sum() / 2
    lower, upper = (
        jnp.min(jnp.where(enough & (ones > 0), values, jnp.inf)) for enough in (at_or_below >= half, at_or_below > half)
    )
    return (lower + upper) / 2
