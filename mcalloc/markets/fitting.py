"""Estimating a market from a history."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mcalloc.core.requirements import methods_in
from mcalloc.core.settings import require_kind
from mcalloc.core.status import Status
from mcalloc.errors import EstimationError, InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.bayes_stein import BayesStein
from mcalloc.estimators.ledoit_wolf import LedoitWolf
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.estimators.quadratic_inverse import QuadraticInverse
from mcalloc.io.frames import ReturnsData

_FOLDS = 5
_MOST_DOF = 200.0


def fitted_moments(table: ReturnsData, estimator: AbstractEstimator | None) -> tuple[Any, Any, str]:
    """The mean, the covariance, and where they came from."""
    # Sample moments exaggerate how much assets differ, and as the truth they would flatter optimisers.
    estimator = PlugIn(BayesStein(), QuadraticInverse()) if estimator is None else estimator
    require_kind(estimator, AbstractEstimator, "estimator", "PlugIn()")
    with jax.enable_x64(True):
        moments = estimator.bind(table.names)(jnp.asarray(table.values))
        status = Status(int(moments.status) or bool(moments.covariance.is_singular()) * Status.SINGULAR)
        mean, cov = np.asarray(moments.mean), np.asarray(moments.cov)
    if status:
        raise EstimationError(f"cannot fit a market: {status.message}")
    names = " and ".join(type(method).__name__ for method in methods_in(estimator) if type(method) is not PlugIn)
    return table.vector(mean), table.matrix(cov), f"fitted to {len(table.values)} periods by {names}"


def fitted_dof(values: np.ndarray) -> float:
    """Maximum likelihood on Mahalanobis distances, which are F-distributed up to scale.

    Each row is measured by a fit that left it out, since a fit stretches to cover its own outliers.
    """
    from scipy import optimize, special  # slow to import, and seldom needed

    n_periods, n_assets = values.shape
    if n_periods < 4 * _FOLDS:
        raise InputError(f"estimating dof needs at least {4 * _FOLDS} periods: pass dof=")
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    held_out = []
    for fold in np.arange(n_periods // _FOLDS * _FOLDS).reshape(-1, _FOLDS).T:
        with jax.enable_x64(True):
            moments = LedoitWolf()(jnp.asarray(np.delete(standard, fold, axis=0)))
            residuals = standard[fold] - np.asarray(moments.mean)
            held_out.append(np.sum(residuals * np.asarray(moments.covariance.solve(residuals)), axis=1))
    distances = np.concatenate(held_out)

    def misfit(logs: np.ndarray) -> float:
        dof, scale = np.exp(logs)
        normaliser = special.betaln(n_assets / 2, dof / 2) + n_assets / 2 * np.log(scale * dof)
        return normaliser + (dof + n_assets) / 2 * np.log1p(distances / (scale * dof)).mean()

    dof = float(np.exp(optimize.minimize(misfit, [2.0, 0.0], bounds=[(0, np.log(_MOST_DOF)), (-20, 20)]).x[0]))
    if dof <= 2:
        raise EstimationError(f"the tails fit dof = {dof:.2f}, where the variance is infinite: pass a dof= above 2")
    return dof
