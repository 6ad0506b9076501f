"""Reference rules: each maps a mean and a covariance to weights. Bind further arguments with `partial`."""

from typing import NamedTuple

import numpy as np

from benchmarks.reference.core import (
    Array,
    Estimator,
    Moments,
    Rule,
    Sample,
    diagonal,
    matvec,
    outer,
    quadratic,
    solve,
    solve_ones_and,
    total,
)
from benchmarks.reference.estimators import sample_moments

LONG_ONLY = (0.0, np.inf)
DAQP_EQUALITY = 5
MAX_NEWTON_STEPS = 200


class Strategy(NamedTuple):
    rule: Rule
    estimator: Estimator = sample_moments

    def __call__(self, sample: Sample) -> Array:
        return self.rule(*self.estimator(sample))


def certainty_equivalent(weights: Array, truth: Moments, risk_aversion: float) -> Array:
    return np.vecdot(weights, truth.mean) - risk_aversion / 2 * quadratic(truth.cov, weights)


def equal_weight(mean: Array, cov: Array) -> Array:
    return np.full(mean.shape, 1 / mean.shape[-1])


def inverse_volatility(mean: Array, cov: Array) -> Array:
    inverse = 1 / np.sqrt(diagonal(cov))
    return inverse / total(inverse)


def min_variance(mean: Array, cov: Array) -> Array:
    to_ones = np.linalg.solve(cov, np.ones(cov.shape[-1]))
    return to_ones / total(to_ones)


def max_sharpe(mean: Array, cov: Array) -> Array:
    to_mean = solve(cov, mean)
    return to_mean / np.abs(total(to_mean))


def two_funds(mean: Array, cov: Array) -> tuple[Array, Array]:
    """The minimum-variance portfolio and the zero-sum tilt that span the frontier."""
    to_ones, to_mean = solve_ones_and(cov, mean)
    safest = to_ones / total(to_ones)
    return safest, to_mean - total(to_mean) * safest


def mean_variance(mean: Array, cov: Array, risk_aversion: float) -> Array:
    safest, tilt = two_funds(mean, cov)
    return safest + tilt / risk_aversion


def target_return(mean: Array, cov: Array, target: float) -> Array:
    safest, tilt = two_funds(mean, cov)
    return safest + tilt * ((target - np.vecdot(safest, mean)) / np.vecdot(tilt, mean))[..., None]


def target_risk(mean: Array, cov: Array, volatility: float) -> Array:
    safest, tilt = two_funds(mean, cov)
    return safest + tilt * np.sqrt((volatility**2 - quadratic(cov, safest)) / np.vecdot(tilt, mean))[..., None]


def volatility_target(mean: Array, cov: Array, rule: Rule, volatility: float) -> Array:
    weights = rule(mean, cov)
    return weights * (volatility / np.sqrt(quadratic(cov, weights)))[..., None]


def max_diversification(mean: Array, cov: Array) -> Array:
    to_vols = solve(cov, np.sqrt(diagonal(cov)))
    return to_vols / total(to_vols)


def equal_risk_contribution(mean: Array, cov: Array, budgets: Array | float = 1.0) -> Array:
    """Newton's method on y'Cy/2 − Σ b log y, with C the correlation matrix (Spinu 2013)."""
    vols = np.sqrt(diagonal(cov))
    correlation = cov / outer(vols)
    budgets = np.asarray(budgets) / np.mean(budgets)
    scaled_weights = np.ones_like(vols) * np.sqrt(budgets)
    scaled_weights *= np.sqrt(vols.shape[-1] / quadratic(correlation, scaled_weights))[..., None]
    for _ in range(MAX_NEWTON_STEPS):
        gradient = matvec(correlation, scaled_weights) - budgets / scaled_weights
        hessian = correlation.copy()
        diagonal(hessian)[...] += budgets / scaled_weights**2
        step = solve(hessian, gradient)
        relative_step = np.abs(step / scaled_weights).max(axis=-1, keepdims=True)
        # The damping keeps every weight positive, and fades fast enough to leave convergence quadratic.
        scaled_weights -= step / (1 + relative_step)
        if relative_step.max() < 1e-7:
            weights = scaled_weights / vols
            return weights / total(weights)
    raise RuntimeError("equal risk contribution did not converge")


def bounded_min_variance(mean: Array, cov: Array, bounds: tuple[float, float] = LONG_ONLY) -> Array:
    return _solve_bounded(cov, np.zeros(cov.shape[-1]), bounds)


