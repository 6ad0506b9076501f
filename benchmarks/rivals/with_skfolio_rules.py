"""skfolio's long-only rules with a risk target or budget, walked forward on Ledoit-Wolf covariances."""

from typing import Any

import numpy as np
from skfolio import optimization
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.prior import EmpiricalPrior

from benchmarks.reference.core import Array
from benchmarks.rivals.with_skfolio import COVARIANCES


def backtest(returns: Array, window: int, model: str, **settings: Any) -> Array:
    """Out-of-sample returns from row `window` on. `MeanRisk` maximises the return."""
    if model == "MeanRisk":
        settings["objective_function"] = optimization.ObjectiveFunction.MAXIMIZE_RETURN
    prior = EmpiricalPrior(covariance_estimator=COVARIANCES["ledoit_wolf"])
    estimator = getattr(optimization, model)(prior_estimator=prior, **settings)
    return np.asarray(cross_val_predict(estimator, returns, cv=WalkForward(test_size=1, train_size=window)).returns)
