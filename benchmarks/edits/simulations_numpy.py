"""The edits of `simulations_mcalloc`, in batched NumPy with DAQP. It draws rows, as a short script would."""

import json
import sys
from functools import partial
from typing import Any

from benchmarks.reference import estimators, markets, rules, studies


def market(n_assets: int, correlation: float) -> markets.Market:
    return markets.gaussian_market(*markets.equicorrelated(n_assets, correlation, (2, 8), 0.05))


unbounded = partial(rules.mean_variance, risk_aversion=0.5)
bounded = partial(rules.bounded_mean_variance, risk_aversion=0.5)
edits: list[dict[str, Any]] = [
    {"market": market(8, 0.3), "rule": unbounded, "estimator": estimators.sample_moments, "n_obs": [60]},
    {"n_obs": [120]},
    {"n_obs": [60, 120, 240]},
    {"market": market(8, 0.6)},
    {"estimator": estimators.ledoit_wolf},
    {"estimator": estimators.oas},
    {"rule": rules.min_variance},
    {"market": market(10, 0.6), "n_obs": [120]},
    {"rule": bounded},
    {"rule": partial(bounded, bounds=(0, 0.3))},
]
settings: dict[str, Any] = {}
costs, errors = [], []
for edit in edits:
    settings |= edit
    strategy = rules.Strategy(settings["rule"], settings["estimator"])
    cost = studies.opportunity_cost(settings["market"], [strategy], settings["n_obs"], 0.5, int(sys.argv[1]))
    costs += cost.mean.ravel().tolist()
    errors += cost.std_error.ravel().tolist()
print(json.dumps([costs, errors]))
