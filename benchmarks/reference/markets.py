"""Reference markets: each draws raw rows `(..., T, N)` and says what the truth behind them is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.reference.bayes import NIW, expected_moments, gram, inverse_wishart_root
from benchmarks.reference.core import Array, Moments, Sample, Shape, diagonal, matvec, outer


class Market(NamedTuple):
    """`draw(rng, batch, n_obs)` gives rows and their truth, which is `truth` itself unless it varies."""

    truth: Moments
    draw: Callable[[Generator, Shape, int], tuple[Array, Moments]]


def equicorrelated(n_assets: int, correlation: float, vols: tuple[float, float], premium: float) -> Moments:
    """Evenly spaced volatilities, one correlation, and means `premium` × covariance with 1/N."""
    cov = outer(np.linspace(*vols, n_assets)) * (correlation + (1 - correlation) * np.eye(n_assets))
    return Moments(premium * cov.mean(axis=1), cov)


def gaussian_market(mean: Array, cov: Array) -> Market:
    truth, root = Moments(mean, cov), np.linalg.cholesky(cov)

    def draw(rng: Generator, batch: Shape, n_obs: int) -> tuple[Array, Moments]:
        rows = _correlated_normals(rng, batch, n_obs, root)
        rows += mean
        return rows, truth

    return Market(truth, draw)


def student_t_market(mean: Array, cov: Array, dof: float) -> Market:
    """`cov` is the covariance, not the scale matrix."""
    truth, root = Moments(mean, cov), np.linalg.cholesky(cov)

    def draw(rng: Generator, batch: Shape, n_obs: int) -> tuple[Array, Moments]:
        rows = _correlated_normals(rng, batch, n_obs, root)
        rows *= np.sqrt((dof - 2) / rng.chisquare(dof, (*batch, n_obs, 1)))
        rows += mean
        return rows, truth

    return Market(truth, draw)


def bootstrap_market(history: Array, mean_block: float) -> Market:
    """The stationary bootstrap: circular blocks of geometric length. The history's moments are the truth."""
    sample = Sample(history)
    truth = Moments(sample.mean, sample.cov)

    def draw(rng: Generator, batch: Shape, n_obs: int) -> tuple[Array, Moments]:
        steps = np.arange(n_obs)
        restarts = rng.random((*batch, n_obs)) < 1 / mean_block
        restarts[..., 0] = True
        # Within a block, the row's number runs a fixed, uniformly drawn distance ahead of the step.
        block_numbers = np.cumsum(restarts).reshape(restarts.shape) - 1
        leads = rng.integers(sample.n_obs, size=np.count_nonzero(restarts))
        return sample.rows.take((leads[block_numbers] + steps) % sample.n_obs, axis=0), truth

    return Market(truth, draw)


def posterior_market(niw: NIW) -> Market:
    """Gaussian rows whose truth is drawn from `niw` in each repetition."""
    scale_root, n = np.linalg.cholesky(niw.cov_strength * niw.cov), len(niw.mean)

    def draw(rng: Generator, batch: Shape, n_obs: int) -> tuple[Array, Moments]:
        root = inverse_wishart_root(rng, batch, scale_root, niw.cov_strength)
        mean = niw.mean + matvec(root, rng.normal(0, niw.mean_strength**-0.5, (*batch, n)))
        rows = rng.standard_normal((*batch, n_obs, n)) @ root.mT
        rows += mean[..., None, :]
        return rows, Moments(mean, gram(root))

    return Market(expected_moments(niw), draw)


def regime_market(mean: Array, volatilities: Array, correlation: Array, switch: float) -> Market:
    """Two rows of volatilities, swapped with chance `switch` each period. The truth is that of the next row."""
    root, covs = np.linalg.cholesky(correlation), outer(volatilities) * correlation

    def draw(rng: Generator, batch: Shape, n_obs: int) -> tuple[Array, Moments]:
        flips = rng.random((*batch, n_obs + 1)) < np.r_[0.5, np.full(n_obs, switch)]
        regimes = flips.cumsum(axis=-1) & 1
        rows = _correlated_normals(rng, batch, n_obs, root)
        rows *= volatilities.take(regimes[..., :-1], axis=0)
        rows += mean
        return rows, Moments(mean, covs[regimes[..., -1]])

    return Market(Moments(mean, covs.mean(axis=0)), draw)


def garch_variances(errors: Array, omega: Array, alpha: Array, beta: Array, first: Array) -> Array:
    """GARCH(1, 1) variances `(T + 1, N)`: one for each row of `errors`, and one for the next."""
    variances = [first]
    for error in errors:
        variances.append(omega + alpha * error**2 + beta * variances[-1])
    return np.array(variances)


def dcc_correlation(residuals: Array, target: Array, a: float, b: float) -> Array:
    """Engle's recursion from `target` through the residuals, which gives the next row's correlations."""
    q = target
    for z in residuals:
        q = (1 - a - b) * target + a * outer(z) + b * q
    return q / outer(np.sqrt(np.diag(q)))


def garch_market(mean: Array, cov: Array, alpha: Array, beta: Array, a: float, b: float, dof: float) -> Market:
    """DCC-GARCH with Student-t shocks, after a burn-in. The truth is that of the row after those drawn."""
    levels, burn_in = np.diag(cov), 128
    target = cov / outer(np.sqrt(levels))

    def draw(rng: Generator, batch: Shape, n_obs: int) -> tuple[Array, Moments]:
        variances, q, rows = levels, np.broadcast_to(target, (*batch, *cov.shape)), []
        for _ in range(burn_in + n_obs):
            shock = rng.standard_normal((*batch, len(mean))) * np.sqrt((dof - 2) / rng.chisquare(dof, (*batch, 1)))
            z = matvec(np.linalg.cholesky(q), shock) / np.sqrt(diagonal(q))
            rows.append(mean + np.sqrt(variances) * z)
            variances = (1 - alpha - beta) * levels + (alpha * z**2 + beta) * variances
            q = (1 - a - b) * target + a * outer(z) + b * q
        following = Moments(np.broadcast_to(mean, variances.shape), q * outer(np.sqrt(variances / diagonal(q))))
        return np.stack(rows[burn_in:], axis=-2), following

    return Market(Moments(mean, cov), draw)


def _correlated_normals(rng: Generator, batch: Shape, n_obs: int, root: Array) -> Array:
    normals = rng.standard_normal((*batch, n_obs, len(root)))
    # Flattened, the whole batch is one matrix product.
    return (normals.reshape(-1, len(root)) @ root.T).reshape(normals.shape)
