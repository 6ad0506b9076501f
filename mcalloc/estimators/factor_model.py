"""Factor models, on principal components or on observed factor returns."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mcalloc.core.arrays import Integer, Returns, Vector, diagonal, negligible, outer, safe_divide, safe_sqrt
from mcalloc.core.labels import History, Trailing, is_pandas
from mcalloc.core.settings import whole_number
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractCovariance, Fit
from mcalloc.linalg import LowRankPlusRidge, cholesky, solve_lower
from mcalloc.linalg.lanczos import leading_eigh
from mcalloc.linalg.low_rank import LowRankPlusDiagonal
from mcalloc.sample import Needs, Sample


class FactorModel(AbstractCovariance):
    """The covariance that a few factors explain, and a diagonal that restores the sample variances. Divisor T.

    Args:
        n_factors: how many principal components to keep; 3 if neither argument is given.
        factors: a DataFrame of factor returns, on the dates of the assets' returns. Each asset is
            regressed on them, with an intercept, over the estimation window.

    Example:
        `FactorModel(5)`, or `FactorModel(factors=french[["Mkt-RF", "SMB", "HML"]])`
    """

    n_factors: int = eqx.field(static=True)
    factors: History | Trailing | None

    masks = matrix_free = True

    def __init__(self, n_factors: int | None = None, *, factors: Any = None) -> None:
        if is_pandas(n_factors):
            raise InputError("give observed factors by name: FactorModel(factors=frame)")
        if factors is None:
            self.n_factors, self.factors = whole_number(3 if n_factors is None else n_factors, "n_factors"), None
        elif n_factors is not None:
            raise InputError("give n_factors for principal components, or factors for observed ones, but not both")
        else:
            frame = _factor_frame(factors)
            self.n_factors, self.factors = frame.shape[1], History(frame, "factors")

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs.MOMENTS if self.factors is None else Needs.AVERAGES

    def covariance(self, sample: Sample) -> Fit:
        if self.factors is None:
            loadings, variances, status = _principal_components(sample, self.n_factors)
        else:
            assert isinstance(self.factors, Trailing)
            loadings, variances, status = _regressions(sample, self.factors)
        # Rounding leaves tiny loadings on a constant column, which would pass for a variance.
        loadings = jnp.where(variances[None, :] > 0, loadings, 0)
        common = (loadings**2).sum(axis=0)
        specific = jnp.where(variances - common > negligible(common.dtype) * variances, variances - common, 0)
        model = LowRankPlusDiagonal(loadings, specific, sample.ones)
        return Fit(
            model if isinstance(sample.covariance, LowRankPlusRidge) else model.dense(),
            {"explained": common.sum() / variances.sum()},
            status,
        )


class _Exposures(NamedTuple):
    loadings: Float[Array, "factors assets"]  # on uncorrelated factors of unit variance
    variances: Vector
    status: Integer


def _principal_components(sample: Sample, n_factors: int) -> _Exposures:
    form = sample.covariance
    status = fail_if(sample.count <= jnp.minimum(n_factors + 1, sample.n_assets), Status.TOO_FEW_OBSERVATIONS)
    if isinstance(form, LowRankPlusRidge):
        # XX'u = λu makes X'u an eigenvector of X'X, of length √λ.
        _, paths = leading_eigh(form.gram, n_factors)
        rows = form.rows - outer(form.used, form.rows[0])  # exactly zero for a constant column
        rows = (rows - outer(form.used, form.used @ rows / sample.count)) * jnp.sqrt(form.scale)
        return _Exposures(paths @ rows, form.used @ rows**2, status)
    dense = form.dense()
    values, vectors = leading_eigh(dense.matrix, n_factors)
    return _Exposures(safe_sqrt(values)[:, None] * vectors, dense.variances(), status)


def _regressions(sample: Sample, factors: Trailing) -> _Exposures:
    assert sample.source is not None
    dtype = sample.mean.dtype
    # Sums about one of the rows keep their digits, and are exactly zero for a constant factor.
    anchor = factors.at_ages(jnp.zeros(1, dtype)).astype(dtype)

    def summand(rows: Returns, weights: Array, ages: Array) -> Any:
        own = jnp.where(weights[:, None] > 0, factors.at_ages(ages).astype(dtype) - anchor, 0)
        centred, weighted = (rows - sample.mean[None, :]) * sample.ones[None, :], own.T * weights[None, :]
        return weights @ own, weighted @ own, weighted @ centred, weights @ centred**2

    weight, _ = sample.source.counts(dtype)
    means, products, cross, variances = (total / weight for total in sample.source.total(summand))
    factor_cov = products - outer(means, means)
    root = cholesky(factor_cov)
    independent = safe_divide(diagonal(root) ** 2, diagonal(factor_cov)) > negligible(dtype)
    status = first_failure(
        fail_if(~jnp.isfinite(means.sum()), Status.NO_FACTOR_RETURN),
        fail_if(sample.count <= len(means) + 1, Status.TOO_FEW_OBSERVATIONS),
        fail_if(~independent.all(), Status.COLLINEAR_FACTORS),
    )
    return _Exposures(solve_lower(root, cross), variances, status)


def _factor_frame(factors: Any) -> Any:
    if not is_pandas(factors) or factors.empty:
        raise InputError("factors must be a DataFrame of returns, with dates down and one column for each factor")
    try:
        return (factors.to_frame() if factors.ndim == 1 else factors).astype(np.float64).copy()
    except (TypeError, ValueError) as error:
        raise InputError(f"factors must hold numbers, with the dates in its index: {error}") from None
