"""The studies in plain NumPy: an oracle for mcalloc, and the baseline that its speed is measured against.

Each study has two forms. With `batched=False` it takes one sample or date at a time; with `batched=True`
it takes cache-sized chunks. On a Gaussian market both forms see the same draws. Simulations draw fresh raw
rows for each sample size, and all strategies share those rows and their moments.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.reference.core import (
    Array,
    Estimator,
    Moments,
    Rule,
    Sample,
    chunks,
    matvec,
    quadratic,
    squared_norm,
)
from benchmarks.reference.markets import Market
from benchmarks.reference.rules import Strategy, certainty_equivalent, mean_variance, min_variance, two_funds

LOSSES = ("frobenius", "stein", "min_variance")


class Average(NamedTuple):
    mean: Array
    std_error: Array


class Frontier(NamedTuple):
    """One figure for each target. The claimed mean is the target itself."""

    true_volatility: Array
    claimed_volatility: Average
    delivered_volatility: Average
    delivered_mean: Average


class Backtest(NamedTuple):
    returns: Array
    turnover: float
    weights: Array


def simulate(
    market: Market,
    trial: Callable[[Sample, Moments], Array],
    shape: tuple[int, ...],
    n_obs: Sequence[int],
    n_reps: int,
    seed: int,
    batched: bool,
) -> Average:
    """Average `trial(sample, truth)`, of shape `(*shape, *batch)`, into arrays of shape `(*shape, sizes)`."""
    rng, n = np.random.default_rng(seed), len(market.truth.mean)
    average = Average(np.empty((*shape, len(n_obs))), np.empty((*shape, len(n_obs))))
    values = np.empty((*shape, n_reps))
    for column, t in enumerate(n_obs):
        for index, batch in chunks(n_reps, n * max(n, t), batched):
            rows, truth = market.draw(rng, batch, t)
            values[..., index] = trial(Sample(rows), truth)
        average.mean[..., column] = values.mean(axis=-1)
        average.std_error[..., column] = values.std(axis=-1, ddof=1) / np.sqrt(n_reps)
    return average


def best_certainty_equivalent(
    market: Market, risk_aversion: float, ideal: Rule | None = None
) -> Callable[[Moments], Array]:
    """What an investor who knows a draw's truth achieves; worked out once if that truth never changes."""

    def achieved(truth: Moments) -> Array:
        weights = mean_variance(*truth, risk_aversion) if ideal is None else ideal(*truth)
        return certainty_equivalent(weights, truth, risk_aversion)

    fixed = achieved(market.truth)
    return lambda truth: fixed if truth is market.truth else achieved(truth)


def opportunity_cost(
    market: Market,
    strategies: Sequence[Strategy],
    n_obs: Sequence[int],
    risk_aversion: float,
    n_reps: int,
    *,
    ideal: Rule | None = None,
    seed: int = 0,
    batched: bool = True,
) -> Average:
    """Costs `(strategies, sizes)` against the `ideal` rule, by default unconstrained mean-variance."""
    best = best_certainty_equivalent(market, risk_aversion, ideal)

    def trial(sample: Sample, truth: Moments) -> Array:
        weights = np.array([strategy(sample) for strategy in strategies])
        return best(truth) - certainty_equivalent(weights, truth, risk_aversion)

    return simulate(market, trial, (len(strategies),), n_obs, n_reps, seed, batched)


def exact_sample_cost(truth: Moments, n_obs: Array | Sequence[float], risk_aversion: float) -> Array:
    """The expected cost of sample mean-variance on a Gaussian market, for T > N + 3."""
    t, n = np.asarray(n_obs, dtype=np.float64), len(truth.mean)
    safest, tilt = two_funds(*truth)
    least_variance, squared_slope = quadratic(truth.cov, safest), tilt @ truth.mean
    tilt_risk = (t - 2) * (t * squared_slope + n - 1) / (2 * (t - n) * (t - n - 3))
    tilt_loss = squared_slope / 2 - t / (t - n - 1) * (squared_slope - tilt_risk)
    return risk_aversion * least_variance / 2 * (n - 1) / (t - n - 1) + tilt_loss / risk_aversion


