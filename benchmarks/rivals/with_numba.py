"""A threaded Numba kernel for opportunity cost, written for sample and Bayes mean-variance alone.

It draws the Cholesky factor of each scatter matrix directly (Bartlett), so the sample rule factorises
nothing. N is a compile-time constant, and nothing is allocated for a repetition.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numba import njit, prange
from numba.typed import List

from benchmarks.reference.bayes import NIW
from benchmarks.reference.core import Array, Moments
from benchmarks.reference.rules import mean_variance
from benchmarks.reference.studies import Average

# Each stream has its own generator and sums, so the answer does not depend on the number of threads.
N_STREAMS = 64

inlined = njit(inline="always", fastmath=True, error_model="numpy")


def opportunity_cost(
    truth: Moments,
    prior: NIW,
    n_obs: Sequence[int],
    risk_aversion: float,
    n_reps: int,
    *,
    seed: int = 0,
    share_normals: bool = True,
) -> Average:
    """Costs `(2, sizes)` of sample and of Bayes mean-variance on a Gaussian market, for T > N.

    With `share_normals`, a repetition uses the same normals at every size and redraws only the chi-squares.
    """
    streams = List([np.random.Generator(np.random.SFC64(s)) for s in np.random.SeedSequence(seed).spawn(N_STREAMS)])
    sums = _kernel(len(truth.mean))(
        streams,
        truth.mean,
        np.linalg.cholesky(truth.cov),
        mean_variance(*truth, risk_aversion),
        NIW(prior.mean, float(prior.mean_strength), prior.cov, float(prior.cov_strength)),
        np.asarray(n_obs, dtype=np.float64),
        float(risk_aversion),
        n_reps,
        share_normals,
    )
    mean, mean_square = sums.sum(axis=0) / n_reps
    return Average(mean, np.sqrt((mean_square - mean**2) / (n_reps - 1)))


@cache
def _kernel(n: int) -> Callable[..., Array]:
    @njit(fastmath=True, error_model="numpy")
    def run_stream(
        rng: np.random.Generator,
        true_mean: Array,
        root: Array,
        ideal: Array,
        prior: NIW,
        sizes: Array,
        risk_aversion: float,
        n_reps: int,
        share_normals: bool,
    ) -> Array:
        sums = np.zeros((2, 2, len(sizes)))
        normals, shock, mean, surprise = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
        below, factor, updated, work = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), np.empty((3, n))
        for _ in range(n_reps):
            for column, t in enumerate(sizes):
                if column == 0 or not share_normals:
                    _draw_normals(n, rng, root, normals, shock, below)
                for j in range(n):
                    chi = np.sqrt(rng.chisquare(t - 1 - j))
                    for i in range(j, n):
                        factor[i, j] = below[i, j] + root[i, j] * chi
                    mean[j] = true_mean[j] + shock[j] / np.sqrt(t)
                sample_cost = _cost(n, mean, factor, 1 / t, root, ideal, risk_aversion, work)

                strength = prior.mean_strength + t
                for i in range(n):
                    surprise[i] = mean[i] - prior.mean[i]
                    mean[i] = prior.mean[i] + t / strength * surprise[i]
                _factor_posterior(n, factor, surprise, t * prior.mean_strength / strength, prior, updated)
                scale = (1 + 1 / strength) / (prior.cov_strength + t - n - 1)
                bayes_cost = _cost(n, mean, updated, scale, root, ideal, risk_aversion, work)

                for row, cost in enumerate((sample_cost, bayes_cost)):
                    sums[0, row, column] += cost
                    sums[1, row, column] += cost * cost
        return sums

    @njit(parallel=True)
    def run_streams(
        streams: list[np.random.Generator],
        true_mean: Array,
        root: Array,
        ideal: Array,
        prior: NIW,
        sizes: Array,
        risk_aversion: float,
        n_reps: int,
        share_normals: bool,
    ) -> Array:
        sums = np.empty((N_STREAMS, 2, 2, len(sizes)))
        for unsigned in prange(N_STREAMS):
            stream = np.int64(unsigned)
            share = int(n_reps + stream) // N_STREAMS
            sums[stream] = run_stream(
                streams[stream], true_mean, root, ideal, prior, sizes, risk_aversion, share, share_normals
            )
        return sums

    return run_streams


@inlined
def _draw_normals(n: int, rng: np.random.Generator, root: Array, normals: Array, shock: Array, below: Array) -> None:
    """Fill `shock` with root × z, and `below` with root × the Bartlett factor without its diagonal."""
    for i in range(n):
        normals[i] = rng.standard_normal()
        shock[i] = _dot(root[i], normals, 0, i + 1)
    for j in range(n):
        for i in range(j + 1, n):
            normals[i] = rng.standard_normal()
            below[i, j] = _dot(root[i], normals, j + 1, i + 1)


@inlined
def _factor_posterior(n: int, factor: Array, surprise: Array, weight: float, prior: NIW, out: Array) -> None:
    """The Cholesky factor of the posterior scatter, each entry of which is formed as it is needed."""
    for j in range(n):
        reciprocal = 0.0
        for i in range(j, n):
            entry = prior.cov_strength * prior.cov[i, j] + weight * surprise[i] * surprise[j]
            entry += factor[i, j] * factor[j, j]
            for k in range(j):
                entry += factor[i, k] * factor[j, k] - out[i, k] * out[j, k]
            if i == j:
                reciprocal = 1 / np.sqrt(entry)
            out[i, j] = entry * reciprocal


@inlined
def _cost(
    n: int,
    mean: Array,
    factor: Array,
    scale: float,
    root: Array,
    ideal: Array,
    risk_aversion: float,
    work: Array,
) -> float:
    """The cost of mean-variance weights for `mean` and the covariance scale × factor factor'."""
    ones_ones = ones_mean = 0.0
    for i in range(n):
        to_ones, to_mean = 1.0, mean[i]
        for k in range(i):
            to_ones -= factor[i, k] * work[0, k]
            to_mean -= factor[i, k] * work[1, k]
        work[2, i] = 1 / factor[i, i]
        work[0, i], work[1, i] = to_ones * work[2, i], to_mean * work[2, i]
        ones_ones += work[0, i] * work[0, i]
        ones_mean += work[0, i] * work[1, i]
    # Mixing the two half-solved funds first leaves one back substitution.
    tilt = 1 / (risk_aversion * scale)
    budget = (1 - tilt * ones_mean) / ones_ones
    error_variance = 0.0
    for i in range(n - 1, -1, -1):
        weight, exposure = budget * work[0, i] + tilt * work[1, i], 0.0
        for k in range(i + 1, n):
            weight -= factor[k, i] * work[0, k]
            exposure += root[k, i] * work[1, k]
        work[0, i] = weight * work[2, i]
        work[1, i] = work[0, i] - ideal[i]
        error_variance += (exposure + root[i, i] * work[1, i]) ** 2
    # Between fully invested portfolios, the lost certainty equivalent is γ/2 × the variance of the gap.
    return risk_aversion / 2 * error_variance


@inlined
def _dot(left: Array, right: Array, start: int, stop: int) -> float:
    result = 0.0
    for k in range(start, stop):
        result += left[k] * right[k]
    return result
