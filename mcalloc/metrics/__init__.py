"""What `simulate` can measure. A metric of your own is any function `(decision, truth)` that gives one number."""

from mcalloc.metrics.covariance import frobenius_loss, min_variance_loss, stein_loss
from mcalloc.metrics.portfolio import (
    leverage,
    true_mean,
    true_sharpe,
    true_variance,
    true_volatility,
    weight_distance,
)
from mcalloc.metrics.utility import certainty_equivalent, cost

__all__ = [
    "certainty_equivalent",
    "cost",
    "frobenius_loss",
    "leverage",
    "min_variance_loss",
    "stein_loss",
    "true_mean",
    "true_sharpe",
    "true_variance",
    "true_volatility",
    "weight_distance",
]
