"""Random numbers. An `Rng` is a value: asked the same thing twice, it gives the same numbers."""

import abc
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray, UInt64

from mcalloc.core.arrays import Integer, Parameter, computed_once, diagonal_matrix

Shape = tuple[int, ...]


class Rng(eqx.Module):
    state: Parameter
    dtype: Any = eqx.field(static=True)

    @abc.abstractmethod
    def fold(self, index: int | Integer) -> "Rng":
        """An independent source for each index."""

    @abc.abstractmethod
    def uniform(self, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def normal(self, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def chi_squares(self, count: int) -> Callable[[Array], Array]:
        """A function from `count` positive degrees of freedom to a draw for each. Its calls share their noise."""

    @abc.abstractmethod
    def key(self) -> PRNGKeyArray:
        """A JAX key, for a user's own draws."""

    def chi_square(self, dof: Array) -> Array:
        return self.chi_squares(dof.size)(dof.ravel()).reshape(dof.shape)


class KeyRng(Rng):
    """`jax.random`, for blocks used in a caller's own program whose key is the state."""

    def fold(self, index: int | Integer) -> "KeyRng":
        return KeyRng(jax.random.fold_in(self.state, index), self.dtype)

    def uniform(self, shape: Shape) -> Array:
        return jax.random.uniform(self.state, shape, self.dtype)

    def normal(self, shape: Shape) -> Array:
        return jax.random.normal(self.state, shape, self.dtype)

    def chi_squares(self, count: int) -> Callable[[Array], Array]:
        return lambda dof: jax.random.chisquare(self.state, dof, (count,), self.dtype)

    def key(self) -> PRNGKeyArray:
        return self.state


class CounterRng(Rng):
    """The engine's source: SplitMix64 (Steele, Lea and Flood 2014), addressed by position.

    Everything here is branch-free arithmetic that a CPU vectorises. `jax.random` calls scalar
    logarithms, which costs ten times as much, and takes seconds to compile its gamma sampler.
    """

    def fold(self, index: int | Integer) -> "CounterRng":
        # Scrambling twice keeps a child's state out of the numbers that its parent gives.
        step = (jnp.asarray(index).astype(jnp.uint64) + np.uint64(1)) * _GOLDEN
        return CounterRng(_scramble(_scramble(self.state) ^ step), self.dtype)

    def key(self) -> PRNGKeyArray:
        bits = _scramble(self.state)
        return jax.random.wrap_key_data(jnp.stack([bits >> 32, bits]).astype(jnp.uint32), impl="threefry2x32")

    def bits(self, count: int, width: int = 1) -> UInt64[Array, "width count"]:
        """The generator's first outputs, `width` to a column."""
        # Few steps are cheaper to write into the program than to compile a loop for.
        xp = np if count * width <= _MOST_CONSTANTS else jnp
        steps = xp.arange(1, count * width + 1, dtype=np.uint64).reshape(count, width).T * _GOLDEN
        return _scramble(computed_once(self.state) + steps)

    def uniform(self, shape: Shape) -> Array:
        return _unit_interval(self.bits(math.prod(shape))).reshape(shape).astype(self.dtype)

    def normal(self, shape: Shape) -> Array:
        """Box and Muller's pairs: one radius, times the cosine and the sine of one angle."""
        count = math.prod(shape)
        pairs = -(-count // 2)
        bits = computed_once(self.bits(pairs, 2))
        radius = computed_once(jnp.sqrt(-2 * _log(_unit_interval(bits[:1]))))
        normals = computed_once(radius * _cosine(bits[1:] + _QUARTER_TURNS))
        return normals.reshape(-1)[:count].reshape(shape).astype(self.dtype)

    def chi_squares(self, count: int) -> Callable[[Array], Array]:
        """Marsaglia and Tsang (2000). Each round makes two attempts at every draw, and the first to pass is kept."""

        def proposals(number: Integer | int) -> tuple[Array, Array]:
            rng = CounterRng(self.fold(number).state, jnp.float64)
            levels = _log(computed_once(rng.fold(0).uniform((2, count))))
            return computed_once((rng.normal((2, count)), levels))

        first = proposals(0)

        def draw(dof: Array) -> Array:
            shape = dof.astype(jnp.float64) / 2
            boosted = shape < 1
            centre = (shape + jnp.where(boosted, 2 / 3, -1 / 3))[None, :]
            spread = lax.rsqrt(9 * centre)

            def passed(normals: Array, levels: Array) -> Array:
                """Zero where both attempts fail."""
                cubes = computed_once(jnp.maximum((1 + spread * normals) ** 3, 1e-300))
                bound = normals**2 / 2 + centre * (1 - cubes + _log(cubes))
                cubes = computed_once(jnp.where(levels < bound, cubes, 0))
                return jnp.where(cubes[0] > 0, cubes[0], cubes[1])

            def retry(carry: tuple[Integer, Array]) -> tuple[Integer, Array]:
                rounds, cube = carry
                return rounds + 1, jnp.where(cube > 0, cube, passed(*proposals(rounds)))

            # An attempt succeeds 95% of the time or more, so the cap only stops a NaN from looping.
            _, cube = lax.while_loop(lambda c: (c[0] < 32) & (c[1].min() == 0), retry, (jnp.int32(1), passed(*first)))
            boost = lax.cond(
                boosted.any(),
                lambda: jnp.where(boosted, jnp.exp(_log(_unit_interval(self.bits(count)[0])) / shape), 1),
                lambda: jnp.ones_like(shape),
            )
            return (2 * centre[0] * cube * boost).astype(self.dtype)

        return draw


_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MOST_CONSTANTS = 4096
_QUARTER_TURNS = np.array([[0], [2**62]], np.uint64)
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


def _cosine(bits: Array) -> Array:
    """The cosine of a fraction of a turn, folded onto the half turn where the sine series is exact."""
    return _odd_series(_SINE_SERIES, jnp.abs(2 * _unit_interval(bits) - 1) - 0.5)


class Bartlett(NamedTuple):
    """The noise in a lower triangular A with AA' ~ Wishart(dof, I). Only its diagonal depends on `dof`."""

    below: Array
    chi_squares: Callable[[Array], Array]

    @classmethod
    def of(cls, rng: Rng, size: int) -> "Bartlett":
        # A triangle needs half the normals: draw the lower rows, and reuse their upper entries for the upper rows.
        lower = rng.fold(1).normal((size - size // 2, size))
        normals = computed_once(jnp.concatenate([lower[size % 2 :][::-1, ::-1], lower]))
        return cls(jnp.where(jnp.tri(size, k=-1, dtype=bool), normals, 0), rng.fold(0).chi_squares(size))

    def diagonal(self, dof: Array) -> Array:
        """A whole `dof` under the size gives that rank: the later columns of A are zero, and so are they here."""
        remaining = dof - jnp.arange(len(self.below), dtype=self.below.dtype)
        return computed_once(
            jnp.where(remaining > 0, jnp.sqrt(self.chi_squares(jnp.where(remaining > 0, remaining, 2))), 0)
        )

    def factor(self, dof: Array) -> Array:
        roots = self.diagonal(dof)
        return computed_once(jnp.where(roots[None, :] > 0, self.below + diagonal_matrix(roots), 0))
