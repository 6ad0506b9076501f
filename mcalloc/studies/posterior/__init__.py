"""Draws from the posterior, and what they say about a portfolio."""
