"""Where rows come from. A source hands them over in chunks, so their number can be data, not a shape."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import SMALL, Integer, Returns, Scalar, Vector, entry, repeat

type Column = Float[Array, " periods"]
# (rows, their weights, their ages in periods) -> a pytree of sums. Padding has weight zero.
type Summand = Callable[[Returns, Column, Column], Any]


def rows_per_chunk(n_assets: int) -> int:
    return 8 if n_assets <= SMALL else 64


class RowSource(eqx.Module):
    @property
    @abc.abstractmethod
    def n_rows(self) -> Integer | int: ...

    @abc.abstractmethod
    def anchor(self) -> Vector:
        """A point among the rows. Sums about it keep their digits, and are exactly zero for a constant column."""

    @abc.abstractmethod
    def total(self, summand: Summand) -> Any:
        """The sum of `summand` over the chunks."""

    def counts(self, dtype: Any) -> tuple[Scalar, Scalar]:
        """The sum of the weights, and the effective sample size."""
        count = jnp.asarray(self.n_rows, dtype)
        return count, count

    def weight_at(self, age: Integer | int) -> Scalar | float:
        return 1.0

    def decayed(self, rate: Scalar) -> "Decayed":
        return Decayed(self, rate)

    def narrowed(self, index: Array) -> "RowSource | None":
        """The same rows, for some of the assets. Only a panel's rows have unlisted assets to drop."""
        return None


def sum_chunks(
    summand: Summand,
    n_rows: Integer | int,
    chunk: int,
    like: Vector,
    fetch: Callable[[Integer, Any], Any],
    state: Any,
) -> Any:
    """Sum over `fetch(position, state) -> (rows, their positions, state)`, ignoring rows outside the chunk."""

    def add(index: Integer, carry: Any) -> Any:
        position = index * chunk
        rows, positions, state = fetch(position, carry[1])
        weights = ((positions >= position) & (positions < n_rows)).astype(like.dtype)
        ages = jnp.maximum(n_rows - 1 - positions, 0).astype(like.dtype)
        return jax.tree.map(jnp.add, carry[0], summand(rows, weights, ages)), state

    column = jax.ShapeDtypeStruct((chunk,), like.dtype)
    shapes = jax.eval_shape(summand, jax.ShapeDtypeStruct((chunk, len(like)), like.dtype), column, column)
    return repeat((n_rows + chunk - 1) // chunk, add, (jax.tree.map(jnp.zeros_like, shapes), state))[0]


def _middle(a: Vector, b: Vector, c: Vector) -> Vector:
    """The median of three rows, which no one outlier moves. The latest three also suit decaying weights."""
    # As a reduction, it is computed once even in a caller's own `jit`, which drops barriers.
    return jnp.minimum(jnp.stack([a, b, c]), jnp.stack([b, c, a])).max(axis=0)


class Rows(RowSource):
    """Exactly these rows. The only source that reverse-mode gradients pass through."""

    matrix: Returns

    @property
    def n_rows(self) -> int:
        return len(self.matrix)

    def anchor(self) -> Vector:
        return _middle(*(self.matrix[max(self.n_rows - age, 0)] for age in (1, 2, 3)))

    def total(self, summand: Summand) -> Any:
        ages = jnp.arange(self.n_rows - 1, -1, -1, dtype=self.matrix.dtype)
        return summand(self.matrix, jnp.ones_like(ages), ages)

    def narrowed(self, index: Array) -> "Rows":
        return Rows(self.matrix[:, index])


class Window(RowSource):
    """Rows `start:stop` of a panel."""

    panel: Returns
    start: Integer
    stop: Integer

    @property
    def n_rows(self) -> Integer:
        return self.stop - self.start

    def anchor(self) -> Vector:
        return _middle(*(entry(self.panel, jnp.maximum(self.stop - age, self.start)) for age in (1, 2, 3)))

    def total(self, summand: Summand) -> Any:
        chunk = min(rows_per_chunk(self.panel.shape[1]), len(self.panel))

        def fetch(position: Integer, _: None) -> tuple[Returns, Array, None]:
            first = jnp.minimum(self.start + position, len(self.panel) - chunk)
            rows = lax.dynamic_slice_in_dim(self.panel, first, chunk, allow_negative_indices=False)
            return rows, first - self.start + jnp.arange(chunk, dtype=first.dtype), None

        return sum_chunks(summand, self.n_rows, chunk, self.panel[0], fetch, None)

    def narrowed(self, index: Array) -> "Window":
        return Window(self.panel[:, index], self.start, self.stop)

    def exact(self, n_rows: int) -> Rows:
        return Rows(lax.dynamic_slice_in_dim(self.panel, self.start, n_rows))


class Decayed(RowSource):
    """Another source, with a row's weight e^(−rate × its age)."""

    source: RowSource
    rate: Scalar

    @property
    def n_rows(self) -> Integer | int:
        return self.source.n_rows

    def anchor(self) -> Vector:
        return self.source.anchor()

    def total(self, summand: Summand) -> Any:
        return self.source.total(lambda rows, weights, ages: summand(rows, weights * self.weight_at(ages), ages))

    def weight_at(self, age: Integer | int) -> Scalar:
        return jnp.exp(-self.rate * age)

    def counts(self, dtype: Any) -> tuple[Scalar, Scalar]:
        count = jnp.asarray(self.n_rows, dtype)
        weight, squares = (jnp.expm1(-rate * count) / jnp.expm1(-rate) for rate in (self.rate, 2 * self.rate))
        return weight, weight**2 / squares

    def decayed(self, rate: Scalar) -> "Decayed":
        return Decayed(self.source, self.rate + rate)
