"""Ten edits to one backtest. Each keeps the ones before it. Takes a CSV of monthly returns, as fractions."""

import json
import sys
from typing import Any

import pandas as pd

import mcalloc as mc

returns = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True)
group = [mc.Group(list(returns.columns[:10]), upper=0.2)]
edits: list[dict[str, Any]] = [
    {"returns": returns, "rule": mc.MinVariance(), "estimator": mc.LedoitWolf(), "windows": 120},
    {"windows": 60},
    {"cost_bps": 10},
    {"rule": mc.MinVariance((0, None))},
    {"rule": mc.MinVariance((0, 0.1))},
    {"rule": mc.MinVariance((0, 0.1), groups=group)},
    {"estimator": mc.OAS()},
    {"returns": returns.iloc[:, :-1]},
    {"returns": returns.iloc[:, :-1].loc["1990":]},
    {"rule": mc.MeanVariance(5, (0, 0.1), groups=group)},
]
settings: dict[str, Any] = {}
answers = []
for edit in edits:
    settings |= edit
    options = dict(settings)
    strategy = mc.Strategy(options.pop("rule"), options.pop("estimator"))
    answers += mc.backtest(strategies=strategy, **options).summary().loc[0, ["mean", "volatility", "turnover"]].tolist()
print(json.dumps([answers, 0]))
