"""Constraints at one decision, as arrays that any solver can take, and the quadratic program that they make."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcalloc.core.arrays import Scalar, Vector
from mcalloc.estimators.moments import Moments
from mcalloc.linalg.qp import Problem


class Limits(NamedTuple):
    """What `Constraints.limits` gives. A side with no limit is infinite, and a constraint not set is `None`."""

    lower: Vector  # with active bounds folded in; both sides are zero for an unlisted asset
    upper: Vector
    rows: Float[Array, "rows assets"]  # the budget, then the groups; zero for an unlisted asset
    floors: Float[Array, " rows"]
    ceilings: Float[Array, " rows"]
    max_leverage: Scalar | None
    holdings: Vector | None  # of listed assets; `None` unless there is a position, and a penalty or a cap
    turnover_penalty: Scalar | None  # zero at the first purchase
    max_turnover: Scalar | None  # infinite at the first purchase
    benchmark: Vector | None  # sums to 1 over the listed assets

    def with_equality(self, row: Vector, value: Scalar) -> "Limits":
        return self._replace(
            rows=jnp.concatenate([self.rows, row[None]]),
            floors=jnp.append(self.floors, value),
            ceilings=jnp.append(self.ceilings, value),
        )

    def problem(self, moments: Moments, reward: Vector, cost_scale: Scalar | float) -> Problem:
        """Minimise ½ a'Σa / v − reward'a + cost_scale × penalty × turnover.

        a is the weights less any benchmark, and v the average variance.
        """
        dense, holdings, cap = moments.covariance.dense(), None, self.max_turnover
        if self.holdings is not None and moments.position is not None:
            # Selling what is no longer listed costs, so it lowers a ratio, but it does not use up the cap.
            holdings = moments.position.holdings
            cap = None if cap is None else cap + jnp.abs(holdings - self.holdings).sum()
        norms = [limit[None] for limit in (self.max_leverage, cap) if limit is not None]
        return Problem(
            hessian=dense.scaled(moments.ones.sum() / dense.trace()).padded(),
            linear=reward,
            rows=self.rows,
            floor=jnp.concatenate([self.lower, self.floors, jnp.full(len(norms), -jnp.inf, reward.dtype)]),
            ceiling=jnp.concatenate([self.upper, self.ceilings, *norms]),
            holdings=holdings,
            penalty=None if self.turnover_penalty is None else cost_scale * self.turnover_penalty,
            benchmark=self.benchmark,
            limits_leverage=self.max_leverage is not None,
            limits_turnover=cap is not None,
        )

    def guess(self, moments: Moments) -> Vector:
        """Where a search should start: the holdings if trading is limited, or else the last answer."""
        guess = moments.ones / moments.ones.sum() if self.benchmark is None else self.benchmark
        if moments.position is not None:
            guess = jnp.where(jnp.isnan(moments.position.last_weights), guess, moments.position.last_weights)
        return guess if self.holdings is None else jnp.where(jnp.any(self.holdings != 0), self.holdings, guess)
