"""Markets: distributions of returns whose true mean and covariance are known."""
