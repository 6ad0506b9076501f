"""Shrinkage to the scaled identity (Ledoit and Wolf 2004, "A well-conditioned estimator ...")."""

from typing import Any

import jax.numpy as jnp

from mcalloc.core.arrays import Parameter, Scalar, safe_divide
from mcalloc.core.settings import scalar_setting
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.sample import Needs, Sample


class LedoitWolf(AbstractCovariance):
    """(1 − a) S + a m I, where m is the average variance.

    Unless `intensity` fixes it, a = min(1, Σₜ‖xₜxₜ' − S‖² / (T² ‖S − m I‖²)), as in scikit-learn.

    Args:
        intensity: a, from 0 to 1. By default it is estimated.

    Example:
        `Strategy(MinVariance(), LedoitWolf())`
    """

    intensity: Parameter | None

    masks = matrix_free = True

    def __init__(self, intensity: Any = None) -> None:
        self.intensity = None if intensity is None else scalar_setting(intensity, "intensity", within=(0, 1))

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs.AVERAGES if self.intensity is None else Needs.MOMENTS

    def covariance(self, sample: Sample) -> Fit:
        intensity = self.intensity
        if intensity is None:
            distance = sample.covariance.squared_norm() - sample.covariance.trace() ** 2 / sample.n_assets
            intensity = best_intensity(sampling_error(sample), distance, sample)
        return towards_identity(sample, intensity)


def sampling_error(sample: Sample) -> Scalar:
    """π: T times the summed variances of the entries of S."""
    return sample.average_norm_to_the_fourth() - sample.covariance.squared_norm()


def best_intensity(error: Scalar, distance: Scalar, sample: Sample) -> Scalar:
    """The intensity that minimises expected Frobenius loss, given π − ρ and the target's squared distance."""
    return jnp.clip(safe_divide(error, sample.count * distance), 0, 1)


def towards_identity(sample: Sample, intensity: Scalar) -> Fit:
    average_variance = sample.covariance.trace() / sample.n_assets
    return Fit(sample.covariance.shrunk(1 - intensity, intensity * average_variance), {"intensity": intensity})
