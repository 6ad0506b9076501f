"""A grid of shrinkage intensities, as a careful NumPy user would simulate it."""

import numpy as np

from benchmarks.reference.studies import Average


def shrunk_min_variance(cov: np.ndarray, intensities: np.ndarray, n_obs: int, n_reps: int) -> Average:
    """The true variance of minimum variance at each intensity.

    The scatter is drawn by Bartlett's method, and one eigendecomposition of it serves the whole grid.
    """
    rng, n, root = np.random.default_rng(0), len(cov), np.linalg.cholesky(cov / n_obs)
    shares, variances = intensities[:, None], []
    batch = max(2**17 // (n * max(n, len(shares))), 1)
    for start in range(0, n_reps, batch):
        count = min(batch, n_reps - start)
        factor = np.tril(rng.standard_normal((count, n, n)), -1)
        factor[:, range(n), range(n)] = np.sqrt(rng.chisquare(n_obs - 1 - np.arange(n), (count, n)))
        factor = root @ factor
        values, vectors = np.linalg.eigh(factor @ factor.mT)
        shrunk = (1 - shares) * values[:, None, :] + shares * values.mean(axis=1)[:, None, None]
        weights = (vectors.sum(axis=1)[:, None, :] / shrunk) @ vectors.mT
        variances.append(np.einsum("rgi,rgi->rg", weights @ cov, weights) / weights.sum(axis=2) ** 2)
    draws = np.concatenate(variances)
    return Average(draws.mean(axis=0), draws.std(axis=0, ddof=1) / np.sqrt(n_reps))
