"""The markets at the edges of what a fitted market's history allows.

How soon a strategy beats a benchmark turns on δ², the squared Sharpe ratio of the best trade away from the benchmark,
which gives up δ²/2γ. A fit always finds such a trade in its noise. Inverting the non-central F test of δ = 0 bounds δ².
"""

from typing import Any

import numpy as np

from mcalloc import engine
from mcalloc.estimators.moments import Moments
from mcalloc.markets.gaussian import GaussianMarket
from mcalloc.markets.student_t import StudentTMarket
from mcalloc.metrics.base import as_estimate
from mcalloc.sample import Rows

_TAIL = 0.025
# Weights count as the ideal ones if their δ² is under this. Rules that read T come only so close.
_EFFICIENT = 1e-6


def plausible_markets(market: Any, rules: list[Any], gamma: float, cash: bool) -> list[Any]:
    """Copies of the market with other means, which bracket the lead of the first rule over the second at 95%."""
    from scipy import linalg, special  # slow to import, and seldom needed

    rows, mean, cov = (np.asarray(x) for x in (market.history, market.mean, market.cov))
    trades = np.eye(len(mean)) if cash else linalg.null_space(np.ones((1, len(mean))))

    def inefficiency(weights: np.ndarray) -> float:
        """δ² on the fitted market. NaN for a rule that fails on it."""
        return _squared_norm(trades.T @ (mean - gamma * cov @ weights), trades.T @ cov @ trades)

    ours, theirs = (engine.call(_weights_on_truth, rule, mean, cov, rows) for rule in rules)
    # A benchmark that reaches the ideal leaves no trade, so the doubt is then about any trade away from the least risk.
    safest = np.linalg.solve(cov, np.ones(len(mean)))
    anchor = theirs if inefficiency(theirs) > _EFFICIENT else np.zeros_like(mean) if cash else safest / safest.sum()
    alphas = mean - gamma * cov @ anchor
    alphas -= 0 if cash else alphas @ anchor / anchor.sum()
    scales = np.sqrt(inefficiency_bounds(rows, trades, anchor, gamma) / max(inefficiency(anchor), 1e-300))
    means = [mean + (scale - 1) * alphas for scale in scales]
    step = ours - theirs
    if inefficiency(ours) > _EFFICIENT and inefficiency(theirs) > _EFFICIENT and step.any():
        # Neither rule reaches the ideal, so their lasting gap also turns on the one trade between them.
        gains = rows @ step - gamma / 2 * ((rows - rows.mean(axis=0)) @ np.transpose([ours, theirs])) ** 2 @ [1, -1]
        fitted = mean @ step - gamma / 2 * (ours @ cov @ ours - theirs @ cov @ theirs)
        margin = special.stdtrit(len(rows) - 1, 1 - _TAIL) * gains.std(ddof=1) / np.sqrt(len(rows))
        means += [
            mean + cov @ step * (gains.mean() + side - fitted) / (step @ cov @ step) for side in (-margin, margin)
        ]
    if type(market) is StudentTMarket:
        return [StudentTMarket(each, market.cov, market.dof) for each in means]
    return [GaussianMarket(each, market.cov) for each in means]


def inefficiency_bounds(rows: np.ndarray, trades: np.ndarray, weights: np.ndarray, gamma: float) -> np.ndarray:
    """The 95% interval for δ² = a'Z⁻¹a, where the trades have covariance Z and alphas a = μ − γΣw."""
    from scipy import special

    (n_rows, _), n_trades = rows.shape, trades.shape[1]
    centred = rows - rows.mean(axis=0)
    held, traded = centred @ weights, centred @ trades
    cov, shared, variance = traded.T @ traded / (n_rows - 1), held @ traded / (n_rows - 1), held.var(ddof=1)
    alphas = rows.mean(axis=0) @ trades - gamma * shared
    # The error in Σ adds to the alphas', and more so with fat tails: these are an elliptical law's fourth moments.
    kurtosis = max(np.mean(held**4) / (3 * np.mean(held**2) ** 2), 1) if variance else 1
    errors = (1 + kurtosis * gamma**2 * variance) * cov + (2 * kurtosis - 1) * gamma**2 * np.outer(shared, shared)
    distance = _squared_norm(alphas, errors)
    test = n_trades, n_rows - n_trades
    statistic = n_rows * distance * test[1] / (test[0] * (n_rows - 1))
    levels = (1 - _TAIL, _TAIL)
    shifts = [special.ncfdtrinc(*test, p, statistic) if special.fdtr(*test, statistic) > p else 0 for p in levels]
    return np.array(shifts) / n_rows * _squared_norm(alphas, cov) / max(distance, 1e-300)


def _squared_norm(vector: np.ndarray, cov: np.ndarray) -> float:
    return float(vector @ np.linalg.solve(cov, vector))


def _weights_on_truth(rule: Any, mean: Any, cov: Any, rows: Any) -> Any:
    """A rule that reads scenarios gets the history."""
    return rule.checked_allocate(as_estimate(Moments.of(mean, cov), Rows(rows))).weights
