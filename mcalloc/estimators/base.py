"""What estimators give, and the three abstract classes to build one from."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import Integer, Matrix, Returns, Scalar, Vector, diagonal, outer
from mcalloc.core.component import Component, entry_point
from mcalloc.core.requirements import Method
from mcalloc.core.rng import KeyRng
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Context, Moments
from mcalloc.linalg import CovarianceForm, Dense, cholesky
from mcalloc.sample import Rows, Sample, sample_of


class Fit(NamedTuple):
    """A mean or a covariance, with figures to report about it and, if it failed, why.

    Args:
        value: the mean or the covariance.
        diagnostics: single numbers by name.
        status: 0, or the `Status` of a failure.

    Example:
        `Fit(cov, {"intensity": a})`
    """

    value: Any
    diagnostics: Mapping[str, Scalar] = {}
    status: Integer | int = 0


def as_returns(returns: Any) -> Returns:
    returns = jnp.asarray(returns)
    if returns.ndim != 2:
        raise InputError(f"expected (T, N) returns, not shape {returns.shape}: use jax.vmap for a stack")
    return returns if jnp.issubdtype(returns.dtype, jnp.floating) else returns.astype(float)


def as_sample(returns: Returns, key: PRNGKeyArray | None) -> Sample:
    """The sample of a block that is called directly."""
    return sample_of(Rows(returns), rng=None if key is None else KeyRng(key, returns.dtype))


class AbstractEstimator(Method):
    """Subclass this to estimate the mean and covariance together.

    Example:
        class Halved(AbstractEstimator):
            def estimate(self, sample):
                return sample.mean / 2, sample.cov
    """

    @abc.abstractmethod
    def estimate(self, sample: Sample) -> Moments | tuple[Vector, Matrix]:
        """The mean and covariance."""

    @entry_point
    def __call__(self, returns: Returns, key: PRNGKeyArray | None = None) -> Moments:
        sample = as_sample(as_returns(returns), key)
        moments = self.prepared(sample.mean.dtype, len(sample.mean)).checked_estimate(sample)
        return dataclasses.replace(moments, context=Context(moments.count))

    def checked_estimate(self, sample: Sample) -> Moments:
        """`estimate`, checked, on any sample."""
        if sample.n_listed is not None and not self.masks:
            subset = sample.universe.subset(sample.n_listed)
            inner = self.with_assets(len(sample.mean), subset.narrow).checked_estimate(sample.narrowed(subset))
            covariance = subset.widen_covariance(inner.covariance)
            return Moments(subset.widen(inner.mean), covariance, inner.diagnostics, inner.status, Context.of(sample))
        result = self.estimate(sample)
        if not isinstance(result, Moments):
            result = _as_moments(result[0], Fit(result[1]), sample, self)
        if result.mean.shape != sample.mean.shape:
            raise InputError(f"{type(self).__name__} gave a mean of shape {result.mean.shape}, not {sample.mean.shape}")
        finite = jnp.isfinite(result.mean.sum() + result.covariance.trace())
        status = first_failure(result.status, fail_if(~finite, Status.NOT_FINITE))
        # An estimator that weights its rows has already said how many they are worth.
        count = sample.count if result.context.count is None else result.context.count
        return dataclasses.replace(result, status=status, context=dataclasses.replace(Context.of(sample), count=count))


class AbstractCovariance(AbstractEstimator):
    """Subclass this to estimate the covariance. On its own it goes with the sample mean.

    Example:
        class Diagonal(AbstractCovariance):
            def covariance(self, sample):
                return jnp.diag(jnp.diag(sample.cov))
    """

    @abc.abstractmethod
    def covariance(self, sample: Sample) -> Matrix | CovarianceForm | Fit:
        """The (N, N) covariance."""

    def estimate(self, sample: Sample) -> Moments:
        return _as_moments(sample.mean, _as_fit(self.covariance(sample)), sample, self)


class AbstractMean(AbstractEstimator):
    """Subclass this to estimate the mean. Inside `PlugIn`, `sample.cov` is the estimated covariance.

    Example:
        class Median(AbstractMean):
            def mean(self, sample):
                return jnp.median(sample.rows, axis=0)
    """

    @abc.abstractmethod
    def mean(self, sample: Sample) -> Vector | Fit:
        """The (N,) mean."""

    def estimate(self, sample: Sample) -> Moments:
        fit = _as_fit(self.mean(sample))
        return Moments(fit.value, sample.covariance, fit.diagnostics, fit.status)


def _as_fit(result: Any) -> Fit:
    return result if isinstance(result, Fit) else Fit(result)


def _as_moments(mean: Vector, fit: Fit, sample: Sample, owner: Component) -> Moments:
    if isinstance(fit.value, CovarianceForm):
        return Moments(mean, *fit)
    cov = jnp.atleast_2d(fit.value)
    if cov.shape != sample.mean.shape * 2:
        raise InputError(f"{type(owner).__name__} gave a covariance of shape {cov.shape}, not {sample.mean.shape * 2}")
    # A bare matrix from too few rows may or may not be shrunk, so it faces a stricter rank test.
    padded = lax.stop_gradient(Dense.of(cov, sample.ones).padded())
    strict = jnp.finfo(cov.dtype).eps ** 0.5
    deficient = lax.cond(
        sample.count <= sample.n_assets,
        lambda: ~jnp.all(diagonal(cholesky(padded)) ** 2 > strict * diagonal(padded)),
        lambda: jnp.asarray(False),
    )
    lopsided = jnp.any((padded - padded.T) ** 2 > strict**2 * jnp.abs(outer(diagonal(padded), diagonal(padded))))
    status = first_failure(fit.status, fail_if(lopsided, Status.NOT_SYMMETRIC))
    return Moments(mean, Dense.of(cov, sample.ones, deficient), fit.diagnostics, status)
