"""Choosing among the cells of a backtest without hindsight."""
