"""Choose an estimator and a window for a capped long-only portfolio: python choose_a_strategy.py prices.csv"""

import sys

import mcalloc as mc

if len(sys.argv) != 2:
    sys.exit(__doc__)
returns = mc.read_returns(sys.argv[1])  # assets may list late, leave early or have gaps
capped = mc.MinVariance(bounds=(0, max(0.02, 2 / returns.shape[1])))
strategies = {
    "Ledoit-Wolf": mc.Strategy(capped, mc.LedoitWolf()),
    "single factor": mc.Strategy(capped, mc.SingleFactor()),
    "1/N": mc.Strategy(mc.EqualWeight()),
}
result = mc.backtest(returns, strategies, windows=[126, 252], rebalance="monthly", cost_bps=10)
ranking = result.ranking(by="volatility")
print(ranking.to_string())

name, window = ranking.loc[0, ["strategy", "window"]]
today = mc.allocate(returns.tail(window).dropna(axis=1), strategies[name])
print(f"\nLargest weights today, from {name} on {window} periods:\n{today.nlargest(5).to_string()}")
