"""One repetition's truth, and the rows that are drawn from it.

A row's noise comes from its own number, never from the chunk that it falls in, so no speed constant changes a draw.
"""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Integer, Returns, Vector, entry, repeat, with_entry
from mcalloc.core.rng import Rng
from mcalloc.estimators.moments import Moments
from mcalloc.sample import Rows, RowSource, Sample, rows_per_chunk, sample_of
from mcalloc.sample.plan import ROWS_KEPT, Form, SamplePlan
from mcalloc.sample.sources import Summand, sum_chunks

type Count = Integer | int
# From a number of rows to their sample, and the truth of the row after them.
type Samples = Callable[[Count], tuple[Sample, Moments]]

# The streams of one repetition.
ROWS, DECISIONS = 0, 1


class World(eqx.Module):
    """The truth of one repetition, and the means to draw from it."""

    mean: eqx.AbstractVar[Vector]  # of the first row

    @abc.abstractmethod
    def rows(self, rng: Rng, first: Count, count: int, state: Any) -> tuple[Returns, Any]:
        """`count` rows from number `first`, which is a multiple of `count`, and the state after them."""

    @abc.abstractmethod
    def truth(self) -> Moments:
        """Of the first row, and so of every row unless the market moves."""

    def start(self) -> Any:
        """The state before the first row."""
        return ()

    def truth_after(self, rng: Rng, n_obs: Count) -> Moments:
        return self.truth()

    def anchor(self, rng: Rng) -> Vector:
        """A point among the rows that this noise gives."""
        return self.mean

    def path(self, rng: Rng, n_obs: int) -> tuple[Returns, Moments]:
        """The first rows, and the truth of the next."""
        return self.rows(rng, 0, n_obs, self.start())[0], self.truth()

    def capacity(self, plan: SamplePlan, largest: Count) -> int | None:
        """How many rows to make room for, if they are to be drawn only once."""
        return ROWS_KEPT if plan.form == Form.KEPT_ROWS else None

    def samples(self, rng: Rng, plan: SamplePlan, largest: Count) -> Samples:
        """Samples of up to `largest` rows, each the start of one path. For exact rows, a size is a Python int."""
        noise, decisions = rng.fold(ROWS), rng.fold(DECISIONS)

        def exact(n_obs: Any) -> tuple[Sample, Moments]:
            rows, truth = self.path(noise, n_obs)
            return sample_of(Rows(rows), rng=decisions), truth

        if plan.form == Form.EXACT_ROWS:
            return exact
        capacity = self.capacity(plan, largest)
        kept = None if capacity is None else Simulated(self, noise, largest).drawn(capacity)
        return lambda n: (sample_of(Simulated(self, noise, n, kept), rng=decisions), self.truth_after(noise, n))


class StillWorld(World):
    """A world in which every row has the same truth."""

    cov: eqx.AbstractVar[Array]

    def truth(self) -> Moments:
        return Moments.of(self.mean, self.cov)


class MovingWorld(World):
    """A world whose truth follows its state."""

    state: eqx.AbstractVar[Any]

    @abc.abstractmethod
    def truth_at(self, state: Any) -> Moments: ...

    @abc.abstractmethod
    def state_after(self, rng: Rng, n_obs: Count) -> Any: ...

    def start(self) -> Any:
        return self.state

    def truth(self) -> Moments:
        return self.truth_at(self.state)

    def truth_after(self, rng: Rng, n_obs: Count) -> Moments:
        return self.truth_at(self.state_after(rng, n_obs))

    def path(self, rng: Rng, n_obs: int) -> tuple[Returns, Moments]:
        rows, state = self.rows(rng, 0, n_obs, self.state)
        return rows, self.truth_at(state)

    def capacity(self, plan: SamplePlan, largest: Count) -> int | None:
        # A step costs far more than a stored row, so rows are kept whenever their number is known.
        return super().capacity(plan, largest) or (largest if isinstance(largest, int) else None)


class Simulated(RowSource):
    """Rows that are kept, or else drawn afresh from the same noise on each pass, which needs no memory."""

    world: World
    rng: Rng
    count: Count
    kept: Array | None = None  # (chunks, rows, assets)

    @property
    def n_rows(self) -> Count:
        return self.count

    def _fetch(self, position: Integer, state: Any) -> tuple[Returns, Array, Any]:
        chunk = rows_per_chunk(len(self.world.mean))
        if self.kept is None:
            rows, state = self.world.rows(self.rng, position, chunk, state)
        else:
            rows = entry(self.kept, position // chunk)
        return rows, position + jnp.arange(chunk, dtype=position.dtype), state

    def anchor(self) -> Vector:
        return self.world.anchor(self.rng)

    def total(self, summand: Summand) -> Any:
        mean, state = self.world.mean, self.world.start() if self.kept is None else ()
        return sum_chunks(summand, self.count, rows_per_chunk(len(mean)), mean, self._fetch, state)

    def drawn(self, capacity: int) -> Array:
        mean = self.world.mean
        chunk = rows_per_chunk(len(mean))

        def draw(index: Integer, carry: tuple[Array, Any]) -> tuple[Array, Any]:
            rows, _, state = self._fetch(index * chunk, carry[1])
            return with_entry(carry[0], index, rows), state

        # Left unset, since no pass reads a chunk past the last one drawn.
        blank = lax.empty((-(-capacity // chunk), chunk, len(mean)), mean.dtype)
        return repeat((self.count + chunk - 1) // chunk, draw, (blank, self.world.start()))[0]


def by_row(draw_pair: Callable[[Rng], Array], rng: Rng, first: Count, count: int) -> Array:
    """Noise for `count` rows from number `first`. It is drawn for two rows at a time, as normals come in pairs."""
    numbers = first // 2 + jnp.arange(-(-count // 2), dtype=jnp.int32)
    pairs = jax.vmap(lambda number: draw_pair(rng.fold(number)))(numbers)
    noise = pairs.reshape(-1, *pairs.shape[2:])
    return lax.dynamic_slice_in_dim(noise, first % 2, count) if count % 2 else noise


def normal_rows(rng: Rng, first: Count, count: int, n_assets: int) -> Returns:
    return by_row(lambda pair: pair.normal((2, n_assets)), rng, first, count)
