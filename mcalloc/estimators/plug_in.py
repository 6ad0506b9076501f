"""A mean estimator and a covariance estimator, taken together as the truth."""

import dataclasses

from mcalloc.core.settings import require_kind
from mcalloc.core.status import first_failure
from mcalloc.estimators.base import AbstractCovariance, AbstractEstimator, AbstractMean
from mcalloc.estimators.moments import Moments
from mcalloc.estimators.sample_moments import SampleCovariance, SampleMean
from mcalloc.sample import Needs, Sample


class PlugIn(AbstractEstimator):
    """The sample moments, unless told otherwise. The mean estimator sees the estimated covariance.

    Args:
        mean: a mean estimator; by default `SampleMean()`.
        cov: a covariance estimator; by default `SampleCovariance()`.

    Example:
        `PlugIn(mean=JamesStein(), cov=LedoitWolf())`
    """

    mean: AbstractMean
    cov: AbstractCovariance

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def __init__(self, mean: AbstractMean | None = None, cov: AbstractCovariance | None = None) -> None:
        self.mean = SampleMean() if mean is None else require_kind(mean, AbstractMean, "mean", "JamesStein()")
        self.cov = SampleCovariance() if cov is None else require_kind(cov, AbstractCovariance, "cov", "LedoitWolf()")

    def estimate(self, sample: Sample) -> Moments:
        risk = self.cov.checked_estimate(sample)
        reward = self.mean.checked_estimate(dataclasses.replace(sample, covariance=risk.covariance))
        diagnostics = {**risk.diagnostics, **reward.diagnostics}
        return Moments(reward.mean, risk.covariance, diagnostics, first_failure(risk.status, reward.status))
