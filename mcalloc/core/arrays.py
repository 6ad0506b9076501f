"""Array types and the few array idioms that every layer shares."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

type Scalar = Float[Array, ""]
type Integer = Int[Array, ""]
type Flag = Bool[Array, ""]
type Vector = Float[Array, " assets"]
type Mask = Bool[Array, " assets"]
type Matrix = Float[Array, "assets assets"]
type Returns = Float[Array, "periods assets"]
# A field that holds NumPy on the host, and a JAX array once traced.
type Parameter = Any


# Up to this many assets, elementwise arithmetic across a batch beats one BLAS call per sample.
SMALL = 24


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def repeat[State](times: int | Integer, step: Callable[[Integer, State], State], state: State) -> State:
    """`lax.fori_loop`, but always as a `while`, which the engine can batch innermost."""
    return lax.while_loop(
        lambda carry: carry[0] < times,
        lambda carry: (carry[0] + 1, step(*carry)),
        (jnp.int32(0), state),
    )[1]


def scan_first[State](
    count: int | Integer, step: Callable[[Integer, State], tuple[State, Any]], state: State, capacity: int
) -> tuple[State, Any]:
    """`lax.scan` over the indices under `count`, with outputs in `capacity` rows. The rest cost nothing."""
    if capacity == 1:
        state, output = step(jnp.int32(0), state)
        return state, jax.tree.map(lambda x: jnp.asarray(x)[None], output)
    traced_once = jax.jit(step)

    def store(index: Integer, carry: tuple[State, Any]) -> tuple[State, Any]:
        state, output = traced_once(index, carry[0])
        return state, jax.tree.map(lambda stack, new: with_entry(stack, index, new), carry[1], output)

    shapes = traced_once.eval_shape(jnp.int32(0), state)[1]
    return repeat(count, store, (state, jax.tree.map(lambda x: lax.full((capacity, *x.shape), 0, x.dtype), shapes)))


def map_first[State](count: int | Integer, function: Callable[[Integer], State], capacity: int) -> State:
    """`scan_first` with no state."""
    return scan_first(count, lambda index, _: (None, function(index)), None, capacity)[1]


def full_precision(operands: Any) -> AbstractContextManager[None]:
    """Stop a GPU from rounding float32 products to three digits. In float64 on a CPU, asking only slows them."""
    narrow = any(getattr(leaf, "dtype", None) == "float32" for leaf in jax.tree.leaves(operands))
    return jax.default_matmul_precision("highest" if narrow or jax.default_backend() != "cpu" else None)


def computed_once[State](values: State) -> State:
    """Keep XLA from fusing a computation into its users, which would repeat it for every use of an entry."""
    return lax.optimization_barrier(values)


def choose[State](condition: Flag, if_true: State, if_false: State) -> State:
    """`jnp.where` over matching pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def entry(array: Array, index: int | Integer, axis: int = 0) -> Array:
    """`array[index]` along an axis, for an index known to be in range."""
    return lax.dynamic_index_in_dim(array, index, axis, keepdims=False, allow_negative_indices=False)


def with_entry(array: Array, index: int | Integer, value: Array) -> Array:
    """`array.at[index].set(value)` for an index known to be in range, without a scatter."""
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def diagonal(matrix: Matrix) -> Vector:
    """The diagonal as a strided slice; `jnp.diagonal` is a gather."""
    size = len(matrix)
    return lax.slice(matrix.reshape(-1), (0,), (size * size,), (size + 1,))


def diagonal_matrix(values: Vector) -> Matrix:
    return jnp.where(jnp.eye(len(values), dtype=bool), values[None, :], 0)


def outer(left: Array, right: Array) -> Array:
    return left[:, None] * right[None, :]


def gram(matrix: Array) -> Array:
    """MM', with no transposed copy of M."""
    return lax.dot_general(matrix, matrix, (((1,), (1,)), ((), ())))


def sums_and_products(rows: Returns, weights: Array) -> tuple[Vector, Matrix]:
    """Σwx and Σwxx'."""
    weighted = rows * weights[:, None]
    if rows.shape[1] <= SMALL:
        return weighted.sum(axis=0), lax.dot_general(weighted, rows, (((0,), (0,)), ((), ())))
    # A CPU's fastest product takes only a left side that is stored transposed.
    return weights @ rows, computed_once(weighted.T) @ rows


def row_sums(matrix: Array) -> Array:
    """Sums along rows as a product, which a CPU runs several times faster than a reduction."""
    return matrix @ jnp.ones(matrix.shape[1], matrix.dtype)


def safe_divide(numerator: Array, denominator: Array, otherwise: float = 0.0) -> Array:
    """A quotient where the denominator is positive, with a finite gradient everywhere."""
    positive = denominator > 0
    return jnp.where(positive, numerator / jnp.where(positive, denominator, 1), otherwise)


def safe_sqrt(values: Array) -> Array:
    """A square root whose gradient at zero is zero."""
    zero = values <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, values)))


def negligible(dtype: Any) -> float:
    """The relative size below which a quantity is rounding error: 1e-11 in float64."""
    return float(jnp.finfo(dtype).eps) ** 0.7
