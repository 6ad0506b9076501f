"""GARCH(1, 1) by the `arch` package, one series at a time."""

import numpy as np
from arch import arch_model


def log_likelihoods(errors: np.ndarray) -> np.ndarray:
    fits = (arch_model(column, mean="zero", rescale=False).fit(disp="off") for column in errors.T)
    return np.array([fit.loglikelihood for fit in fits])
