"""Shrinkage to constant correlation (Ledoit and Wolf 2004, "Honey, I shrunk the sample covariance matrix")."""

from typing import Any

import equinox as eqx

from mcalloc.core.arrays import Parameter, Returns, Scalar, Vector, row_sums, safe_divide, safe_sqrt
from mcalloc.core.settings import scalar_setting
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.estimators.ledoit_wolf import best_intensity, sampling_error
from mcalloc.sample import Needs, Sample


class ConstantCorrelation(AbstractCovariance):
    """Keeps the variances, and shrinks each correlation to their average.

    Args:
        intensity: "published" for (π − ρ) / (T γ), "simple" for the same without ρ, or a number from 0 to 1.

    Example:
        `Strategy(MinVariance(), ConstantCorrelation())`
    """

    formula: str | None = eqx.field(static=True)
    intensity: Parameter | None

    needs = Needs.AVERAGES
    masks = True

    def __init__(self, intensity: Any = "published") -> None:
        named = isinstance(intensity, str)
        if named and intensity not in ("published", "simple"):
            raise InputError(f'intensity must be "published", "simple" or a number, not {intensity!r}')
        self.formula = intensity if named else None
        self.intensity = None if named else scalar_setting(intensity, "intensity", within=(0, 1))

    def covariance(self, sample: Sample) -> Fit:
        dense, n = sample.covariance.dense(), sample.n_assets
        variances = dense.variances()
        scales = safe_sqrt(variances)
        inverse_scales = safe_divide(sample.ones, scales)
        correlation = safe_divide(inverse_scales @ (dense.matrix @ inverse_scales) - n, n * (n - 1))
        intensity = self.intensity
        if intensity is None:
            # Sums over pairs of different assets, from sums over all pairs.
            own = variances @ variances
            cross = scales @ (dense.matrix @ scales) - own
            distance = (
                dense.squared_norm() - own - 2 * correlation * cross + correlation**2 * (variances.sum() ** 2 - own)
            )
            error = sampling_error(sample)
            if self.formula == "published":
                error -= _shared_error(sample, scales, inverse_scales, correlation) - own - correlation * cross
            intensity = best_intensity(error, distance, sample)
        shrunk = dense.shrunk(1 - intensity, intensity * (1 - correlation) * variances)
        diagnostics = {"intensity": intensity, "correlation": correlation}
        return Fit(shrunk.plus_outer(intensity * correlation, scales), diagnostics)


def _shared_error(sample: Sample, scales: Vector, inverse_scales: Vector, correlation: Scalar) -> Scalar:
    """The fourth moments in ρ, the sampling error that the target shares with S."""

    def per_row(rows: Returns) -> Any:
        return (1 - correlation) * row_sums(rows**4) + correlation * (rows**3 @ inverse_scales) * (rows @ scales)

    return sample.average(per_row)
