"""The reference's Student-t estimator: one chain for each sample of a stack, all advanced together."""

import numpy as np
from scipy import special

from benchmarks.reference.bayes import bartlett_factor
from benchmarks.reference.core import Array, Moments, diagonal, matvec, outer

DOFS = np.geomspace(2.5, 100, 32)


def student_t(stack: Array, n_draws: int, n_burn: int, *, seed: int = 0) -> Moments:
    """Predictive moments for (B, T, N) rows, under a flat prior on the mean and a rescaled diagonal one on Σ."""
    rng, (b, t, n) = np.random.default_rng(seed), stack.shape
    variances, weights, factor = stack.var(axis=1), np.ones((b, t)), np.ones((b, 1))
    constants = t * (special.gammaln((DOFS + n) / 2) - special.gammaln(DOFS / 2) - n / 2 * np.log(DOFS))
    dof, first, second = np.full((b, 1), DOFS[-1]), np.zeros((b, n)), np.zeros((b, n, n))
    for sweep in range(-n_burn, n_draws):
        total = weights.sum(axis=1, keepdims=True)
        centre = matvec(stack.mT, weights) / total
        residuals = stack - centre[:, None]
        scatter = (residuals.mT * weights[:, None]) @ residuals
        diagonal(scatter)[...] += factor * variances
        if sweep >= 0:
            first += centre
            second += scatter * ((dof / (dof - 2) + 1 / total) / (t + 1))[..., None] + outer(centre)
        whitener = np.linalg.solve(np.linalg.cholesky(scatter).mT, bartlett_factor(rng, (b,), n, t + n + 2))
        white = residuals @ whitener - (rng.standard_normal((b, n)) / np.sqrt(total))[:, None]
        distances = np.vecdot(white, white)
        trace = np.vecdot(np.vecdot(whitener, whitener), variances)
        factor = np.maximum(rng.chisquare(n * (n + 2), b) / trace, 1)[:, None]
        likelihoods = constants - (DOFS + n) / 2 * np.log1p(distances[:, None] / DOFS[:, None]).sum(axis=2)
        dof = DOFS[np.argmax(likelihoods + rng.gumbel(size=likelihoods.shape), axis=1), None]
        weights = rng.chisquare(dof + n, (b, t)) / (dof + distances)
    return Moments(first / n_draws, second / n_draws - outer(first / n_draws))