def bounded_mean_variance(
    mean: Array, cov: Array, risk_aversion: float, bounds: tuple[float, float] = LONG_ONLY
) -> Array:
    return _solve_bounded(cov, -mean / risk_aversion, bounds)


def long_only_max_diversification(mean: Array, cov: Array) -> Array:
    """In units of each asset's volatility, it is the minimum-variance portfolio of the correlations."""
    vols = np.sqrt(diagonal(cov))
    weights = bounded_min_variance(mean, cov / outer(vols)) / vols
    return weights / total(weights)


def long_only_target_risk(mean: Array, cov: Array, volatility: float) -> Array:
    weights, risk_aversion = np.empty(mean.shape), 1 / volatility
    for index in np.ndindex(mean.shape[:-1]):
        weights[index], risk_aversion = _long_only_at_risk(mean[index], cov[index], volatility, risk_aversion)
    return weights


def _long_only_at_risk(mean: Array, cov: Array, volatility: float, risk_aversion: float) -> tuple[Array, float]:
    """DAQP finds the assets held at a risk aversion, and their two funds give the next one to try."""
    if cov[mean.argmax(), mean.argmax()] <= volatility**2:
        return np.eye(len(mean))[mean.argmax()], risk_aversion
    low, high = 0.0, np.inf
    for _ in range(MAX_NEWTON_STEPS):
        weights = bounded_mean_variance(mean, cov, risk_aversion)
        excess = weights @ cov @ weights / volatility**2 - 1
        if abs(excess) < 1e-9:
            return weights, risk_aversion
        low, high = (risk_aversion, high) if excess > 0 else (low, risk_aversion)
        held = np.flatnonzero(weights > 1e-12)
        safest, tilt = two_funds(mean[held], small := cov[np.ix_(held, held)])
        room = volatility**2 - safest @ small @ safest
        root = (max(float(tilt @ mean[held]), 0) / float(room)) ** 0.5 if room > 0 else np.inf
        risk_aversion = root if low < root < high else 4 * low if np.isinf(high) else (low + high) / 2
    raise RuntimeError("no long-only portfolio has so little risk")


def capped_min_variance(cov: Array, holdings: Array, max_turnover: float) -> Array:
    """Long only, by DAQP over purchases and sales. Their Hessian is singular, so it takes proximal steps."""
    import daqp

    n, cov = len(cov), cov / diagonal(cov).mean()
    hessian, slope, sums = np.block([[cov, -cov], [-cov, cov]]), cov @ holdings, np.eye(2).repeat(n, axis=1)
    upper = np.r_[np.ones(n), holdings, max_turnover, 0]
    sense = np.zeros(2 * n + 2, dtype=np.intc)
    sense[-1] = DAQP_EQUALITY
    limits = np.array([sums[0] + sums[1], sums[0] - sums[1]]), upper, np.zeros(2 * n + 2), sense
    trades, _, flag, _ = daqp.solve(hessian, np.r_[slope, -slope], *limits, eps_prox=1e-4, primal_tol=1e-10)
    if flag != 1:
        raise RuntimeError(f"DAQP stopped with exit flag {flag}")
    return holdings + trades[:n] - trades[n:]


def _solve_bounded(cov: Array, linear: Array, bounds: tuple[float, float]) -> Array:
    """Minimise w'Σw/2 + linear'w over fully invested weights within the bounds, one DAQP call a problem."""
    import daqp

    n = cov.shape[-1]
    # DAQP's tolerances are absolute, so each problem is scaled to unit average variance.
    scale = diagonal(cov).mean(axis=-1, keepdims=True)
    linear = linear / scale
    hessians = np.broadcast_to(cov, (*linear.shape, n)) / scale[..., None]
    # Limits beyond the rows of the constraint matrix come first and are DAQP's simple bounds.
    budget, lower, upper = np.ones((1, n)), np.ones(n + 1), np.ones(n + 1)
    lower[:n], upper[:n] = bounds
    sense = np.zeros(n + 1, dtype=np.intc)
    sense[n] = DAQP_EQUALITY
    weights = np.empty(linear.shape)
    for index in np.ndindex(linear.shape[:-1]):
        weights[index], _, flag, _ = daqp.solve(
            hessians[index], linear[index], budget, upper, lower, sense, primal_tol=1e-10
        )
        if flag != 1:
            raise RuntimeError(f"DAQP stopped with exit flag {flag}")
    return weights
