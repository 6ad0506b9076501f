"""Estimating a market from a history: the host code behind each market's `.fit`."""

from typing import Any, NamedTuple

import numpy as np

from mcalloc import engine
from mcalloc.core.arrays import Integer, Matrix, Returns, Vector
from mcalloc.core.requirements import methods_in
from mcalloc.core.rng import Rng
from mcalloc.core.settings import require_kind
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import EstimationError, InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.bayes_stein import BayesStein
from mcalloc.estimators.ledoit_wolf import LedoitWolf
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.estimators.quadratic_inverse import QuadraticInverse
from mcalloc.io.frames import MAX_ASSETS, as_table
from mcalloc.sample import Rows, sample_of
from mcalloc.studies.arguments import rng_from
from mcalloc.studies.posterior.conjugate import posterior

__all__ = ["MAX_ASSETS", "as_table", "fit_dof", "fit_moments", "posterior"]

_FOLDS = 5
_MOST_DOF = 200.0


class Fitted(NamedTuple):
    mean: Any
    cov: Any
    origin: str
    history: np.ndarray


def fit_moments(returns: Any, estimator: AbstractEstimator | None) -> Fitted:
    table = as_table(returns)
    # Sample moments exaggerate how much assets differ, and as the truth they would flatter optimisers.
    estimator = PlugIn(BayesStein(), QuadraticInverse()) if estimator is None else estimator
    require_kind(estimator, AbstractEstimator, "estimator", "PlugIn()")
    mean, cov, status = engine.call(_moments, estimator.bind(table.names).require_undated(), table.values, rng_from(0))
    if status:
        raise EstimationError(f"cannot fit a market: {Status(int(status)).message}")
    names = " and ".join(type(method).__name__ for method in methods_in(estimator) if type(method) is not PlugIn)
    origin = f"fitted to {len(table.values)} periods by {names or 'the sample moments'}"
    return Fitted(table.vector(mean), table.matrix(cov), origin, table.values.copy())


def _moments(estimator: AbstractEstimator, rows: Returns, rng: Rng) -> tuple[Vector, Matrix, Integer]:
    moments = estimator.checked_estimate(sample_of(Rows(rows), rng=rng))
    singular = fail_if(moments.covariance.is_singular(), Status.SINGULAR)
    return moments.mean, moments.cov, first_failure(moments.status, singular)


def _distances(fitted_to: Returns, held_out: Returns) -> Vector:
    moments = LedoitWolf().checked_estimate(sample_of(Rows(fitted_to)))
    residuals = held_out - moments.mean[None, :]
    return (residuals * moments.covariance.solve(residuals)).sum(axis=1)


def fit_dof(values: np.ndarray) -> float:
    """Maximum likelihood on Mahalanobis distances, which are F-distributed up to scale.

    Each row is measured by a fit that left it out, since a fit stretches to cover its own outliers.
    """
    from scipy import optimize, special  # slow to import, and seldom needed

    n_periods, n_assets = values.shape
    if n_periods < 4 * _FOLDS:
        raise InputError(f"estimating dof needs at least {4 * _FOLDS} periods: pass dof=")
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    folds = np.arange(n_periods // _FOLDS * _FOLDS).reshape(-1, _FOLDS).T
    distances = np.concatenate([engine.call(_distances, np.delete(standard, k, axis=0), standard[k]) for k in folds])

    def misfit(logs: np.ndarray) -> float:
        dof, scale = np.exp(logs)
        normaliser = special.betaln(n_assets / 2, dof / 2) + n_assets / 2 * np.log(scale * dof)
        return normaliser + (dof + n_assets) / 2 * np.log1p(distances / (scale * dof)).mean()

    dof = float(np.exp(optimize.minimize(misfit, [2.0, 0.0], bounds=[(0, np.log(_MOST_DOF)), (-20, 20)]).x[0]))
    if dof <= 2:
        raise EstimationError(f"the tails fit dof = {dof:.2f}, where the variance is infinite: pass a dof= above 2")
    return dof
