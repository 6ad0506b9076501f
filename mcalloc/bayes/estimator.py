"""The predictive moments of a conjugate model, as an estimator."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from mcalloc.bayes.niw import NIW
from mcalloc.core.arrays import Integer, Parameter, diagonal_matrix
from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractEstimator, AbstractMean
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import Dense
from mcalloc.sample import Needs, Sample


class Bayes(AbstractEstimator):
    """The mean and covariance of the next return under an NIW prior.

    Args:
        prior: an `NIW`. By default one is made from each sample, whose average variance is v: μ₀ = 0, T₀ = 5,
            ν₀Σ₀ = (N + 4) v I and ν₀ = 2N + 5, so that Σ has prior mean v I.
        centred: `False` takes ν₀ = N + 4.
        centre: a mean estimator, such as `BlackLitterman`, in place of that μ₀.
        mean_strength: in place of that T₀.

    Example:
        `Strategy(MeanVariance(5), Bayes())`
    """

    prior: NIW | None
    centred: Parameter
    centre: AbstractMean | None
    mean_strength: Parameter | None

    needs = Needs.MOMENTS
    masks = True

    def __init__(
        self,
        prior: NIW | None = None,
        centred: bool = True,
        *,
        centre: AbstractMean | None = None,
        mean_strength: Any = None,
    ) -> None:
        if prior is not None and (centre is not None or mean_strength is not None or not centred):
            raise InputError("centred, centre and mean_strength shape the default prior: leave them out with prior=")
        self.prior = None if prior is None else require_kind(prior, NIW, "prior", "NIW(mean, 5, cov, 20)")
        self.centred = np.bool_(centred)
        self.centre = (
            None if centre is None else require_kind(centre, AbstractMean, "centre", "BlackLitterman(weights)")
        )
        strength = 5 if mean_strength is None else mean_strength
        self.mean_strength = (
            scalar_setting(strength, "improper prior: mean_strength", above=0) if prior is None else None
        )

    def prior_for(self, sample: Sample) -> tuple[NIW, Integer | int]:
        """The prior and a status."""
        if self.prior is not None:
            return self.prior, 0
        n = sample.n_assets
        centre = (
            Moments(jnp.zeros_like(sample.mean), sample.covariance)
            if self.centre is None
            else self.centre.checked_estimate(sample)
        )
        # Leaving an asset out of an inverse Wishart uses up one degree of freedom.
        strength = jnp.where(self.centred, 2 * n + 5, n + 4) + len(sample.mean) - n
        variance = sample.covariance.trace() / n
        cov = diagonal_matrix(jnp.full_like(sample.mean, (n + 4) * variance / strength))
        status = first_failure(centre.status, fail_if(variance <= 0, Status.SINGULAR))
        return NIW(centre.mean, self.mean_strength, cov, strength), status

    def estimate(self, sample: Sample) -> Moments:
        prior, status = self.prior_for(sample)
        posterior = prior.updated(sample)
        mean, cov = posterior.predictive()
        too_few = fail_if(posterior.cov_strength <= len(mean) + 1, Status.TOO_FEW_OBSERVATIONS)
        unlisted = len(mean) - sample.n_assets
        diagnostics = {
            "intensity": (prior.cov_strength - unlisted) / (posterior.cov_strength - unlisted),
            "mean_intensity": prior.mean_strength / posterior.mean_strength,
        }
        return Moments(mean, Dense.of(cov, sample.ones), diagnostics, first_failure(status, too_few))
