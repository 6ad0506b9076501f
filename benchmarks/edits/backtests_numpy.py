"""The edits of `backtests_mcalloc`, in batched NumPy with DAQP."""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.reference import estimators, rules
from benchmarks.reference.core import Array, Estimator, Sample, chunks, diagonal


def constrained(mean: Array, cov: Array, cap: float, group_cap: float | None, risk_aversion: float) -> Array:
    import daqp

    n = mean.shape[-1]
    rows = np.array([np.ones(n), np.arange(n) < 10][: 2 if group_cap else 1])
    upper = np.array([*[cap] * n, 1, group_cap][: n + len(rows)], float)
    lower = np.array([*[0] * n, 1, -np.inf][: n + len(rows)], float)
    sense = np.where(lower == upper, rules.DAQP_EQUALITY, 0).astype(np.intc)
    scale = diagonal(cov).mean(axis=-1, keepdims=True)  # DAQP's tolerances are absolute
    problems = zip(cov / scale[..., None], -mean / (risk_aversion * scale), strict=True)
    return np.array([daqp.solve(h, f, rows, upper, lower, sense, primal_tol=1e-10)[0] for h, f in problems])


def backtest(
    returns: pd.DataFrame,
    estimator: Estimator,
    window: int,
    cost_bps: float = 0,
    cap: float | None = None,
    group_cap: float | None = None,
    risk_aversion: float = np.inf,
) -> list[float]:
    values = np.ascontiguousarray(returns)
    histories, later = sliding_window_view(values[:-1], window, axis=0).mT, values[window:]
    weights = np.empty(later.shape)
    for index, _ in chunks(len(later), window * values.shape[1], batched=True):
        moments = estimator(Sample(histories[index]))
        weights[index] = constrained(*moments, cap, group_cap, risk_aversion) if cap else rules.min_variance(*moments)
    gross = np.vecdot(weights, later)
    held = weights[:-1] * (1 + later[:-1]) / (1 + gross[:-1, None])
    traded = np.abs(weights - np.vstack([np.zeros_like(weights[0]), held])).sum(axis=1)
    net = (1 - cost_bps / 1e4 * traded) * (1 + gross) - 1
    return [12 * net.mean(), 12**0.5 * net.std(ddof=1), traded[1:].mean()]


returns = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True)
edits: list[dict[str, Any]] = [
    {"returns": returns, "estimator": estimators.ledoit_wolf, "window": 120},
    {"window": 60},
    {"cost_bps": 10},
    {"cap": np.inf},
    {"cap": 0.1},
    {"group_cap": 0.2},
    {"estimator": estimators.oas},
    {"returns": returns.iloc[:, :-1]},
    {"returns": returns.iloc[:, :-1].loc["1990":]},
    {"risk_aversion": 5},
]
settings: dict[str, Any] = {}
answers = []
for edit in edits:
    settings |= edit
    answers += backtest(**settings)
print(json.dumps([answers, 0]))
