"""What a caller's `vmap` does with a block that works on large matrices."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jax import lax


def sample_by_sample(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, which `vmap` turns into a loop on a CPU.

    Each sample then stays in cache. Batched as usual, every step would pass the whole stack through memory.
    """
    arrays, rest = eqx.partition(arguments, eqx.is_array)

    @jax.jit
    def plain(arrays: Any) -> Any:
        return function(*eqx.combine(arrays, rest))

    looped = jax.custom_batching.sequential_vmap(plain)
    # Derivatives take the plain function, since a custom batching rule has no transpose.
    differentiable = jax.custom_jvp(lambda arrays: lax.platform_dependent(arrays, cpu=looped, default=plain))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return differentiable(arrays)
