"""Summaries of rows that can be turned into a sample, and moved along a panel cheaply."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mcalloc.core.arrays import (
    Flag,
    Integer,
    Matrix,
    Returns,
    Scalar,
    Vector,
    computed_once,
    diagonal,
    entry,
    outer,
    repeat,
    row_sums,
    sums_and_products,
    with_entry,
)
from mcalloc.core.rng import Rng
from mcalloc.linalg import LowRankPlusRidge
from mcalloc.sample.sample import Sample
from mcalloc.sample.sources import Decayed, RowSource, Window

# Sums are rebuilt from the rows once cancellation has cost them this factor in precision.
_TOLERATED_LOSS = 100


def sample_of(source: RowSource, ones: Vector | None = None, rng: Rng | None = None) -> Sample:
    ones = jnp.ones_like(source.anchor()) if ones is None else ones
    return dataclasses.replace(RunningSums.of(source, ones).sample(source, ones), rng=rng)


class FourthMoments(NamedTuple):
    """With these sums, the mean of ‖x − m‖⁴ follows for any m with no pass over the rows."""

    cubes: Vector  # Σ‖x‖²x
    fourths: Scalar  # Σ‖x‖⁴

    @classmethod
    def of(cls, rows: Returns, weights: Array) -> "FourthMoments":
        norms = row_sums(rows**2)
        return cls((weights * norms) @ rows, weights @ norms**2)

    def swapped(self, new: Vector, old: Vector, old_weight: Scalar | float) -> "FourthMoments":
        gained, lost = jnp.sum(new**2), jnp.sum(old**2)
        cubes, fourths = gained * new - old_weight * lost * old, gained**2 - old_weight * lost**2
        return FourthMoments(self.cubes + cubes, self.fourths + fourths)

    def central(self, mean: Vector, products: Matrix, weight: Scalar) -> Scalar:
        offset, second = mean @ mean, diagonal(products).sum()
        return (self.fourths + 4 * mean @ (products @ mean - self.cubes) + 2 * offset * second) / weight - 3 * offset**2


class RunningSums(eqx.Module):
    """Sums and N × N sums of products, about a fixed centre."""

    centre: Vector
    sums: Vector
    products: Matrix
    higher: FourthMoments | None  # only for sums that will slide
    peak: Vector  # the largest that each sum of squares has been, which sets its rounding error

    @classmethod
    def of(cls, source: RowSource, ones: Vector, *, sliding: bool = False) -> "RunningSums":
        centre = computed_once(lax.stop_gradient(source.anchor()))

        def summand(rows: Returns, weights: Array, _: Array) -> Any:
            rows = (rows - centre[None, :]) * ones[None, :]
            return *sums_and_products(rows, weights), FourthMoments.of(rows, weights) if sliding else None

        sums, products, higher = source.total(summand)
        return cls(centre, sums, products, higher, diagonal(products))

    def slid(self, source: Window | Decayed, steps: Integer, rolling: Flag, ones: Vector) -> "RunningSums":
        """The sums for a window, from those for the window `steps` rows earlier."""
        window: Any = source.source if isinstance(source, Decayed) else source
        # Each step ages every row by one, and the row that leaves is then as old as the window is long.
        kept, leaving = (source.weight_at(age) for age in (1, window.n_rows))

        def step(k: Integer, totals: Any) -> Any:
            sums, products, higher, peak = jax.tree.map(lambda total: kept * total, totals)
            new = (entry(window.panel, window.stop - steps + k) - self.centre) * ones
            old = (entry(window.panel, jnp.maximum(window.start - steps + k, 0)) - self.centre) * ones * rolling
            new, old = computed_once((new, old))
            products = products + (outer(new, new) - outer(leaving * old, old))
            higher = higher.swapped(new, old, leaving)
            return sums + new - leaving * old, products, higher, jnp.maximum(peak, diagonal(products))

        return RunningSums(self.centre, *repeat(steps, step, (self.sums, self.products, self.higher, self.peak)))

    def lost_precision(self, source: RowSource) -> Flag:
        """Whether an outlier has left, or a column has gone flat or wandered from the centre."""
        scatter = diagonal(self.products) - self.sums**2 / source.counts(self.sums.dtype)[0]
        return jnp.any(self.peak > _TOLERATED_LOSS * scatter)

    def sample(self, source: RowSource, ones: Vector) -> Sample:
        weight, _ = source.counts(ones.dtype)
        shift, inverse = computed_once((self.sums / weight, 1 / weight))
        cov = self.products * inverse - outer(shift, shift)
        mean = computed_once((self.centre + shift) * ones)
        fourth = self.higher and self.higher.central(shift, self.products, weight)
        return Sample.of(source, ones, mean, cov, fourth)


class RunningGram(eqx.Module):
    """The window's rows in a ring, and their T × T products. Order does not matter to a covariance."""

    centre: Vector
    rows: Float[Array, "slots assets"]
    gram: Float[Array, "slots slots"]
    oldest: Integer
    sums: Vector
    peak: Scalar  # the largest that the Gram matrix's trace has been, which sets the sums' rounding error

    @classmethod
    def of(cls, window: Window, ones: Vector, slots: int) -> "RunningGram":
        """The panel must have `slots` rows from the window's start."""
        centre = computed_once(window.anchor())
        rows = (window.exact(slots).matrix - centre[None, :]) * ones[None, :]
        rows = jnp.where(jnp.arange(slots)[:, None] < window.n_rows, rows, 0)
        gram = rows @ rows.T
        return cls(centre, rows, gram, jnp.int32(0), jnp.ones(slots, rows.dtype) @ rows, diagonal(gram).sum())

    def slid(self, window: Window, steps: Integer, rolling: Flag, ones: Vector) -> "RunningGram":
        def step(k: Integer, ring: Any) -> Any:
            rows, gram, slot, sums, peak = ring
            new = (entry(window.panel, window.stop - steps + k) - self.centre) * ones
            # The old row is read first, so that the ring can be written in place.
            sums, new, rows = computed_once((sums + new - entry(rows, slot), new, rows))
            rows = with_entry(rows, slot, new)
            products = rows @ new
            gram = lax.dynamic_update_index_in_dim(with_entry(gram, slot, products), products, slot, axis=1)
            return rows, gram, (slot + 1) % window.n_rows, sums, jnp.maximum(peak, diagonal(gram).sum())

        return RunningGram(self.centre, *repeat(steps, step, (self.rows, self.gram, self.oldest, self.sums, self.peak)))

    def lost_precision(self, window: Window) -> Flag:
        return self.peak > _TOLERATED_LOSS * (diagonal(self.gram).sum() - self.sums @ self.sums / window.n_rows)

    def sample(self, window: Window, ones: Vector) -> Sample:
        used = (jnp.arange(len(self.rows)) < window.n_rows).astype(self.rows.dtype)
        count = used.sum()
        means = row_sums(self.gram) / count
        offsets, used = computed_once((means - used * (means @ used) / (2 * count), used))
        gram = self.gram - outer(offsets, used) - outer(used, offsets)
        fourth = jnp.sum(diagonal(gram) ** 2) / count
        covariance = LowRankPlusRidge(self.rows, used, gram, ones, 1 / count, jnp.zeros_like(count))
        return Sample(count, (self.centre + self.sums / count) * ones, covariance, window, norm_to_the_fourth=fourth)
