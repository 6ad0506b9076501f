"""Any estimator as the covariance estimator of a skfolio prior."""

from typing import Any, Self

from skfolio.moments import BaseCovariance

from mcalloc.adapters.sklearn import estimate_for
from mcalloc.estimators.base import AbstractEstimator


class SkfolioCovariance(BaseCovariance):
    """For `EmpiricalPrior(covariance_estimator=...)`. A singular covariance is an error, and is never repaired.

    Args:
        estimator: any of mcalloc's, or your own. By default, the sample moments.

    Example:
        `EmpiricalPrior(covariance_estimator=SkfolioCovariance(SingleFactor()))`
    """

    def __init__(self, estimator: AbstractEstimator | None = None) -> None:
        super().__init__(nearest=False)
        self.estimator = estimator

    def fit(self, X: Any, y: None = None, **fit_params: Any) -> Self:
        if fit_params:
            raise TypeError(f"SkfolioCovariance takes no fit parameters, but was given {sorted(fit_params)}")
        fitted = estimate_for(self, X, self.estimator)
        self.location_, self.covariance_, self.diagnostics_ = fitted.mean, fitted.cov, fitted.diagnostics
        return self
