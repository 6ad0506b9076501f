"""Mandates as a user would run them with cvxpy: one problem for each date."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from benchmarks.reference.core import Array, Sample
from benchmarks.reference.estimators import ledoit_wolf


def mandate(
    returns: Array,
    rows: Sequence[int],
    window: int,
    forecasts: Array,
    benchmarks: Array,
    groups: tuple[Array, Array, Array],
    *,
    risk_aversion: float,
    active_bound: float,
    max_turnover: float,
    solver: str,
) -> Array:
    """The long-only weights bought before each of `rows`. `groups` is their members, floors and ceilings."""
    members, floors, ceilings = groups
    decided: list[Array] = []
    for k, row in enumerate(rows):
        _, cov = ledoit_wolf(Sample(returns[row - window : row]))
        benchmark, weights = benchmarks[row - 1], cp.Variable(returns.shape[1])
        # The solvers' tolerances are absolute, so the objective is scaled to about 1.
        scale = np.trace(cov) / len(cov) ** 2
        reward = (forecasts[row - 1] / risk_aversion + cov @ benchmark) / scale
        limits = [
            cp.sum(weights) == 1,
            weights >= np.maximum(benchmark - active_bound, 0),
            weights <= benchmark + active_bound,
            members @ weights >= floors,
            members @ weights <= ceilings,
        ]
        if decided:
            grown = decided[-1] * np.prod(1 + returns[rows[k - 1] : row], axis=0)
            limits.append(cp.norm1(weights - grown / grown.sum()) <= max_turnover)
        objective = cp.quad_form(weights, cov / scale, assume_PSD=True) / 2 - reward @ weights
        cp.Problem(cp.Minimize(objective), limits).solve(solver)
        decided.append(np.asarray(weights.value))
    return np.array(decided)


def capped_min_variance(cov: Array, holdings: Array, max_turnover: float) -> Array:
    """Long only."""
    weights = cp.Variable(len(cov), nonneg=True)
    risk = cp.quad_form(weights, cov * len(cov) ** 2 / np.trace(cov), assume_PSD=True)
    limits = [cp.sum(weights) == 1, cp.norm1(weights - holdings) <= max_turnover]
    cp.Problem(cp.Minimize(risk), limits).solve("CLARABEL")
    return np.asarray(weights.value)
