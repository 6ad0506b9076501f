"""The accounts: holdings as shares of wealth, as they are traded, earn and drift."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool

from mcalloc.core.arrays import Integer, Mask, Parameter, Returns, Scalar, Vector, entry, repeat, with_entry

# With most of the market closed, the rest is not scaled up further than this: the trade is skipped.
_MOST_SCALING = 2.0


class Accounts(NamedTuple):
    """A value for each period."""

    gross: Any  # the return before costs
    traded: Any  # Σ|Δw| at its start
    cost: Any  # of that trade, as a share of wealth
    gaps: Any  # held assets that lose their price, and will trade again
    delisted: Any  # held assets that lose their price for good
    exposure: Any  # Σ|w| over the period

    @property
    def net(self) -> Any:
        """Costs come out of wealth at the trade, and the rest is invested: (1 − cost)(1 + r) − 1."""
        return self.gross - self.cost * (1 + self.gross * (self.gross > -1))


class Ledger(eqx.Module):
    returns: Parameter  # (periods, assets), NaN where there is no price. The next return has the whole move.
    risk_free: Parameter  # (periods,)
    cost_rates: Parameter  # (periods, assets), or one row for all periods
    last_priced: Parameter  # (assets,): the last period with a return. It is hindsight, so no decision reads it.
    delisting_return: Parameter
    drift: Parameter

    def priced(self, period: Integer) -> Mask:
        return ~jnp.isnan(entry(self.returns, period))

    def hold(self, holdings: Vector, period: Integer, if_unpriced: Vector | float = 0.0) -> tuple[Vector, Scalar]:
        """The holdings after a period, and its return."""
        row, risk_free = entry(self.returns, period), entry(self.risk_free, period)
        row = jnp.where(jnp.isnan(row), if_unpriced, row)
        earned = risk_free + jnp.sum(holdings * (row - risk_free))
        # After ruin there is no wealth to take shares of.
        return jnp.where(self.drift & (earned > -1), holdings * (1 + row) / (1 + earned), holdings), earned

    def accounts(
        self, targets: Returns, trades: Bool[Array, " periods"], first: Integer, end: Integer
    ) -> tuple[Array, Vector]:
        """`Accounts` as columns from `first` to `end`, and the last holdings.

        A period that `trades` starts at its target.
        """

        def step(elapsed: Integer, carry: tuple[Vector, Array]) -> tuple[Vector, Array]:
            before, book = carry
            period = first + elapsed
            was_priced, gone = self.priced(period - 1), period > self.last_priced
            wanted = executed(before, entry(targets, period), ~was_priced & ~gone)
            held = jnp.where(entry(trades, period), wanted, before)
            # A delisted asset earns the delisting return once, and is cash from then on.
            after, earned = self.hold(held, period, jnp.where(gone & was_priced, self.delisting_return, 0))
            change, lapses = jnp.abs(held - before), (held != 0) & was_priced & ~self.priced(period)
            rates = entry(self.cost_rates, jnp.minimum(period, len(self.cost_rates) - 1))
            by_asset = jnp.stack([change, change * rates, lapses & ~gone, lapses & gone, jnp.abs(held)])
            entries = jnp.concatenate([earned[None], by_asset.sum(axis=1)])
            return jnp.where(gone, 0, after), with_entry(book, period, entries)

        blank = jnp.zeros_like(targets[0]), jnp.zeros((len(targets), len(Accounts._fields)), targets.dtype)
        holdings, book = repeat(end - first, step, blank)
        return book, holdings


def executed(holdings: Vector, target: Vector, closed: Mask) -> Vector:
    """The holdings after a trade. A closed asset stays as it is, and the others share the rest of the wealth.

    A first purchase is made whole, at the last prices.
    """
    closed_held, closed_target, exposure = jnp.stack([holdings * closed, target * closed, jnp.abs(holdings)]).sum(
        axis=1
    )
    scale = (1 - closed_held) / (1 - closed_target)
    traded = jnp.where(closed | ~((scale > 0) & (scale <= _MOST_SCALING)), holdings, scale * target)
    return jnp.where(exposure > 0, traded, target)
