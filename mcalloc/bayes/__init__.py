"""Bayesian estimation: the Normal-Inverse-Wishart family, and samplers."""
