"""The accounts: holdings as shares of wealth, as they are traded, earn and drift."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc.arrays import Integer, Parameter, Returns, Scalar, Vector, entry, repeat, with_entry


class Accounts(NamedTuple):
    """A value for each period."""

    gross: Any  # the return before costs
    traded: Any  # Σ|Δw| at its start
    stranded: Any  # held assets that had no return
    delisted: Any  # those of them that never trade again


class Ledger(eqx.Module):
    returns: Parameter  # NaN where missing
    risk_free: Parameter
    drift: Parameter

    def hold(self, holdings: Vector, period: Integer, if_missing: Vector | float) -> tuple[Vector, Scalar]:
        """The holdings after a period, and its return. An asset with no return becomes cash."""
        row, risk_free = entry(self.returns, period), entry(self.risk_free, period)
        missing = jnp.isnan(row)
        row = jnp.where(missing, if_missing, row)
        earned = risk_free + jnp.sum(holdings * (row - risk_free))
        # After ruin there is no wealth to take shares of.
        growth = jnp.where(self.drift & (earned > -1), (1 + row) / (1 + earned), 1)
        return jnp.where(missing, 0, holdings * growth), earned

    def accounts(
        self, targets: Returns, periods: Array, span: Array, last_seen: Array, delisting_return: Scalar
    ) -> Array:
        """`Accounts` as columns. From row `periods[k]`, `targets[k]` is held. The periods end with a −1."""

        def step(elapsed: Integer, carry: tuple[Vector, Integer, Array]) -> tuple[Vector, Integer, Array]:
            before, trades, book = carry
            period = span[0] + elapsed
            due = entry(periods, trades) == period
            holdings = jnp.where(due, entry(targets, trades), before)
            gone = period > last_seen
            stranded = (holdings != 0) & jnp.isnan(entry(self.returns, period))
            after, earned = self.hold(holdings, period, jnp.where(gone, delisting_return, 0))
            sums = jnp.stack([jnp.abs(holdings - before), stranded, stranded & gone]).sum(axis=1)
            return after, trades + due, with_entry(book, period, jnp.concatenate([earned[None], sums]))

        book = jnp.zeros((len(self.returns), len(Accounts._fields)), self.returns.dtype)
        return repeat(span[1] - span[0], step, (jnp.zeros_like(targets[0]), jnp.int32(0), book))[2]


def after_costs(gross: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Costs come out of wealth at the trade, and the rest is invested: (1 − cost)(1 + r) − 1."""
    return gross - costs * np.where(gross > -1, 1 + gross, 1)
