"""Independent Gaussian returns."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax

from mcalloc.core.arrays import Flag, Matrix, Returns, Vector, computed_once, gram
from mcalloc.core.rng import Bartlett, Rng
from mcalloc.core.settings import mean_and_cov, whole_number
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import CovarianceForm, Dense, cholesky
from mcalloc.linalg.factored import Factored
from mcalloc.markets.built_in import AbstractStillMarket, fitting
from mcalloc.markets.world import DECISIONS, ROWS, Count, Samples, StillWorld, normal_rows
from mcalloc.sample import Sample
from mcalloc.sample.plan import Form, SamplePlan


class GaussianWorld(StillWorld):
    mean: Vector
    cov: Matrix
    root: Matrix  # R'R = cov
    triangular: bool = eqx.field(static=True, default=False)  # whether R is upper triangular

    def rows(self, rng: Rng, first: Count, count: int, state: Any) -> tuple[Returns, Any]:
        return self.mean[None, :] + normal_rows(rng, first, count, len(self.mean)) @ self.root, state

    def covariance_from(self, factor: Matrix, deficient: Flag) -> CovarianceForm:
        return Factored.of(factor, deficient) if self.triangular else Dense.of(gram(factor), deficient=deficient)

    def samples(self, rng: Rng, plan: SamplePlan, largest: Count) -> Samples:
        """The mean is normal and the scatter is Wishart, so moments cost the same at any sample size."""
        if plan.form != Form.WISHART:
            return super().samples(rng, plan, largest)
        n_assets, noise, decisions = len(self.mean), rng.fold(ROWS), rng.fold(DECISIONS)
        bartlett = Bartlett.of(noise.fold(0), n_assets)
        shared = computed_once(self.root.T) @ bartlett.below, noise.fold(1).normal((n_assets,)) @ self.root
        off_diagonal, shock = computed_once(shared)

        def sample(n_obs: Count) -> tuple[Sample, Moments]:
            count = jnp.asarray(n_obs, self.mean.dtype)
            roots, scale = bartlett.diagonal(count - 1)[None, :], lax.rsqrt(count)
            factor = jnp.where(roots > 0, off_diagonal + roots * self.root.T, 0) * scale
            covariance = self.covariance_from(factor, count <= n_assets)
            return Sample(count, self.mean + shock * scale, covariance, rng=decisions), self.truth()

        return sample


class GaussianMarket(AbstractStillMarket):
    """Independent Gaussian returns.

    Args:
        mean: (N,) means a period. A Series names the assets.
        cov: the (N, N) covariance.
        origin: says, in results, where the moments came from.
        history: the (T, N) rows that the moments were fitted to, if any, so that studies can allow for the fit.

    Example:
        `GaussianMarket.fit(returns)`, or `GaussianMarket([0.01, 0.02], [[0.002, 0.001], [0.001, 0.004]])`.
    """

    gaussian = True

    def __init__(self, mean: Any, cov: Any, *, origin: str = "as given", history: Any = None) -> None:
        self._mean, self._cov = mean_and_cov(mean, cov, "market")
        self.origin, self.history = origin, history

    @classmethod
    def fit(cls, returns: Any, estimator: AbstractEstimator | None = None) -> "GaussianMarket":
        """A market like this history: by default, Bayes-Stein means and the quadratic-inverse covariance."""
        mean, cov, origin, history = fitting().fit_moments(returns, estimator)
        return cls(mean, cov, origin=origin, history=history)

    @classmethod
    def equicorrelated(
        cls,
        n_assets: int,
        correlation: float = 0.5,
        volatility: tuple[float, float] = (1.0, 4.0),
        mean_scale: float = 0.6,
    ) -> "GaussianMarket":
        """One correlation, evenly spaced volatilities, and means of `mean_scale` × Σ1/N."""
        scales = np.linspace(*volatility, whole_number(n_assets, "n_assets", most=fitting().MAX_ASSETS))
        cov = np.outer(scales, scales) * (correlation + (1 - correlation) * np.eye(len(scales)))
        return cls(
            mean_scale * cov.mean(axis=1),
            cov,
            origin=f"made up for {n_assets} assets, each pair correlated {correlation:g}",
        )

    @property
    def summary(self) -> str:
        return f"Gaussian, with moments {self.origin}"

    def still_world(self) -> GaussianWorld:
        return GaussianWorld(self._mean, self._cov, cholesky(self._cov).T, triangular=True)
