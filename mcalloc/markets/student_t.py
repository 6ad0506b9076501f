"""Independent Student-t returns: fat tails that strike all assets at once."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.arrays import Matrix, Parameter, Returns, Scalar, Vector
from mcalloc.core.rng import Rng
from mcalloc.core.settings import mean_and_cov, scalar_setting
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.linalg import cholesky
from mcalloc.markets.built_in import AbstractStillMarket, fitting
from mcalloc.markets.world import Count, StillWorld, by_row, normal_rows


def student_t_scales(rng: Rng, first: Count, count: int, dof: Scalar) -> Array:
    """What makes each of these Gaussian rows Student-t, with the same covariance."""
    return jnp.sqrt((dof - 2) / by_row(lambda pair: pair.chi_square(jnp.full(2, dof)), rng, first, count))


class StudentTWorld(StillWorld):
    mean: Vector
    cov: Matrix
    root: Matrix
    dof: Scalar

    def rows(self, rng: Rng, first: Count, count: int, state: Any) -> tuple[Returns, Any]:
        shocks = normal_rows(rng.fold(1), first, count, len(self.mean)) @ self.root
        return self.mean[None, :] + student_t_scales(rng.fold(0), first, count, self.dof)[:, None] * shocks, state


class StudentTMarket(AbstractStillMarket):
    """Multivariate Student-t returns.

    Args:
        mean, origin, history: as for `GaussianMarket`.
        cov: the (N, N) covariance, not the scale matrix.
        dof: degrees of freedom, above 2.

    Example:
        `StudentTMarket.fit(returns)`, or `StudentTMarket(mean, cov, dof=5)`.
    """

    dof: Parameter

    def __init__(self, mean: Any, cov: Any, dof: Any, *, origin: str = "as given", history: Any = None) -> None:
        self._mean, self._cov = mean_and_cov(mean, cov, "market")
        self.dof = scalar_setting(dof, "for the covariance to exist, dof", above=2)
        self.origin, self.history = origin, history

    @classmethod
    def fit(
        cls, returns: Any, estimator: AbstractEstimator | None = None, dof: float | None = None
    ) -> "StudentTMarket":
        """As `GaussianMarket.fit`, with `dof` from the history's tails unless it is given."""
        mean, cov, origin, history = fitting().fit_moments(returns, estimator)
        return cls(mean, cov, fitting().fit_dof(history) if dof is None else dof, origin=origin, history=history)

    @property
    def summary(self) -> str:
        return f"Student-t with {self.dof:.3g} degrees of freedom, and moments {self.origin}"

    def still_world(self) -> StudentTWorld:
        return StudentTWorld(self._mean, self._cov, cholesky(self._cov).T, self.dof)
