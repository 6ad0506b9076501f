"""Jorion's Bayes-Stein estimators (Jorion 1986, as DeMiguel, Garlappi and Uppal 2009 compute them)."""

import jax.numpy as jnp

from mcalloc.core.arrays import Integer, Scalar, Vector
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.base import AbstractEstimator, AbstractMean, Fit
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import CovarianceForm
from mcalloc.sample import Needs, Sample


class BayesStein(AbstractMean):
    """Shrinks the means to that of the minimum-variance portfolio, m.

    The intensity is (N + 2) / (N + 2 + T (μ − m)'Σ⁻¹(μ − m)), which never reaches 1.

    Example:
        `PlugIn(mean=BayesStein(), cov=LedoitWolf())`
    """

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def mean(self, sample: Sample) -> Fit:
        mean, intensity, _, status = _shrink(sample, sample.covariance)
        return Fit(mean, {"mean_intensity": intensity}, status)


class Jorion(AbstractEstimator):
    """The Bayes-Stein mean with its predictive covariance, from the scatter over T − N − 2.

    Example:
        `Strategy(MeanVariance(5), Jorion())`
    """

    needs = Needs.MOMENTS
    masks = True

    def estimate(self, sample: Sample) -> Moments:
        count, dof = sample.count, sample.count - sample.n_assets - 2
        covariance = sample.covariance.dense().scaled(count / dof)
        mean, intensity, least_variance, status = _shrink(sample, covariance)
        # Jorion's λ is T a / (1 − a). In terms of a, nothing is infinite when the means are equal.
        inflation = 1 + (1 - intensity) / count
        common = intensity / (count + 1 - intensity) * least_variance
        predictive = covariance.scaled(inflation).plus_outer(common, sample.ones)
        status = first_failure(fail_if(dof <= 0, Status.TOO_FEW_OBSERVATIONS), status)
        return Moments(mean, predictive, {"mean_intensity": intensity}, status)


def _shrink(sample: Sample, covariance: CovarianceForm) -> tuple[Vector, Scalar, Scalar, Integer]:
    to_ones, to_mean = covariance.solve(jnp.stack([sample.ones, sample.mean]))
    least_variance = 1 / to_ones.sum()
    target = to_mean.sum() * least_variance
    gap = sample.mean - target * sample.ones
    intensity = (sample.n_assets + 2) / (sample.n_assets + 2 + sample.count * gap @ (to_mean - target * to_ones))
    status = fail_if(jnp.isnan(least_variance) & jnp.isfinite(sample.mean.sum()), Status.SINGULAR)
    return sample.mean - intensity * gap, intensity, least_variance, status
