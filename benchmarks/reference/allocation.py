"""Reference rules that need more than a solve: clustering, minimum CVaR, and those that allow for estimation error."""

import numpy as np
from scipy import sparse, special
from scipy.cluster import hierarchy
from scipy.optimize import linprog
from scipy.spatial.distance import squareform

from benchmarks.reference.core import Array, Rule, diagonal, matvec, quadratic, solve, solve_ones_and


def hierarchical_risk_parity(mean: Array, cov: Array, linkage: str = "single") -> Array:
    """One covariance at a time. Sorting it once makes every cluster a slice."""
    variances = np.diag(cov)
    distances = np.sqrt(np.clip((1 - cov / np.sqrt(np.outer(variances, variances))) / 2, 0, 1))
    order = hierarchy.leaves_list(hierarchy.linkage(squareform(distances, checks=False), linkage))
    ordered, precisions = cov[np.ix_(order, order)], 1 / variances[order]

    def risk(start: int, stop: int) -> float:
        part = precisions[start:stop]
        return part @ ordered[start:stop, start:stop] @ part / part.sum() ** 2

    shares, spans = np.ones(len(cov)), [(0, len(cov))]
    for start, stop in spans:
        if stop - start > 1:
            middle = (start + stop) // 2
            left, right = risk(start, middle), risk(middle, stop)
            shares[start:middle] *= right / (left + right)
            shares[middle:stop] *= left / (left + right)
            spans += [(start, middle), (middle, stop)]
    return shares[np.argsort(order)]


def cvar(returns: Array, level: float) -> float:
    """The average loss over the worst 1 − level of the rows, the last of them counted in part."""
    tail = (1 - level) * len(returns)
    return -np.sort(returns) @ np.clip(tail - np.arange(len(returns)), 0, 1) / tail


def min_cvar(rows: Array, level: float = 0.95, bounds: tuple[float | None, float | None] = (0, None)) -> Array:
    """Rockafellar and Uryasev's program in HiGHS, over the weights, the value at risk and each row's excess loss."""
    t, n = rows.shape
    result = linprog(
        np.r_[np.zeros(n), 1, np.full(t, 1 / ((1 - level) * t))],
        A_ub=sparse.hstack([np.c_[-rows / rows.std(), -np.ones(t)], -sparse.eye_array(t)]),
        b_ub=np.zeros(t),
        A_eq=np.r_[np.ones(n), np.zeros(t + 1)][None],
        b_eq=[1],
        bounds=[bounds] * n + [(None, None)] + [(0, None)] * t,
        options={"presolve": False},
    )
    return result.x[:n]


def adjusted_squared_sharpe(x: Array, n: int, t: int) -> Array:
    a, b = n / 2, (t - n) / 2
    log_beta = np.log(special.betainc(a, b, x / (1 + x))) + special.betaln(a, b)
    return ((t - n - 2) * x - n) / t + 2 / t * np.exp(a * np.log(x) - (t - 2) / 2 * np.log1p(x) - log_beta)


def kan_zhou(mean: Array, cov: Array, n_obs: int, risk_aversion: float, funds: int = 3) -> Array:
    t, n = n_obs, mean.shape[-1]
    to_ones, to_mean = solve_ones_and(cov, mean)
    safest_mean = to_mean.sum(axis=-1) / to_ones.sum(axis=-1) * (funds == 3)
    x = np.vecdot(mean, to_mean) - safest_mean**2 * to_ones.sum(axis=-1)
    adjusted = adjusted_squared_sharpe(x, n - (funds == 3), t)
    eta = (adjusted / (adjusted + n / t))[..., None]
    c = (t - n - 1) * (t - n - 4) / (t * (t - 2))
    return c / risk_aversion * (eta * to_mean + (1 - eta) * safest_mean[..., None] * to_ones)


def tu_zhou(mean: Array, cov: Array, n_obs: int, risk_aversion: float) -> Array:
    t, n = n_obs, mean.shape[-1]
    equal, to_mean = np.full(mean.shape, 1 / n), solve(cov, mean)
    adjusted = adjusted_squared_sharpe(np.vecdot(mean, to_mean), n, t)
    a = (t - n - 1) * (t - n - 4) / ((t - 2) * (t - n - 2))
    p = quadratic(cov, equal) - 2 * mean.mean(axis=-1) / risk_aversion + adjusted / risk_aversion**2
    q = ((1 / a - 1) * adjusted + n / (a * t)) / risk_aversion**2
    d = (p / (p + q))[..., None]
    return (1 - d) * equal + d * (t - n - 2) / t * to_mean / risk_aversion


def resampled_draws(mean: Array, cov: Array, n_obs: int, rule: Rule, n_draws: int, rng: np.random.Generator) -> Array:
    """The rule's weights on each of a batch of drawn moments, by Bartlett's decomposition."""
    n, root = len(mean), np.linalg.cholesky(cov / n_obs)
    noise = np.zeros((n_draws, n, n))
    noise[:, np.tri(n, k=-1, dtype=bool)] = rng.standard_normal((n_draws, n * (n - 1) // 2))
    diagonal(noise)[...] = np.sqrt(rng.chisquare(n_obs - 1 - np.arange(n), (n_draws, n)))
    factors = root @ noise
    return rule(mean + matvec(root, rng.standard_normal((n_draws, n))), factors @ factors.mT)
