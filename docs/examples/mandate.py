"""A manager's job: backtest dated forecasts against a benchmark, then list today's trades."""

import pandas as pd

import mcalloc as mc

returns = mc.load_panels().sectors.returns.tail(360)
index = pd.Series(1 / returns.shape[1], returns.columns)

# Each row is known at its own close: here, a twentieth of the last year's average return.
forecasts = mc.Dated(0.05 * returns.rolling(12).mean().dropna())
rule = mc.MeanVariance(20, bounds=(0, None), benchmark=index, active_bounds=0.05, max_turnover=0.15)
strategy = mc.Strategy(rule, mc.PlugIn(mean=mc.Forecast(forecasts), cov=mc.LedoitWolf()))

result = mc.backtest(returns, strategy, windows=[60, 120], cost_bps=10, benchmark=index)
print(result.summary()[["window", "tracking_error", "information_ratio", "turnover", "failures"]])

print(mc.rebalance(returns, strategy, holdings=index, window=60))
