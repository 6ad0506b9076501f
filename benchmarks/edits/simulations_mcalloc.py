"""Ten edits to one simulation of opportunity cost. Each keeps the ones before it. Takes the repetitions."""

import json
import sys
from typing import Any

import mcalloc as mc

market = mc.GaussianMarket.equicorrelated
edits: list[dict[str, Any]] = [
    {"market": market(8, 0.3, (2, 8), 0.05), "rule": mc.MeanVariance(0.5), "estimator": mc.PlugIn(), "n_obs": 60},
    {"n_obs": 120},
    {"n_obs": [60, 120, 240]},
    {"market": market(8, 0.6, (2, 8), 0.05)},
    {"estimator": mc.LedoitWolf()},
    {"estimator": mc.OAS()},
    {"rule": mc.MinVariance()},
    {"market": market(10, 0.6, (2, 8), 0.05), "n_obs": 120},
    {"rule": mc.MeanVariance(0.5, (0, None))},
    {"rule": mc.MeanVariance(0.5, (0, 0.3))},
]
settings: dict[str, Any] = {}
costs, errors = [], []
for edit in edits:
    settings |= edit
    strategy = mc.Strategy(settings["rule"], settings["estimator"])
    table = mc.opportunity_cost(settings["market"], strategy, settings["n_obs"], 0.5, int(sys.argv[1])).summary()
    costs += table["cost"].tolist()
    errors += table["std_error"].tolist()
print(json.dumps([costs, errors]))
