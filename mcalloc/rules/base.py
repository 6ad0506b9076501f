"""What rules give, and the abstract class to build one from."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp

from mcalloc.arrays import Integer, Vector
from mcalloc.block import entry_point
from mcalloc.errors import InputError
from mcalloc.estimators.base import Method, Moments
from mcalloc.sample import Listed
from mcalloc.status import Status, fail_if, first_failure


class Allocation(NamedTuple):
    """Weights and a `Status`. The weights are NaN unless the status is OK, which is zero."""

    weights: Vector
    status: Integer


class Position(NamedTuple):
    """Where a backtest stands as it rebalances."""

    holdings: Vector  # as they have drifted; all zero in cash
    last_weights: Vector  # NaN if there are none. Only ever a starting guess.


class AbstractRule(Method):
    """Subclass this to turn moments into weights."""

    # Whether a failed estimate is a failed allocation.
    uses_moments: ClassVar[bool] = True

    @abc.abstractmethod
    def allocate(self, moments: Moments) -> Vector | Allocation:
        """The (N,) weights."""

    def reallocate(self, moments: Moments, position: Position) -> Vector | Allocation:
        """The weights in a backtest, for a rule that can use the position."""
        return self.allocate(moments)

    @property
    def reads_holdings(self) -> bool:
        """If so, each rebalance must wait for the one before."""
        return False

    @entry_point
    def __call__(self, moments: Any) -> Allocation:
        """The allocation for anything with arrays `.mean` and `.cov`."""
        if not isinstance(moments, Moments):
            moments = Moments.of(jnp.asarray(moments.mean), jnp.asarray(moments.cov))
        return self.prepared(moments.mean.dtype, len(moments.mean)).allocation(moments)

    def allocation(self, moments: Moments, position: Position | None = None) -> Allocation:
        """`allocate`, checked, on any moments."""
        if moments.n_listed is not None and not self.masks:
            listed = Listed.of(moments.ones, moments.n_listed)
            covariance = listed.narrow_covariance(moments.covariance)
            narrow = Moments(listed.narrow(moments.mean), covariance, moments.diagnostics, moments.status)
            weights, status = self.allocation(narrow, position and Position(*map(listed.narrow, position)))
            return Allocation(jnp.where(status == 0, listed.widen(weights), jnp.nan), status)
        result = self.allocate(moments) if position is None else self.reallocate(moments, position)
        weights, status = result if isinstance(result, Allocation) else (jnp.asarray(result), jnp.int32(0))
        if weights.shape != moments.mean.shape:
            raise InputError(f"{type(self).__name__} gave weights of shape {weights.shape}, not {moments.mean.shape}")
        finite = jnp.isfinite(weights.sum())
        status = first_failure(moments.status if self.uses_moments else 0, status, fail_if(~finite, Status.NOT_FINITE))
        return Allocation(jnp.where(status == 0, weights, jnp.nan), status)


def solved(weights: Vector) -> Allocation:
    """Weights from a solve with the covariance, where NaN means that it was singular."""
    return Allocation(weights, fail_if(~jnp.isfinite(weights.sum()), Status.SINGULAR))
