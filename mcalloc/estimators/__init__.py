"""Estimators of the mean and the covariance: one method a file, written for one sample."""
