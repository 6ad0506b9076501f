"""The prior for inference, which should let the data speak."""

from typing import Any

import jax.numpy as jnp

from mcalloc.bayes.estimator import Bayes
from mcalloc.bayes.niw import NIW
from mcalloc.core.arrays import Integer, diagonal, diagonal_matrix
from mcalloc.core.status import Status, fail_if
from mcalloc.errors import InputError
from mcalloc.sample import Sample

Prior = NIW | Bayes | None

_FLAT = 1e-6  # observations' worth of belief about the mean


def as_prior(prior: Any) -> Prior:
    if prior is None or isinstance(prior, NIW | Bayes):
        return prior
    raise InputError(
        f"prior must be like NIW(mean, 5, cov, 20), or Bayes() for that estimator's prior, not {type(prior).__name__}",
        option="prior",
    )


def prior_for(prior: Prior, sample: Sample) -> tuple[NIW, Integer | int]:
    """The NIW that `prior` stands for, and a status.

    The default is flat in the mean, and expects each asset's own sample variance with the fewest degrees of
    freedom for which Σ has a mean: ν₀ = N + 2. A common scale would swamp a quiet asset or a hedged portfolio.
    """
    if isinstance(prior, NIW):
        return prior, 0
    if isinstance(prior, Bayes):
        return prior.prior_for(sample)
    variances, strength = diagonal(sample.cov), len(sample.mean) + 2
    status = fail_if(jnp.any((variances <= 0) & (sample.ones > 0)), Status.SINGULAR)
    return NIW(jnp.zeros_like(variances), _FLAT, diagonal_matrix(variances / strength), strength), status
