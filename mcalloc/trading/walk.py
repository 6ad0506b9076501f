"""Walking along a schedule: estimate, allocate, and keep the accounts.

`Walk.backtest` is the whole of it. A real history runs the same steps as separate kernels, on many
stretches of the schedule at once.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Integer, Mask, Matrix, Parameter, Scalar, Vector, choose, entry, repeat, scan_first
from mcalloc.core.rng import Rng
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.exponential import Exponential
from mcalloc.estimators.moments import Moments, PlainMoments, Position
from mcalloc.rules.base import AbstractRule
from mcalloc.sample import Rows, Sample, Window, sample_of
from mcalloc.sample.plan import Form, SamplePlan
from mcalloc.strategy import Strategy
from mcalloc.trading.ledger import Accounts, Ledger, executed
from mcalloc.trading.schedule import Schedule, at_decision

# Sliding by a row costs about as much as summing this many afresh.
_SLIDE_COST = 6
# Assets with no price are written off, as far as decisions go, once they are nearly all of the wealth.
_MOST_SUSPENDED = 0.95


class Decisions(NamedTuple):
    weights: Any  # NaN where the status is not OK
    variance: Any  # as the strategy predicts it
    status: Any


class Summary(NamedTuple):
    """What every estimator needs of a window's sums, so that they compile once and are shared."""

    mean: Vector
    cov: Matrix
    norm_to_the_fourth: Scalar | None


class Book(NamedTuple):
    """The portfolio as a decision knows it. Unlike the accounts, it cannot tell a halt from a delisting."""

    last_weights: Vector
    marginal_risk: Vector  # Σw at the last decision
    # The rest are kept only for a rule that reads its holdings.
    holdings: Any = None
    held_from: Any = None
    suspended: Any = None  # had no price at the last trade

    @classmethod
    def of(cls, holdings: Any, held_from: Any, *, tracked: bool) -> "Book":
        """From NumPy or JAX arrays."""
        blank = holdings + float("nan")
        return cls(blank, blank, holdings, held_from, holdings != holdings) if tracked else cls(blank, blank)


