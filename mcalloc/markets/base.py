"""What a simulation needs of a market."""

import abc
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from mcalloc.core.arrays import Integer, Matrix, Parameter, Returns, Scalar, Vector, entry, repeat, with_entry
from mcalloc.core.component import Component, entry_point
from mcalloc.core.labels import shown
from mcalloc.core.rng import KeyRng, Rng
from mcalloc.estimators.moments import Moments
from mcalloc.sample import Needs, Rows, RowSource, Sample, rows_per_chunk, sample_of
from mcalloc.sample.sources import Summand, sum_chunks

Samples: TypeAlias = Callable[[Integer | int], Sample]

ROWS_KEPT = 256


class World(eqx.Module):
    """The truth of one repetition, and the means to draw from it."""

    mean: eqx.AbstractVar[Vector]
    cov: eqx.AbstractVar[Matrix]

    @abc.abstractmethod
    def rows(self, rng: Rng, count: int, cursor: Integer) -> tuple[Returns, Integer]:
        """The next rows. `cursor` carries any memory from chunk to chunk, and starts at −1."""

    def anchor(self, rng: Rng) -> Vector:
        """A point among the rows that begin with this noise."""
        return self.mean

    def truth(self) -> Moments:
        return Moments.of(self.mean, self.cov)

    def samples(self, rng: Rng, needs: Needs, kept: Integer | None) -> Samples:
        """A function from a size to a sample, in the cheapest form that meets `needs`.

        For exact rows, the size is a Python int. `kept`, if given, is the largest size, and at most `ROWS_KEPT`.
        """
        if needs == Needs.ROWS:
            return lambda n_obs: sample_of(Simulated(self, rng, n_obs).exact())
        rows = None if kept is None else Simulated(self, rng, kept).drawn()
        return lambda n_obs: sample_of(Simulated(self, rng, n_obs, rows))


class Simulated(RowSource):
    """Rows that are kept, or else drawn afresh from the same noise on each pass, which needs no memory."""

    world: World
    rng: Rng
    count: Integer | int
    kept: Array | None = None  # (chunks, rows, assets)

    @property
    def n_rows(self) -> Integer | int:
        return self.count

    def _fetch(self, position: Integer, cursor: Integer) -> tuple[Returns, Any, Integer]:
        chunk = rows_per_chunk(len(self.world.mean))
        if self.kept is None:
            rows, cursor = self.world.rows(self.rng.fold(position), chunk, cursor)
        else:
            rows = entry(self.kept, position // chunk)
        return rows, position + jnp.arange(chunk, dtype=position.dtype), cursor

    def anchor(self) -> Vector:
        return self.world.anchor(self.rng.fold(0))

    def total(self, summand: Summand) -> Any:
        mean = self.world.mean
        return sum_chunks(summand, self.count, rows_per_chunk(len(mean)), mean, self._fetch, jnp.int32(-1))

    def drawn(self) -> Array:
        mean = self.world.mean
        chunk = rows_per_chunk(len(mean))

        def draw(index: Integer, carry: tuple[Array, Integer]) -> tuple[Array, Integer]:
            rows, _, cursor = self._fetch(index * chunk, carry[1])
            return with_entry(carry[0], index, rows), cursor

        blank = lax.empty((ROWS_KEPT // chunk, chunk, len(mean)), mean.dtype)
        return repeat((self.count + chunk - 1) // chunk, draw, (blank, jnp.int32(-1)))[0]

    def exact(self) -> Rows:
        def step(cursor: Integer, position: Integer) -> tuple[Integer, Returns]:
            rows, _, cursor = self._fetch(position, cursor)
            return cursor, rows

        n_assets = len(self.world.mean)
        positions = jnp.arange(0, self.count, rows_per_chunk(n_assets), dtype=jnp.int32)
        return Rows(lax.scan(step, jnp.int32(-1), positions)[1].reshape(-1, n_assets)[: self.count])


class AbstractMarket(Component):
    # Whether every repetition has the same truth.
    fixed: ClassVar[bool] = True
    # Whether its worlds can draw sample moments without drawing rows.
    gaussian: ClassVar[bool] = False

    @abc.abstractmethod
    def world(self, rng: Rng) -> World: ...

    @property
    @abc.abstractmethod
    def mean(self) -> Any: ...

    @property
    @abc.abstractmethod
    def cov(self) -> Any: ...

    @property
    @abc.abstractmethod
    def description(self) -> str:
        """The truth that results on this market assume."""

    @property
    def assets(self) -> list[Hashable]:
        return list(getattr(self.mean, "index", range(len(self.mean))))

    @entry_point
    def sample(self, key: PRNGKeyArray, n_obs: int) -> Returns:
        """(n_obs, N) returns."""
        rng = KeyRng(key, jnp.result_type(self.mean))
        world = self.prepared(rng.dtype, len(self.mean)).world(rng.fold(0))
        return Simulated(world, rng.fold(1), n_obs).exact().matrix

    def certainty_equivalent(self, weights: Any, risk_aversion: Any) -> Scalar:
        """w'μ − γ/2 w'Σw under the market's own moments."""
        return weights @ self.mean - risk_aversion / 2 * (weights @ self.cov @ weights)


class AbstractMomentMarket(AbstractMarket):
    """A market that is given by its mean and covariance."""

    _mean: Parameter
    _cov: Parameter
    origin: str = eqx.field(static=True)

    @property
    def mean(self) -> Any:
        return shown(self._mean)

    @property
    def cov(self) -> Any:
        return shown(self._cov)
