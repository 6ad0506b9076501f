"""Batched NumPy that draws each sample's mean and scatter directly (Bartlett), and never its rows."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.reference.allocation import resampled_draws
from benchmarks.reference.bayes import NIW, bartlett_factor, bayes, gram
from benchmarks.reference.core import Array, Moments, Rule, Sample, chunks
from benchmarks.reference.rules import certainty_equivalent, mean_variance
from benchmarks.reference.studies import Average


class _DrawnMoments(Sample):
    """A sample known only by its size, mean and covariance."""

    def __init__(self, n_obs: int, mean: Array, cov: Array) -> None:
        self.n_obs, self.n_assets, self.mean, self.cov = n_obs, mean.shape[-1], mean, cov


def opportunity_cost(
    truth: Moments, prior: NIW, n_obs: Sequence[int], risk_aversion: float, n_reps: int, *, seed: int = 0
) -> Average:
    """Costs `(2, sizes)` of sample and of Bayes mean-variance on a Gaussian market, for T > N."""
    rng, n = np.random.default_rng(seed), len(truth.mean)
    best = certainty_equivalent(mean_variance(*truth, risk_aversion), truth, risk_aversion)
    costs = np.empty((2, len(n_obs), n_reps))
    for column, t in enumerate(n_obs):
        root = np.linalg.cholesky(truth.cov / t)
        for index, batch in chunks(n_reps, n * n, batched=True):
            mean = truth.mean + rng.standard_normal((*batch, n)) @ root.T
            cov = gram(root @ bartlett_factor(rng, batch, n, t - 1))
            for row, estimate in enumerate([(mean, cov), bayes(_DrawnMoments(t, mean, cov), prior)]):
                weights = mean_variance(*estimate, risk_aversion)
                costs[row, column, index] = best - certainty_equivalent(weights, truth, risk_aversion)
    return Average(costs.mean(axis=-1), costs.std(axis=-1, ddof=1) / np.sqrt(n_reps))


def simulate(truth: Moments, rule: Rule, metric: Callable[[Array], Array], n_obs: int, n_reps: int) -> Average:
    """The average `metric` of a rule's weights on the sample moments of a Gaussian market."""
    rng, batches = np.random.default_rng(0), chunks(n_reps, truth.cov.size, batched=True)
    values = np.hstack([metric(resampled_draws(*truth, n_obs, rule, count, rng)) for _, (count,) in batches])
    return Average(values.mean(axis=-1), values.std(axis=-1, ddof=1) / np.sqrt(n_reps))