class Walk(eqx.Module):
    excess: Parameter  # (periods, assets), zero where there is no price
    rng: Rng
    n_steps: Parameter  # how much of the schedule is in use
    plan: SamplePlan = eqx.field(static=True)
    # Only for a rule that reads its holdings.
    ledger: Ledger | None = None
    lag: Parameter = None

    def backtest(
        self, strategy: Strategy, schedule: Schedule, ledger: Ledger, lag: Integer, end: Integer
    ) -> tuple[Decisions, Accounts]:
        """A strategy's decisions, and its accounts up to period `end`."""
        blank = jnp.zeros_like(self.excess)
        decisions, _ = self.decisions(
            strategy, schedule, Book.of(blank[0], schedule.stops[0], tracked=self.ledger is not None)
        )
        succeeded = (decisions.status == 0) & (jnp.arange(len(schedule.stops)) < self.n_steps)
        periods = jnp.where(succeeded, schedule.stops + lag, len(blank))
        targets = blank.at[periods].set(decisions.weights, mode="drop")
        trades = jnp.zeros(len(blank), bool).at[periods].set(True, mode="drop")
        return decisions, Accounts(*ledger.accounts(targets, trades, schedule.stops[0] + lag, end)[0].T)

    def summaries(self, _: None, schedule: Schedule) -> Summary:
        """The first stage: the sample moments for each decision."""

        def step(k: Integer, sums: Any) -> Any:
            sums, sample = self._sample(schedule, k, sums, None)
            return sums, Summary(sample.mean, sample.cov, sample.norm_to_the_fourth)

        return self._along(schedule, step, self._blank_sums(schedule))[1]

    def decisions(
        self, strategy: Strategy, schedule: Schedule, book: Book, summaries: Summary | None = None
    ) -> tuple[Decisions, Book]:
        """The later stages in one pass, which stores no estimate. Without `summaries`, all three."""

        def step(k: Integer, state: Any) -> Any:
            sums, moments = self._estimate(strategy.estimator, schedule, k, state[0], summaries)
            book, decision = self._allocate(strategy.rule, schedule, k, state[1], moments)
            return (sums, book), decision

        (_, book), decisions = self._along(schedule, step, (None if summaries else self._blank_sums(schedule), book))
        return decisions, book

    def estimates(
        self, estimator: AbstractEstimator, schedule: Schedule, summaries: Summary | None = None
    ) -> PlainMoments:
        """The second stage: an estimate for each decision."""

        def step(k: Integer, sums: Any) -> Any:
            sums, moments = self._estimate(estimator, schedule, k, sums, summaries)
            return sums, PlainMoments.of(moments)

        return self._along(schedule, step, None if summaries else self._blank_sums(schedule))[1]

    def allocations(
        self, rule: AbstractRule, schedule: Schedule, book: Book, estimates: PlainMoments
    ) -> tuple[Decisions, Book]:
        """The third stage: a decision for each estimate, each from the position that the last one left."""

        def step(k: Integer, book: Book) -> tuple[Book, Decisions]:
            ones = self._window(schedule, k)[1]
            moments = _row(estimates, k).moments(ones, self._source(schedule, k), self._rng(schedule, k))
            return self._allocate(rule, schedule, k, book, moments)

        book, decisions = self._along(schedule, step, book)
        return decisions, book

    def _along(self, schedule: Schedule, step: Callable[[Integer, Any], Any], state: Any) -> Any:
        return scan_first(self.n_steps, step, state, len(schedule.stops))

    def _window(self, schedule: Schedule, k: Integer | int) -> tuple[Window, Vector]:
        start, stop, listed = (entry(field, k) for field in schedule)
        return Window(self.excess, start, stop), listed.astype(self.excess.dtype)

    def _source(self, schedule: Schedule, k: Integer) -> Window | Rows:
        window, _ = self._window(schedule, k)
        return window.exact(self.plan.n_rows) if self.plan.n_rows else window

    def _rng(self, schedule: Schedule, k: Integer) -> Rng:
        return self.rng.fold(entry(schedule.stops, k))

    def _blank_sums(self, schedule: Schedule) -> Any:
        if self.plan.n_rows or len(schedule.stops) == 1:
            return None
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(self._fresh_sums, *self._window(schedule, 0)))

    def _fresh_sums(self, window: Window, ones: Vector) -> Any:
        return self.plan.summarise(window, ones, sliding=True)

    def _sample(self, schedule: Schedule, k: Integer, sums: Any, rate: Scalar | None) -> tuple[Any, Sample]:
        """Slides the sums on from the decision before, unless starting afresh is cheaper or more exact."""
        window, ones = self._window(schedule, k)
        if self.plan.n_rows:
            return None, sample_of(self._source(schedule, k), ones)
        source: Any = window if rate is None else window.decayed(rate)
        if sums is None:
            return None, self.plan.summarise(source, ones).sample(source, ones)
        before, ones_before = self._window(schedule, jnp.maximum(k - 1, 0))
        steps, dropped = window.stop - before.stop, window.start - before.start
        slides = (k > 0) & (steps * _SLIDE_COST <= window.n_rows) & ((dropped == 0) | (dropped == steps))
        slides &= jnp.all(ones == ones_before)
        sums = sums.slid(source, jnp.where(slides, steps, 0), dropped > 0, ones)
        sums = lax.cond(~slides | sums.lost_precision(source), lambda: self._fresh_sums(source, ones), lambda: sums)
        return sums, sums.sample(source, ones)

    def _estimate(
        self, estimator: Any, schedule: Schedule, k: Integer, sums: Any, summaries: Summary | None
    ) -> tuple[Any, Moments]:
        estimator = at_decision(estimator, schedule, k)
        weighted = weights_its_sums(estimator) and self.plan.form == Form.SUMS
        if summaries is None:
            sums, sample = self._sample(schedule, k, sums, estimator.rate if weighted else None)
        else:
            sample = Sample.of(*self._window(schedule, k), *_row(summaries, k))
        sample = dataclasses.replace(sample, rng=self._rng(schedule, k), n_listed=self.plan.n_listed)
        return sums, estimator.on_weighted(sample) if weighted else estimator.checked_estimate(sample)

    def _allocate(
        self, rule: AbstractRule, schedule: Schedule, k: Integer, book: Book, moments: Moments
    ) -> tuple[Book, Decisions]:
        stop, listed = entry(schedule.stops, k), entry(schedule.listed, k)
        book, holdings = self._marked(book, stop, listed)
        position = Position(holdings, book.last_weights)
        weights, status = at_decision(rule, schedule, k).checked_allocate(moments.at(position))
        status = first_failure(fail_if(~listed.any(), Status.NO_ASSETS), status)
        book = choose(status == 0, self._traded(book, weights, stop, listed), book)
        marginal_risk = moments.covariance.times(weights)
        variance = jnp.where(moments.status == 0, weights @ marginal_risk, jnp.nan)
        return book._replace(marginal_risk=marginal_risk), Decisions(weights, variance, status)

    def _marked(self, book: Book, stop: Integer, listed: Mask) -> tuple[Book, Vector]:
        """The book at the last prices, and the holdings as shares of the wealth that is free to trade."""
        if (ledger := self.ledger) is None:
            return book, jnp.zeros_like(book.last_weights)
        held = repeat(stop - book.held_from, lambda t, held: ledger.hold(held, book.held_from + t)[0], book.holdings)
        visible = listed | ledger.priced(stop - 1)
        free = 1 - jnp.sum(held * (book.suspended & ~visible))
        return book._replace(holdings=held, held_from=jnp.maximum(stop, book.held_from)), held * visible / free

    def _traded(self, book: Book, weights: Vector, stop: Integer, listed: Mask) -> Book:
        if self.ledger is None:
            return book._replace(last_weights=weights)
        closed = ~self.ledger.priced(stop - 1)
        closed &= listed | (jnp.sum(jnp.abs(book.holdings) * (closed & ~listed)) < _MOST_SUSPENDED)
        holdings = executed(book.holdings, weights, closed)
        return Book(weights, book.marginal_risk, holdings, stop + self.lag, closed & ~listed)


def weights_its_sums(estimator: AbstractEstimator) -> bool:
    return type(estimator) is Exponential


def _row(stacks: Any, k: Integer) -> Any:
    return jax.tree.map(lambda stack: entry(stack, k), stacks)
