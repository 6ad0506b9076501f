"""What an estimator sees."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import Matrix, Returns, Scalar, Vector, row_sums
from mcalloc.core.rng import Rng
from mcalloc.errors import InputError
from mcalloc.linalg import CovarianceForm, Dense
from mcalloc.sample.sources import Rows, RowSource
from mcalloc.sample.universe import Subset, Universe


def key_of(rng: Rng | None, stream: int) -> PRNGKeyArray:
    if rng is None:
        raise InputError("this block draws random numbers: call it with key=, or use a function that takes seed=")
    return rng.fold(stream).key()


class Sample(eqx.Module):
    """One window of returns, as an estimator sees it: `.rows`, `.count`, `.mean`, `.cov` and `.key`.

    Example:
        `sample.average(lambda rows: rows**4)` gives each asset's fourth central moment.
    """

    count: Scalar  # T, or the effective sample size when rows are weighted
    mean: Vector
    covariance: CovarianceForm  # with divisor T
    source: RowSource | None = None
    rng: Rng | None = None  # from the seed and the repetition or date
    # How many assets are listed, where some are not and a block needs that number as a shape.
    n_listed: int | None = eqx.field(static=True, default=None)
    norm_to_the_fourth: Scalar | None = None  # where the sums that made the sample give it for nothing

    @classmethod
    def of(cls, source: RowSource, ones: Vector, mean: Vector, cov: Matrix, fourth: Scalar | None) -> "Sample":
        _, count = source.counts(ones.dtype)
        # Weighted rows can be worth fewer observations than there are assets, however many they are.
        return cls(count, mean, Dense.of(cov, ones, count <= ones.sum()), source, norm_to_the_fourth=fourth)

    @property
    def cov(self) -> Matrix:
        return self.covariance.dense().matrix

    @property
    def ones(self) -> Vector:
        """1 for each listed asset. The mean, covariance and centred rows are zero for the others."""
        return self.covariance.ones

    @property
    def universe(self) -> Universe:
        return Universe(self.ones)

    @property
    def key(self) -> PRNGKeyArray:
        """A JAX key that depends on the seed and the repetition or date alone."""
        return key_of(self.rng, 0)

    @property
    def n_assets(self) -> Scalar:
        return self.ones.sum()

    @property
    def rows(self) -> Returns:
        """The exact (T, N) returns, oldest first."""
        if not isinstance(self.source, Rows):
            raise InputError("an estimator that reads sample.rows must leave needs = Needs.ROWS")
        return self.source.matrix

    def narrowed(self, subset: Subset) -> "Sample":
        return dataclasses.replace(
            self,
            mean=subset.narrow(self.mean),
            covariance=subset.narrow_covariance(self.covariance),
            source=self.source and self.source.narrowed(subset.index),
            n_listed=None,
        )

    def average_norm_to_the_fourth(self) -> Scalar:
        """The mean over time of ‖xₜ‖⁴ for centred rows."""
        if self.norm_to_the_fourth is None:
            return self.average(lambda rows: row_sums(rows**2) ** 2)
        return self.norm_to_the_fourth

    def average(self, function: Callable[[Returns], Any]) -> Any:
        """The mean over time of a function that maps centred rows to a value, or pytree, for each row."""
        if self.source is None:
            raise InputError("an estimator that calls sample.average must set needs = Needs.AVERAGES")

        def summand(rows: Returns, weights: Any, _: Any) -> Any:
            values = function((rows - self.mean[None, :]) * self.ones[None, :])
            return jax.tree.map(lambda value: jnp.tensordot(weights, value, 1), values)

        weight, _ = self.source.counts(self.mean.dtype)
        return jax.tree.map(lambda total: total / weight, self.source.total(summand))
