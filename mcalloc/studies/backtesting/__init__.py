"""The rolling backtest. The simulator owns time, and hands a strategy only the past."""
