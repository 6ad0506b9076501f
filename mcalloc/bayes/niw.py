"""The Normal-Inverse-Wishart distribution, which is conjugate to Gaussian returns."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import Matrix, Parameter, Scalar, Vector, outer
from mcalloc.core.component import Component, entry_point
from mcalloc.core.labels import ByName, bare, names_of, shown
from mcalloc.core.rng import Bartlett, KeyRng, Rng
from mcalloc.core.settings import check_length, is_known, mean_and_cov, scalar_setting
from mcalloc.errors import InputError
from mcalloc.linalg import cholesky, solve_lower
from mcalloc.sample import Sample


class MeanAndCov(NamedTuple):
    mean: Any
    cov: Any


class NIW(Component):
    """Σ ~ InverseWishart(ν, ν × cov) and μ | Σ ~ Normal(mean, Σ / T), for ν = `cov_strength` and T = `mean_strength`.

    Args:
        mean, cov: the centre of the belief, which may name the assets.
        mean_strength, cov_strength: the number of observations that each belief is worth.

    Example:
        `NIW(np.zeros(3), 5, 0.002 * np.eye(3), 20)`
    """

    _mean: Parameter
    mean_strength: Parameter
    _cov: Parameter
    cov_strength: Parameter

    def __init__(self, mean: Any, mean_strength: Any, cov: Any, cov_strength: Any) -> None:
        self._mean, self._cov = mean_and_cov(mean, cov, "improper NIW prior")
        self.mean_strength = scalar_setting(mean_strength, "improper NIW prior: mean_strength", above=0)
        least = len(bare(self._mean)) - 1
        self.cov_strength = scalar_setting(
            cov_strength, f"improper NIW prior: for {least + 1} assets, cov_strength", above=least
        )

    @property
    def mean(self) -> Any:
        return shown(self._mean)

    @property
    def cov(self) -> Any:
        return shown(self._cov)

    @property
    def assets(self) -> tuple[Hashable, ...] | None:
        return names_of(self._mean)

    def check(self, assets: list[Hashable]) -> None:
        check_length(self._mean, "the prior's mean", assets)

    def updated(self, sample: Sample) -> "NIW":
        """The posterior after this sample."""
        mean_strength, cov_strength = self.mean_strength + sample.count, self.cov_strength + sample.count
        gap = sample.mean - self._mean * sample.ones
        scale = (
            self.cov_strength * self._cov * outer(sample.ones, sample.ones)
            + sample.count * sample.cov
            + outer(gap * (sample.count * self.mean_strength / mean_strength), gap)
        )
        mean = sample.mean - gap * (self.mean_strength / mean_strength)
        return NIW(mean, mean_strength, scale * (1 / cov_strength), cov_strength)

    def moments(self) -> MeanAndCov:
        """The expected values of μ and Σ."""
        return self._inflated(1)

    def predictive(self) -> MeanAndCov:
        """The mean and covariance of the next return, whose variance includes the doubt about μ."""
        return self._inflated(1 + 1 / self.mean_strength)

    def _inflated(self, inflation: Scalar | float) -> MeanAndCov:
        spare = self.cov_strength - len(bare(self._mean)) - 1
        if is_known(spare) and spare <= 0:
            raise InputError("Σ has no finite mean unless cov_strength is above N + 1")
        cov = bare(self._cov) * (inflation * self.cov_strength / spare)
        return MeanAndCov(self.mean, shown(ByName(cov, self.assets)) if self.assets else cov)

    def sampler(self) -> "Sampler":
        return Sampler(self._mean, self.mean_strength, cholesky(self.cov_strength * self._cov).T, self.cov_strength)

    @entry_point
    def sample(self, key: PRNGKeyArray) -> MeanAndCov:
        """One draw of μ and Σ. Use `jax.vmap` over keys for many."""
        dtype = jnp.result_type(bare(self._cov))
        sampler = self.prepared(dtype, len(bare(self._mean))).sampler()
        mean, root = sampler.draw(KeyRng(key, dtype))
        return MeanAndCov(mean, root.T @ root)


class Sampler(NamedTuple):
    """An NIW ready to draw from. A root R of a matrix stands for R'R."""

    mean: Vector
    mean_strength: Scalar
    scale_root: Matrix
    dof: Scalar

    def cov_root(self, rng: Rng) -> Matrix:
        return solve_lower(Bartlett.of(rng.fold(0), len(self.mean)).factor(self.dof), self.scale_root)

    def shock(self, rng: Rng, cov_root: Matrix) -> Vector:
        """A draw from Normal(0, Σ)."""
        return rng.fold(1).normal(self.mean.shape) @ cov_root

    def draw(self, rng: Rng) -> tuple[Vector, Matrix]:
        """μ, and a root of Σ."""
        root = self.cov_root(rng)
        return self.mean + self.shock(rng, root) / jnp.sqrt(self.mean_strength), root
