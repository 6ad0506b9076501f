"""Random numbers. A `Noise` is a value: asked the same thing twice, it gives the same numbers."""

import abc
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray, UInt64

from mcalloc.arrays import Integer

Shape = tuple[int, ...]


class Noise(eqx.Module):
    dtype: eqx.AbstractVar[Any]

    @abc.abstractmethod
    def fold(self, index: int | Integer) -> "Noise":
        """An independent source for each index."""

    @abc.abstractmethod
    def uniform(self, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def normal(self, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def chi_square(self, dof: Array) -> Array:
        """One draw for each of the positive degrees of freedom."""


class KeyNoise(Noise):
    """`jax.random`, for blocks used in a caller's own program with the caller's key."""

    key: PRNGKeyArray
    dtype: Any = eqx.field(static=True)

    def fold(self, index: int | Integer) -> "KeyNoise":
        return KeyNoise(jax.random.fold_in(self.key, index), self.dtype)

    def uniform(self, shape: Shape) -> Array:
        return jax.random.uniform(self.key, shape, self.dtype)

    def normal(self, shape: Shape) -> Array:
        return jax.random.normal(self.key, shape, self.dtype)

    def chi_square(self, dof: Array) -> Array:
        return jax.random.chisquare(self.key, dof, dtype=self.dtype)


class CounterNoise(Noise):
    """The engine's source: SplitMix64 (Steele, Lea and Flood 2014), addressed by position.

    Everything here is branch-free arithmetic that a CPU vectorises. `jax.random` calls scalar
    logarithms, which costs ten times as much, and takes seconds to compile its gamma sampler.
    """

    state: UInt64[Array, ""]
    dtype: Any = eqx.field(static=True)

    def fold(self, index: int | Integer) -> "CounterNoise":
        # Scrambling twice keeps a child's state out of the numbers that its parent gives.
        step = (jnp.asarray(index).astype(jnp.uint64) + np.uint64(1)) * _GOLDEN
        return CounterNoise(_scramble(_scramble(self.state) ^ step), self.dtype)

    def bits(self, shape: Shape, stride: int = 1, offset: int = 0) -> UInt64[Array, "..."]:
        """Every `stride`-th output of the generator, from the one at `offset`."""
        position = lax.iota(jnp.uint64, math.prod(shape)).reshape(shape)
        return _scramble(self.state + (position * np.uint64(stride) + np.uint64(offset + 1)) * _GOLDEN)

    def uniform(self, shape: Shape) -> Array:
        return _unit_interval(self.bits(shape)).astype(self.dtype)

    def normal(self, shape: Shape) -> Array:
        return _box_muller(self.bits(shape, 2, 0), self.bits(shape, 2, 1)).astype(self.dtype)

    def chi_square(self, dof: Array) -> Array:
        """Marsaglia and Tsang (2000). Each round redraws everything, and keeps the first acceptance."""
        shape = dof.astype(jnp.float64) / 2
        boosted = shape < 1
        centre = shape + jnp.where(boosted, 2 / 3, -1 / 3)
        spread = lax.rsqrt(9 * centre)

        def attempt(carry: tuple[Integer, Array]) -> tuple[Integer, Array]:
            attempts, accepted = carry
            normal_bits = (self.fold(attempts).bits(dof.shape, 3, offset) for offset in (0, 1))
            normal = _box_muller(*normal_bits)
            cube = (1 + spread * normal) ** 3
            threshold = normal**2 / 2 + centre * (1 - cube + _log(jnp.maximum(cube, 1e-300)))
            accept = (cube > 0) & (_log(_unit_interval(self.fold(attempts).bits(dof.shape, 3, 2))) < threshold)
            return attempts + 1, jnp.where((accepted == 0) & accept, cube, accepted)

        # An attempt succeeds 95% of the time or more, so the cap only stops a NaN from looping.
        _, cube = lax.while_loop(
            lambda carry: (carry[0] < 64) & jnp.any(carry[1] == 0),
            attempt,
            (jnp.int32(0), jnp.zeros_like(shape)),
        )
        boost = jnp.exp(_log(_unit_interval(self.bits(dof.shape))) / shape)
        return (2 * centre * cube * jnp.where(boosted, boost, 1)).astype(self.dtype)


_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONE_BITS = np.float64(1).view(np.uint64)
_ROOT_HALF_BITS = np.sqrt(0.5).view(np.uint64)
_ATANH_SERIES = [2 / (2 * k + 1) for k in range(10)]
_SINE_SERIES = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]


def _scramble(bits: Array) -> Array:
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = lax.mul(bits ^ lax.shift_right_logical(bits, np.uint64(shift)), np.uint64(multiplier))
    return bits ^ lax.shift_right_logical(bits, np.uint64(31))


def _unit_interval(bits: Array) -> Array:
    """Uniform on the open interval (0, 1), from the top 52 bits."""
    one_to_two = lax.bitcast_convert_type(lax.shift_right_logical(bits, np.uint64(12)) | _ONE_BITS, jnp.float64)
    return one_to_two - (1 - 2.0**-53)


def _odd_series(coefficients: list[float], x: Array) -> Array:
    square, total = lax.mul(x, x), np.float64(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = lax.add(lax.mul(square, total), np.float64(coefficient))  # type: ignore[assignment]
    return x * total


def _log(x: Array) -> Array:
    """The logarithm of positive normal numbers to rounding error: x = m 2ᵉ, log m = 2 atanh((m−1)/(m+1))."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - np.int64(_ROOT_HALF_BITS)) >> 52
    mantissa = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    return exponent.astype(jnp.float64) * math.log(2) + _odd_series(_ATANH_SERIES, (mantissa - 1) / (mantissa + 1))


def _box_muller(radius_bits: Array, angle_bits: Array) -> Array:
    square = -2 * _log(_unit_interval(radius_bits))
    # Ending on a division stops XLA from recomputing the draw inside each product that uses it.
    return square * _odd_series(_SINE_SERIES, _unit_interval(angle_bits) - 0.5) / jnp.sqrt(square)


def bartlett_factor(noise: Noise, dof: Array, size: int) -> Array:
    """A lower triangular A with AA' ~ Wishart(dof, I). A whole `dof` under `size` gives that rank."""
    column = jnp.arange(size)
    remaining = dof - column.astype(noise.dtype)
    roots = jnp.sqrt(noise.fold(0).chi_square(jnp.where(remaining > 0, remaining, 2)))
    offset = column[:, None] - column[None, :]
    factor = jnp.where(offset > 0, noise.fold(1).normal((size, size)), jnp.where(offset == 0, roots[None, :], 0))
    return jnp.where(remaining[None, :] > 0, factor, 0)
