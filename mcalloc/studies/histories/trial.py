"""One simulated history, and every cell's backtest on it."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from mcalloc import engine
from mcalloc.core.arrays import Integer, Parameter, Returns, Scalar, entry, repeat, with_entry
from mcalloc.core.component import Component
from mcalloc.core.rng import Rng
from mcalloc.engine.groups import Group
from mcalloc.markets.base import AbstractMarket, worlds_of
from mcalloc.sample.plan import SamplePlan
from mcalloc.strategy import Strategy
from mcalloc.trading.ledger import Accounts, Ledger
from mcalloc.trading.performance import Record
from mcalloc.trading.schedule import Schedule
from mcalloc.trading.walk import Decisions, Walk


class Histories(eqx.Module):
    market: AbstractMarket
    rng: Rng
    n_periods: int = eqx.field(static=True)

    def drawer(self) -> Any:
        """A function from a path's number to its returns. No asset can lose more than everything."""
        world_of = worlds_of(self.market, self.rng)

        def draw(index: Integer) -> Returns:
            rng = self.rng.fold(index)
            return jnp.maximum(world_of(rng).path(rng.fold(1), self.n_periods)[0], -1)

        return draw

    def path(self, index: Integer) -> Returns:
        return self.drawer()(index)


class Terms(eqx.Module):
    """What all the backtests share."""

    ledger: Ledger  # its returns are replaced by each path's
    known_rates: Parameter
    rng: Rng
    lag: Parameter
    per_year: Parameter
    risk_aversion: Parameter
    checkpoints: Parameter  # the periods after which wealth is kept


class Cell(Component):
    """A strategy on one window."""

    strategy: Strategy
    schedule: Schedule  # padded to the longest
    n_steps: Parameter
    spells: Parameter  # for each period, the decision in force, or −1
    benchmark: Parameter  # its row among the benchmarks
    plan: SamplePlan = eqx.field(static=True)
    holdings: bool = eqx.field(static=True)

    def backtest(self, terms: Terms, end: int) -> tuple[Decisions, Accounts]:
        ledger = terms.ledger
        walk = Walk(ledger.returns - terms.known_rates[:, None], terms.rng, self.n_steps, self.plan)
        walk = dataclasses.replace(walk, ledger=ledger, lag=terms.lag) if self.holdings else walk
        decisions, accounts = walk.backtest(self.strategy, self.schedule, ledger, terms.lag, jnp.int32(end))
        return decisions, Accounts(*(series[:end] for series in accounts))

    def record(self, terms: Terms) -> tuple[Record, Array, Array, Integer]:
        """Its record, its wealth after each period, its periods in cash, and the status of a failed rebalance."""
        decisions, accounts = self.backtest(terms, len(self.spells))
        used = jnp.arange(len(decisions.status)) < self.n_steps
        succeeded, net, started = used & (decisions.status == 0), accounts.net, self.spells >= 0
        answered = started & succeeded[jnp.maximum(self.spells, 0)]
        trades = answered & (self.spells != jnp.roll(self.spells, 1))
        in_cash = started & ~answered & (accounts.exposure == 0)
        wealth, max_drawdown = _compounded(net)
        ruined, invested, periods = jnp.any(net <= -1), succeeded.any(), jnp.arange(len(net))
        ends = ruined & terms.ledger.drift
        last = jnp.where(ends, jnp.where(net <= -1, periods, len(net)).min(), len(net))
        record = Record(
            net,
            accounts.gross,
            accounts.traded,
            scored=started & ~in_cash & invested & ~ends,
            turned=trades & (periods > jnp.where(trades, periods, len(net)).min()) & (periods <= last),
            ruined=ruined,
            max_drawdown=jnp.where(invested, max_drawdown, jnp.nan),
            leverage=jnp.abs(decisions.weights).sum(axis=1),
            variance=decisions.variance,
            succeeded=succeeded,
            failed=used & ~succeeded,
        )
        return record, jnp.where(invested, wealth, jnp.nan), in_cash.sum(), decisions.status.max()

    def returns(self, terms: Terms) -> Array:
        """As a benchmark."""
        record, *_ = self.record(terms)
        return jnp.where(record.scored.any(), record.net, jnp.nan)


class Index(eqx.Module):
    """A benchmark of fixed weights, which are traded to on the strategies' dates, for nothing."""

    weights: Parameter
    trades: Parameter  # by period

    def returns(self, terms: Terms) -> Array:
        targets = jnp.broadcast_to(self.weights, terms.ledger.returns.shape)
        first, end = jnp.argmax(self.trades).astype(jnp.int32), len(self.trades)
        return Accounts(*terms.ledger.accounts(targets, self.trades, first, jnp.int32(end))[0].T).gross[:end]


class HistoryTrial(engine.Task):
    """Each cell gives its measures, its periods in cash, its wealth at the checkpoints, and last a column whose
    value is the share of returns that were total losses, and whose status is that of a failed rebalance."""

    histories: Histories
    terms: Terms
    groups: tuple[Group, ...]
    benchmarks: tuple[Cell | Index, ...]

    def start(self) -> Any:
        draw = self.histories.drawer()

        def trial(index: Integer, _: None) -> tuple[Array, Array]:
            rows, ledger = draw(index), self.terms.ledger
            spare = len(ledger.risk_free) - len(rows)
            returns = jnp.concatenate([rows, jnp.zeros((spare, rows.shape[1]), rows.dtype)]) if spare else rows
            terms = dataclasses.replace(self.terms, ledger=dataclasses.replace(ledger, returns=returns))
            against = jnp.stack([each.returns(terms) for each in self.benchmarks]) if self.benchmarks else None
            wiped_out = (rows == -1).mean(dtype=rows.dtype)

            def columns(cell: Cell, _: None) -> tuple[Array, Array]:
                record, wealth, in_cash, status = cell.record(terms)
                benchmark = None if against is None else entry(against, cell.benchmark)
                measures = record.measures(
                    ledger.risk_free[: len(rows)], benchmark, terms.per_year, terms.risk_aversion
                )
                scalars = jnp.stack([value.astype(rows.dtype) for value in (*measures.values(), in_cash)])
                values = jnp.concatenate([scalars, wealth[terms.checkpoints], wiped_out[None]])
                return values, jnp.where(jnp.arange(len(values)) == len(values) - 1, status, 0).astype(jnp.int32)

            results = zip(*(group.map(columns) for group in self.groups), strict=True)
            values, statuses = (jnp.concatenate([part.ravel() for part in parts])[None] for parts in results)
            return values, statuses

        return trial


def _compounded(net: Array) -> tuple[Array, Scalar]:
    """The growth of 1, which stays at zero after ruin, and its deepest fall from a peak."""

    def step(period: Integer, carry: tuple[Scalar, Scalar, Scalar, Array]) -> tuple[Scalar, Scalar, Scalar, Array]:
        wealth, peak, deepest, path = carry
        wealth = wealth * jnp.maximum(1 + entry(net, period), 0)
        peak = jnp.maximum(peak, wealth)
        return wealth, peak, jnp.maximum(deepest, 1 - wealth / peak), with_entry(path, period, wealth)

    one = jnp.ones((), net.dtype)
    _, _, deepest, path = repeat(len(net), step, (one, one, 0 * one, jnp.zeros_like(net)))
    return path, deepest
