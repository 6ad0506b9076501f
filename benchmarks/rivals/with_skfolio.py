"""Walk-forward minimum variance in skfolio. Give it returns as fractions: its solver is scaled for them."""

from collections.abc import Sequence

import numpy as np
from skfolio import RiskMeasure
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.moments import OAS, EmpiricalCovariance, LedoitWolf
from skfolio.optimization import MeanRisk
from skfolio.prior import EmpiricalPrior

from benchmarks.reference.core import Array

# Neither the precision matrix nor skfolio's repair of the covariance is needed, so neither is timed.
COVARIANCES = {
    "sample": EmpiricalCovariance(nearest=False),
    "ledoit_wolf": LedoitWolf(store_precision=False, nearest=False),
    "oas": OAS(store_precision=False, nearest=False),
}


def backtest(
    returns: Array,
    window: int,
    *,
    covariance: str = "ledoit_wolf",
    long_only: bool = False,
    rebalance: int = 1,
    max_dates: int | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Out-of-sample returns from row `window` on, for at most `max_dates` dates.

    Between rebalances skfolio holds the target weights, which do not drift.
    """
    model = MeanRisk(
        risk_measure=RiskMeasure.VARIANCE,
        prior_estimator=EmpiricalPrior(covariance_estimator=COVARIANCES[covariance]),
        min_weights=0.0 if long_only else None,
        max_weights=None,
    )
    folds = WalkForward(test_size=rebalance, train_size=window, reduce_test=True)
    rows = returns if max_dates is None else returns[: window + max_dates]
    return np.asarray(cross_val_predict(model, rows, cv=folds, n_jobs=n_jobs).returns)


def window_sweep(
    returns: Array,
    covariances: Sequence[str],
    windows: Sequence[int],
    *,
    long_only: bool = False,
    rebalance: int = 1,
    max_dates: int | None = None,
    n_jobs: int | None = None,
) -> dict[tuple[str, int], Array]:
    """`backtest` for each key of `COVARIANCES` and each window, all from the longest window's first date."""
    return {
        (covariance, window): backtest(
            returns[max(windows) - window :],
            window,
            covariance=covariance,
            long_only=long_only,
            rebalance=rebalance,
            max_dates=max_dates,
            n_jobs=n_jobs,
        )
        for covariance in covariances
        for window in windows
    }
