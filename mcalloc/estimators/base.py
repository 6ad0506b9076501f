"""What estimators give, and the three abstract classes to build one from."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax

from mcalloc.arrays import Integer, Matrix, Returns, Scalar, Vector, diagonal, outer
from mcalloc.block import Block, entry_point
from mcalloc.errors import InputError
from mcalloc.linalg import CovarianceForm, Dense, cholesky
from mcalloc.sample import Listed, Needs, Rows, Sample, sample_of
from mcalloc.status import Status, fail_if, first_failure


class Moments(eqx.Module):
    """An estimate of the next period's mean and covariance."""

    mean: Vector
    covariance: CovarianceForm
    diagnostics: Mapping[str, Scalar] = eqx.field(default_factory=dict)
    status: Integer | int = 0
    n_listed: int | None = eqx.field(static=True, default=None)

    @classmethod
    def of(cls, mean: Vector, cov: Matrix) -> "Moments":
        return cls(mean, Dense.of(cov))

    @property
    def cov(self) -> Matrix:
        return self.covariance.dense().matrix

    @property
    def ones(self) -> Vector:
        return self.covariance.ones

    def variance_of(self, weights: Vector) -> Scalar:
        return self.covariance.variance_of(weights)

    def certainty_equivalent(self, weights: Vector, risk_aversion: Scalar | float) -> Scalar:
        """w'μ − γ/2 w'Σw."""
        return weights @ self.mean - risk_aversion / 2 * self.variance_of(weights)


class Fit(NamedTuple):
    """A mean or a covariance, with figures to report about it and, if it failed, why."""

    value: Any
    diagnostics: Mapping[str, Scalar] = {}
    status: Integer | int = 0


class Method(Block):
    """An estimator or a rule. The defaults below are always safe, and each other value buys speed."""

    needs: ClassVar[Needs] = Needs.MOMENTS
    # It respects `ones`, so a changing universe keeps one shape and compiles once.
    masks: ClassVar[bool] = False
    # It never needs the N × N matrix, so with T < N it can work in T × T.
    matrix_free: ClassVar[bool] = False


def methods_in(*blocks: Block) -> list[Method]:
    return [part for block in blocks for part in block.parts() if isinstance(part, Method)]


def needs_of(*blocks: Block) -> Needs:
    return max(method.needs for method in methods_in(*blocks))


def as_returns(returns: Any) -> Returns:
    returns = jnp.asarray(returns)
    if returns.ndim != 2:
        raise InputError(f"expected (T, N) returns, not shape {returns.shape}: use jax.vmap for a stack")
    return returns if jnp.issubdtype(returns.dtype, jnp.floating) else returns.astype(float)


class AbstractEstimator(Method):
    """Subclass this to estimate the mean and covariance together."""

    needs: ClassVar[Needs] = Needs.ROWS

    @abc.abstractmethod
    def estimate(self, sample: Sample) -> Moments | tuple[Vector, Matrix]:
        """The mean and covariance."""

    @entry_point
    def __call__(self, returns: Returns) -> Moments:
        returns = as_returns(returns)
        return self.prepared(returns.dtype, returns.shape[1]).moments(sample_of(Rows(returns)))

    def moments(self, sample: Sample) -> Moments:
        """`estimate`, checked, on any sample."""
        if sample.n_listed is not None and not self.masks:
            listed = Listed.of(sample.ones, sample.n_listed)
            inner = self.moments(listed.narrow_sample(sample))
            covariance = listed.widen_covariance(inner.covariance)
            return Moments(listed.widen(inner.mean), covariance, inner.diagnostics, inner.status, sample.n_listed)
        result = self.estimate(sample)
        if not isinstance(result, Moments):
            result = _as_moments(result[0], Fit(result[1]), sample, self)
        if result.mean.shape != sample.mean.shape:
            raise InputError(f"{type(self).__name__} gave a mean of shape {result.mean.shape}, not {sample.mean.shape}")
        finite = jnp.isfinite(result.mean.sum() + result.covariance.trace())
        status = first_failure(result.status, fail_if(~finite, Status.NOT_FINITE))
        return dataclasses.replace(result, status=status, n_listed=sample.n_listed)


class AbstractCovariance(AbstractEstimator):
    """Subclass this to estimate the covariance. On its own it goes with the sample mean."""

    @abc.abstractmethod
    def covariance(self, sample: Sample) -> Matrix | CovarianceForm | Fit:
        """The (N, N) covariance."""

    def estimate(self, sample: Sample) -> Moments:
        return _as_moments(sample.mean, _as_fit(self.covariance(sample)), sample, self)


class AbstractMean(AbstractEstimator):
    """Subclass this to estimate the mean. Inside `PlugIn`, `sample.cov` is the estimated covariance."""

    @abc.abstractmethod
    def mean(self, sample: Sample) -> Vector | Fit:
        """The (N,) mean."""

    def estimate(self, sample: Sample) -> Moments:
        fit = _as_fit(self.mean(sample))
        return Moments(fit.value, sample.covariance, fit.diagnostics, fit.status)


def _as_fit(result: Any) -> Fit:
    return result if isinstance(result, Fit) else Fit(result)


def _as_moments(mean: Vector, fit: Fit, sample: Sample, owner: Block) -> Moments:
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
