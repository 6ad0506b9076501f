"""What estimators give, and rules see."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcalloc.core.arrays import Integer, Matrix, Returns, Scalar, Vector
from mcalloc.core.rng import Rng
from mcalloc.errors import InputError
from mcalloc.linalg import CovarianceForm, Dense
from mcalloc.sample import Rows, RowSource, Sample, Universe
from mcalloc.sample.sample import key_of
from mcalloc.sample.universe import Subset


class Position(NamedTuple):
    """Where a portfolio stands as it rebalances.

    Example:
        `moments.position.holdings` in a rule's `allocate`
    """

    holdings: Vector  # as they have drifted; all zero in cash, and zero for an asset that has no price
    last_weights: Vector  # NaN if there are none. A starting guess, and all zero if the rule chose cash.


class Context(eqx.Module):
    """What is known at a decision beside the estimate. Bare moments, such as a market's truth, have none of it."""

    count: Scalar | None = None
    source: RowSource | None = None
    rng: Rng | None = None
    position: Position | None = None
    n_listed: int | None = eqx.field(static=True, default=None)

    @classmethod
    def of(cls, sample: Sample) -> "Context":
        return cls(sample.count, sample.source, sample.rng, None, sample.n_listed)


class Moments(eqx.Module):
    """An estimate of the next period's mean and covariance.

    Example:
        `LedoitWolf()(rows).cov`
    """

    mean: Vector
    covariance: CovarianceForm
    diagnostics: Mapping[str, Scalar] = eqx.field(default_factory=dict)
    status: Integer | int = 0
    context: Context = eqx.field(default_factory=Context)

    @classmethod
    def of(cls, mean: Vector, cov: Matrix) -> "Moments":
        return cls(mean, Dense.of(cov))

    @property
    def cov(self) -> Matrix:
        return self.covariance.dense().matrix

    @property
    def ones(self) -> Vector:
        return self.covariance.ones

    @property
    def universe(self) -> Universe:
        return Universe(self.ones)

    @property
    def count(self) -> Scalar:
        """T, or the effective sample size when rows are weighted."""
        if self.context.count is None:
            raise InputError("this rule reads moments.count, so it needs returns, not bare moments: use mc.allocate")
        return self.context.count

    @property
    def scenarios(self) -> Returns:
        """The (T, N) returns as they were, oldest first. They are not recentred on the estimated mean."""
        if not isinstance(self.context.source, Rows):
            raise InputError(
                "this rule reads moments.scenarios, so it needs returns, not bare moments: "
                "use mc.allocate, and do not lower its `needs`"
            )
        return self.context.source.matrix * self.ones[None, :]

    @property
    def key(self) -> PRNGKeyArray:
        """A JAX key that depends on the seed and the repetition or date alone, and differs from `sample.key`."""
        return key_of(self.context.rng, 1)

    @property
    def position(self) -> Position | None:
        """`None` outside a backtest or a rebalance."""
        return self.context.position

    def at(self, position: Position | None) -> "Moments":
        return dataclasses.replace(self, context=dataclasses.replace(self.context, position=position))

    def narrowed(self, subset: Subset) -> "Moments":
        context = dataclasses.replace(
            self.context,
            source=self.context.source and self.context.source.narrowed(subset.index),
            position=subset.narrow(self.position),
            n_listed=None,
        )
        covariance = subset.narrow_covariance(self.covariance)
        return Moments(subset.narrow(self.mean), covariance, self.diagnostics, self.status, context)

    def variance_of(self, weights: Vector) -> Scalar:
        return self.covariance.variance_of(weights)

    def certainty_equivalent(self, weights: Vector, risk_aversion: Scalar | float) -> Scalar:
        """w'μ − γ/2 w'Σw."""
        return weights @ self.mean - risk_aversion / 2 * self.variance_of(weights)


class PlainMoments(NamedTuple):
    """Any estimator's answer in one structure, so that a rule compiles once for all of them."""

    vectors: Float[Array, "2 assets"]  # the mean, and the covariance's floor
    cov: Matrix
    scalars: Float[Array, "3"]  # the count, the status, and whether the covariance is deficient

    @classmethod
    def of(cls, moments: Moments) -> "PlainMoments":
        """Few arrays, since each one that is stored costs two more loops to compile."""
        dense = moments.covariance.dense()
        scalars = jnp.array([moments.count, moments.status, dense.deficient], moments.mean.dtype)
        return cls(jnp.stack([moments.mean, dense.floor]), dense.matrix, scalars)

    def moments(self, ones: Vector, source: RowSource | None, rng: Rng | None) -> Moments:
        (mean, floor), (count, status, deficient) = self.vectors, self.scalars
        covariance = Dense(self.cov, ones, deficient > 0, floor)
        return Moments(mean, covariance, {}, status.astype(jnp.int32), Context(count, source, rng))
