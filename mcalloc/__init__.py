"""Which estimator, window and constraint to use, and what estimation error costs."""
