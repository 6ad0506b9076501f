"""Shrinkage to a one-factor model (Ledoit and Wolf 2003, "Improved estimation of the covariance matrix ...")."""

from typing import Any

from mcalloc.core.arrays import Returns, row_sums, safe_divide
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.estimators.ledoit_wolf import best_intensity
from mcalloc.sample import Needs, Sample


class SingleFactor(AbstractCovariance):
    """Keeps the variances, and shrinks each covariance to βᵢβⱼσ², from the equally weighted market.

    Example:
        `Strategy(MinVariance(), SingleFactor())`
    """

    needs = Needs.AVERAGES
    masks = True

    def covariance(self, sample: Sample) -> Fit:
        dense, equal = sample.covariance.dense(), sample.ones / sample.n_assets
        variances = dense.variances()
        with_market = dense.matrix @ equal
        market_variance = with_market @ equal
        betas = safe_divide(with_market, market_variance)

        def per_row(rows: Returns) -> Any:
            market, exposure, squares = rows @ equal, rows @ betas, row_sums(rows**2)
            shared = 2 * market * (squares * exposure - rows**3 @ betas) - market**2 * (
                exposure**2 - rows**2 @ betas**2
            )
            return squares**2 - row_sums(rows**4) - shared

        # Sums over pairs of different assets: S with S, S with the target, and the target with itself.
        sample_norm = dense.squared_norm() - variances @ variances
        overlap = market_variance * (betas @ (dense.matrix @ betas) - betas**2 @ variances)
        target_norm = market_variance**2 * ((betas @ betas) ** 2 - betas**2 @ betas**2)
        error = sample.average(per_row) - sample_norm + overlap
        intensity = best_intensity(error, sample_norm - 2 * overlap + target_norm, sample)
        shrunk = dense.shrunk(1 - intensity, intensity * (variances - market_variance * betas**2))
        return Fit(shrunk.plus_outer(intensity * market_variance, betas), {"intensity": intensity})
