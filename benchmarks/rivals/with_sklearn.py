"""A rolling minimum-variance loop around scikit-learn's Ledoit-Wolf."""

import numpy as np
from sklearn.covariance import LedoitWolf

from benchmarks.reference.core import Array
from benchmarks.reference.rules import min_variance


def backtest(returns: Array, window: int, *, max_dates: int | None = None) -> Array:
    """Out-of-sample returns from row `window` on, for at most `max_dates` dates."""
    # By default each fit also takes a pseudo-inverse, which costs more than all the rest.
    estimator = LedoitWolf(store_precision=False)
    earned = []
    for date in range(window, len(returns))[:max_dates]:
        estimator.fit(returns[date - window : date])
        earned.append(returns[date] @ min_variance(estimator.location_, estimator.covariance_))
    return np.array(earned)
