"""GARCH(1, 1) by the `arch` package, one series at a time, and DCC on top of it with SciPy."""

import numpy as np
from arch import arch_model
from scipy.optimize import minimize
from scipy.signal import lfilter

from benchmarks.reference.core import Array, Sample, outer
from benchmarks.reference.estimators import ledoit_wolf


def log_likelihoods(errors: np.ndarray) -> np.ndarray:
    fits = (arch_model(column, mean="zero", rescale=False).fit(disp="off") for column in errors.T)
    return np.array([fit.loglikelihood for fit in fits])


def dcc(rows: Array) -> Array:
    """The next row's covariance, with a Ledoit-Wolf target."""
    scales = rows.std(axis=0)
    errors = (rows - rows.mean(axis=0)) / scales
    fits = [arch_model(column, mean="zero", rescale=False).fit(disp="off") for column in errors.T]
    variances = np.column_stack([fit.conditional_volatility for fit in fits]) ** 2
    omega, alpha, beta = np.transpose([fit.params.to_numpy() for fit in fits])
    forecast = omega + alpha * errors[-1] ** 2 + beta * variances[-1]
    z = errors / np.sqrt(variances)
    z /= np.sqrt(np.mean(z**2, axis=0))
    (a, b), target = _correlation_dynamics(z), ledoit_wolf(Sample(z)).cov
    weights = a * b ** np.arange(len(z))[::-1]
    q = (1 - weights.sum()) * target / outer(np.sqrt(np.diag(target))) + (z.T * weights) @ z
    return q * outer(scales * np.sqrt(forecast / np.diag(q)))


def _correlation_dynamics(z: Array) -> tuple[float, float]:
    """By the composite likelihood of neighbouring pairs. The recursion is a linear filter."""
    ranked = z.T[np.argsort(z.sum(axis=1) @ z)]
    products = np.stack([ranked[:-1] ** 2, ranked[1:] ** 2, ranked[:-1] * ranked[1:]])
    target = products.mean(axis=-1, keepdims=True)
    news, squares = products - target, products[0] + products[1]

    def natural(point: Array) -> tuple[float, float]:
        return point[0], point[1] * (0.999 - point[0])

    def loss(point: Array) -> float:
        a, b = natural(point)
        q = target + lfilter([0, a], [1, -b], news)
        rho = q[2] / np.sqrt(q[0] * q[1])
        return np.mean(np.log(1 - rho**2) + (squares - 2 * rho * products[2]) / (1 - rho**2))

    return natural(minimize(loss, [0.02, 0.95], method="SLSQP", bounds=[(0, 0.5), (0, 1)], tol=1e-9).x)