def covariance_loss(
    market: Market,
    estimators: Sequence[Estimator],
    n_obs: Sequence[int],
    n_reps: int,
    *,
    seed: int = 0,
    batched: bool = True,
) -> Average:
    """Losses `(estimators, LOSSES, sizes)` on a market with one truth.

    They are ‖Σ̂ − Σ‖² / ‖Σ‖², tr(Σ̂Σ⁻¹) − log det(Σ̂Σ⁻¹) − N, and the true variance of the estimated
    minimum-variance portfolio over the least possible.
    """
    true_cov = market.truth.cov
    precision, true_norm = np.linalg.inv(true_cov), squared_norm(true_cov)
    stein_offset, true_precision_sum = _log_determinant(true_cov) - len(true_cov), precision.sum()

    def losses(mean: Array, cov: Array) -> list[Array]:
        trace = cov.reshape(*cov.shape[:-2], -1) @ precision.ravel()
        return [
            squared_norm(cov - true_cov) / true_norm,
            trace - _log_determinant(cov) + stein_offset,
            quadratic(true_cov, min_variance(mean, cov)) * true_precision_sum,
        ]

    def trial(sample: Sample, truth: Moments) -> Array:
        return np.array([losses(*estimator(sample)) for estimator in estimators])

    return simulate(market, trial, (len(estimators), len(LOSSES)), n_obs, n_reps, seed, batched)


def _log_determinant(cov: Array) -> Array:
    return 2 * np.log(np.linalg.cholesky(cov).diagonal(axis1=-2, axis2=-1)).sum(axis=-1)


def frontier(
    market: Market,
    estimator: Estimator,
    n_obs: int,
    targets: Array,
    n_reps: int,
    *,
    seed: int = 0,
    batched: bool = True,
) -> Frontier:
    def figures(estimate: Moments, truth: Moments) -> Array:
        # Every target's portfolio is safest + amount × tilt, so its variance is a quadratic in the amount.
        safest, tilt = two_funds(*estimate)
        amounts = np.subtract.outer(targets, np.vecdot(safest, estimate.mean))
        amounts /= np.vecdot(tilt, estimate.mean)

        def volatility(cov: Array) -> Array:
            tilt_risk = matvec(cov, tilt)
            added = amounts * (2 * np.vecdot(safest, tilt_risk) + amounts * np.vecdot(tilt, tilt_risk))
            return np.sqrt(quadratic(cov, safest) + added)

        delivered_mean = np.vecdot(safest, truth.mean) + amounts * np.vecdot(tilt, truth.mean)
        return np.array([volatility(estimate.cov), volatility(truth.cov), delivered_mean])

    def trial(sample: Sample, truth: Moments) -> Array:
        return figures(estimator(sample), truth)

    means, errors = simulate(market, trial, (3, len(targets)), [n_obs], n_reps, seed, batched)
    return Frontier(figures(market.truth, market.truth)[0], *map(Average, means[..., 0], errors[..., 0]))


def backtest(returns: Array, strategy: Strategy, window: int, *, drift: bool = True, batched: bool = True) -> Backtest:
    return window_sweep(returns, {"": strategy}, [window], drift=drift, batched=batched)["", window]


def window_sweep(
    returns: Array,
    strategies: Mapping[str, Strategy],
    windows: Sequence[int],
    *,
    drift: bool = True,
    align: bool = True,
    batched: bool = True,
) -> dict[tuple[str, int], Backtest]:
    """Rebalance each period on the `window` rows before it.

    With `drift`, turnover is measured from the holdings as they have drifted, which needs returns as
    fractions, and a path ends at its ruin. With `align`, every window starts where the longest can.
    """
    returns = np.ascontiguousarray(returns, dtype=np.float64)
    n = returns.shape[1]
    results: dict[tuple[str, int], Backtest] = {}
    for window in windows:
        start = max(windows) if align else window
        histories = sliding_window_view(returns[start - window : -1], window, axis=0).mT
        weights = {name: np.empty((len(histories), n)) for name in strategies}
        for index, _ in chunks(len(histories), n * max(n, window), batched):
            sample = Sample(histories[index])
            for name, strategy in strategies.items():
                weights[name][index] = strategy(sample)
        results |= {(name, window): _score(weights[name], returns[start:], drift) for name in strategies}
    return results


def _score(weights: Array, returns: Array, drift: bool) -> Backtest:
    earned = np.vecdot(weights, returns)
    held = weights[:-1]
    if drift:
        ruins = np.flatnonzero(earned <= -1)
        last = ruins[0] if len(ruins) else len(earned) - 1
        weights, earned = weights[: last + 1], earned[: last + 1]
        held = weights[:last] * (1 + returns[:last]) / (1 + earned[:last, None])
    # The first purchase is not turnover.
    turnover = np.abs(weights[1:] - held).sum() / len(held) if len(held) else np.nan
    return Backtest(earned, float(turnover), weights)
