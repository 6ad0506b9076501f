"""Independent Gaussian returns."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from mcalloc.core.arrays import Integer, Matrix, Returns, Vector, computed_once
from mcalloc.core.rng import Bartlett, Rng
from mcalloc.core.settings import mean_and_cov, whole_number
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.io.frames import MAX_ASSETS, as_table
from mcalloc.linalg import Dense, cholesky
from mcalloc.markets.base import AbstractMomentMarket, Samples, World
from mcalloc.markets.fitting import fitted_moments
from mcalloc.sample import Needs, Sample


class GaussianWorld(World):
    mean: Vector
    cov: Matrix
    root: Matrix  # R'R = cov

    def rows(self, rng: Rng, count: int, cursor: Integer) -> tuple[Returns, Integer]:
        return self.mean[None, :] + rng.normal((count, len(self.mean))) @ self.root, cursor

    def samples(self, rng: Rng, needs: Needs, kept: Integer | None) -> Samples:
        """The mean is normal and the scatter is Wishart, so moments cost the same at any sample size."""
        if needs > Needs.MOMENTS:
            return super().samples(rng, needs, kept)
        n_assets = len(self.mean)
        bartlett = Bartlett.of(rng.fold(0), n_assets)
        shared = computed_once(self.root.T) @ bartlett.below, rng.fold(1).normal((n_assets,)) @ self.root
        off_diagonal, shock = computed_once(shared)

        def sample(n_obs: Integer | int) -> Sample:
            count = jnp.asarray(n_obs, self.mean.dtype)
            roots, scale = bartlett.diagonal(count - 1)[None, :], lax.rsqrt(count)
            factor = jnp.where(roots > 0, off_diagonal + roots * self.root.T, 0) * scale
            return Sample(count, self.mean + shock * scale, Dense.of(factor @ factor.T, deficient=count <= n_assets))

        return sample


class GaussianMarket(AbstractMomentMarket):
    """Independent Gaussian returns. `origin` says, in results, where the moments came from."""

    gaussian = True

    def __init__(self, mean: Any, cov: Any, *, origin: str = "as given") -> None:
        self._mean, self._cov = mean_and_cov(mean, cov, "market")
        self.origin = origin

    @classmethod
    def fit(cls, returns: Any, estimator: AbstractEstimator | None = None) -> "GaussianMarket":
        """A market like this history: by default, Bayes-Stein means and the quadratic-inverse covariance."""
        mean, cov, origin = fitted_moments(as_table(returns), estimator)
        return cls(mean, cov, origin=origin)

    @classmethod
    def equicorrelated(
        cls,
        n_assets: int,
        correlation: float = 0.5,
        volatility: tuple[float, float] = (1.0, 4.0),
        mean_scale: float = 0.6,
    ) -> "GaussianMarket":
        """One correlation, evenly spaced volatilities, and means of `mean_scale` × Σ1/N."""
        scales = np.linspace(*volatility, whole_number(n_assets, "n_assets", most=MAX_ASSETS))
        cov = np.outer(scales, scales) * (correlation + (1 - correlation) * np.eye(len(scales)))
        return cls(
            mean_scale * cov.mean(axis=1),
            cov,
            origin=f"made up for {n_assets} assets, each pair correlated {correlation:g}",
        )

    @property
    def description(self) -> str:
        return f"Gaussian, with moments {self.origin}"

    def world(self, rng: Rng) -> GaussianWorld:
        return GaussianWorld(self._mean, self._cov, cholesky(self._cov).T)
