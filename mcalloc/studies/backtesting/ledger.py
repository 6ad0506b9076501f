"""The accounts: holdings as shares of wealth, as they are traded, earn and drift."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Integer, Parameter, Returns, Scalar, Vector, entry, repeat, row_sums

_BATCH = 64  # divides every padded length


class Accounts(NamedTuple):
    """A value for each period."""

    gross: Any  # the return before costs
    traded: Any  # Σ|Δw| at its start
    stranded: Any  # held assets that had no return
    delisted: Any  # those of them that never trade again


class Trades(NamedTuple):
    """From row `starts[k]`, `targets[k]` is held for `lengths[k]` periods. Zeros pad all three."""

    targets: Parameter
    starts: Parameter
    lengths: Parameter

    @classmethod
    def of(cls, targets: np.ndarray, starts: np.ndarray, end: int, padded_length: int) -> "Trades":
        trades = cls(np.zeros((padded_length, targets.shape[1])), *np.zeros((2, padded_length), np.int32))
        for whole, part in zip(trades, (targets, starts, np.diff(starts, append=end)), strict=True):
            whole[: len(starts)] = part
        return trades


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

    def accounts(self, trades: Trades, last_seen: Array, delisting_return: Scalar) -> Array:
        """`Accounts` as columns. Holdings depend on the last trade alone, so many trades are followed at once."""
        n_periods = len(self.returns)

        def period_of(holdings: Vector, period: Integer) -> tuple[Vector, Array]:
            gone = period > last_seen
            stranded = (holdings != 0) & jnp.isnan(entry(self.returns, period))
            after, earned = self.hold(holdings, period, jnp.where(gone, delisting_return, 0))
            return after, jnp.stack([earned, 0, stranded.sum(), (stranded & gone).sum()], dtype=earned.dtype)

        def follow(number: Integer, carry: tuple[Vector, Array]) -> tuple[Vector, Array]:
            targets, starts, lengths = (lax.dynamic_slice_in_dim(x, number * _BATCH, _BATCH) for x in trades)

            def places(elapsed: Integer | int) -> Array:
                """Past the end of the book, and so not written, once a trade's spell is over."""
                return jnp.where(elapsed < lengths, starts + elapsed, n_periods)

            def step(elapsed: Integer, state: tuple[Returns, Array]) -> tuple[Returns, Array]:
                held, book = state
                after, entries = jax.vmap(period_of)(held, starts + elapsed)
                book = book.at[places(elapsed)].set(entries, mode="drop")
                return jnp.where((elapsed < lengths)[:, None], after, held), book

            ends, book = repeat(lengths.max(), step, (targets, carry[1]))
            traded = row_sums(jnp.abs(targets - jnp.concatenate([carry[0][None], ends[:-1]])))
            return ends[-1], book.at[places(0), 1].set(traded, mode="drop")

        in_cash = jnp.pad(self.risk_free[:, None], ((0, 0), (0, len(Accounts._fields) - 1)))
        n_batches = -(-jnp.sum(trades.lengths > 0) // _BATCH)
        return repeat(n_batches, follow, (jnp.zeros_like(trades.targets[0]), in_cash))[1]


def after_costs(gross: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Costs come out of wealth at the trade, and the rest is invested: (1 − cost)(1 + r) − 1."""
    return gross - costs * np.where(gross > -1, 1 + gross, 1)
