"""A backtest as traceable functions of arrays. The simulator owns time, and hands a strategy only the past."""
