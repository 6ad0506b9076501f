"""The sample moments."""

from mcalloc.core.arrays import Vector
from mcalloc.estimators.base import AbstractCovariance, AbstractMean
from mcalloc.linalg import CovarianceForm
from mcalloc.sample import Needs, Sample


class SampleMean(AbstractMean):
    """The average return.

    Example:
        `PlugIn(mean=SampleMean(), cov=LedoitWolf())`
    """

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def mean(self, sample: Sample) -> Vector:
        return sample.mean


class SampleCovariance(AbstractCovariance):
    """The maximum-likelihood covariance, with divisor T. Singular unless T > N.

    Example:
        `Strategy(MinVariance(), SampleCovariance())`
    """

    needs = Needs.MOMENTS
    masks = True

    def covariance(self, sample: Sample) -> CovarianceForm:
        return sample.covariance
