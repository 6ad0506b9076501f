"""NIW draws from SciPy's inverse Wishart."""

import numpy as np
from scipy.stats import invwishart

from benchmarks.reference.bayes import NIW
from benchmarks.reference.core import Moments, matvec


def sample_niw(niw: NIW, n_draws: int, *, seed: int = 0) -> Moments:
    rng, n = np.random.default_rng(seed), len(niw.mean)
    covs = invwishart.rvs(niw.cov_strength, niw.cov_strength * niw.cov, size=n_draws, random_state=rng)
    covs = np.reshape(covs, (n_draws, n, n))  # SciPy drops axes of length one
    noise = rng.normal(0, niw.mean_strength**-0.5, (n_draws, n))
    return Moments(niw.mean + matvec(np.linalg.cholesky(covs), noise), covs)
