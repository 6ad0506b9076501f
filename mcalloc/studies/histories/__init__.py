"""Backtests on many simulated histories."""
