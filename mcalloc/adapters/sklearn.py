"""Any estimator as a scikit-learn covariance estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import validate_data

from mcalloc.estimators.base import AbstractEstimator
from mcalloc.studies.estimation import Estimate, estimate


class SklearnCovariance(EmpiricalCovariance):
    """Sets `location_`, `covariance_`, `precision_` and `diagnostics_`. The default is the sample moments.

    A singular covariance is an error, where scikit-learn would take its pseudo-inverse.

    Args:
        estimator: any of mcalloc's, or your own.

    Example:
        `SklearnCovariance(SingleFactor()).fit(returns).covariance_`
    """

    store_precision = True

    def __init__(self, estimator: AbstractEstimator | None = None) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: None = None) -> Self:
        fitted = estimate_for(self, X, self.estimator)
        self.location_, self.covariance_, self.diagnostics_ = fitted.mean, fitted.cov, fitted.diagnostics
        self.precision_ = np.linalg.inv(fitted.cov)
        return self


def estimate_for(adapter: BaseEstimator, returns: Any, estimator: AbstractEstimator | None) -> Estimate:
    """An unlabelled estimate, after scikit-learn's checks, which record the columns on `adapter`."""
    rows = validate_data(adapter, returns, dtype=np.float64, ensure_min_samples=2)
    # The checks strip the labels, so settings given by name must be put in order first.
    if isinstance(estimator, AbstractEstimator) and hasattr(returns, "columns"):
        estimator = estimator.bind(list(returns.columns))
    return estimate(rows, estimator)
