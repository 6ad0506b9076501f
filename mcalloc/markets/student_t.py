"""Independent Student-t returns: fat tails that strike all assets at once."""

from typing import Any

import jax.numpy as jnp

from mcalloc.core.arrays import Integer, Matrix, Parameter, Returns, Scalar, Vector
from mcalloc.core.rng import Rng
from mcalloc.core.settings import mean_and_cov, scalar_setting
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.io.frames import as_table
from mcalloc.linalg import cholesky
from mcalloc.markets.base import AbstractMomentMarket, World
from mcalloc.markets.fitting import fitted_dof, fitted_moments


class StudentTWorld(World):
    mean: Vector
    cov: Matrix
    root: Matrix
    dof: Scalar

    def rows(self, rng: Rng, count: int, cursor: Integer) -> tuple[Returns, Integer]:
        scales = jnp.sqrt((self.dof - 2) / rng.fold(0).chi_square(jnp.full(count, self.dof)))
        return self.mean[None, :] + scales[:, None] * (rng.normal((count, len(self.mean))) @ self.root), cursor


class StudentTMarket(AbstractMomentMarket):
    """Multivariate Student-t returns. `cov` is their covariance, not the scale matrix."""

    dof: Parameter

    def __init__(self, mean: Any, cov: Any, dof: Any, *, origin: str = "as given") -> None:
        self._mean, self._cov = mean_and_cov(mean, cov, "market")
        self.dof = scalar_setting(dof, "for the covariance to exist, dof", above=2)
        self.origin = origin

    @classmethod
    def fit(
        cls, returns: Any, estimator: AbstractEstimator | None = None, dof: float | None = None
    ) -> "StudentTMarket":
        """As `GaussianMarket.fit`, with `dof` from the history's tails unless it is given."""
        table = as_table(returns)
        mean, cov, origin = fitted_moments(table, estimator)
        return cls(mean, cov, fitted_dof(table.values) if dof is None else dof, origin=origin)

    @property
    def description(self) -> str:
        return f"Student-t with {self.dof:.3g} degrees of freedom, and moments {self.origin}"

    def world(self, rng: Rng) -> StudentTWorld:
        return StudentTWorld(self._mean, self._cov, cholesky(self._cov).T, self.dof)
