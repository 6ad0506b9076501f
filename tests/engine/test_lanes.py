import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mcalloc.core.arrays import entry, repeat, with_entry
from mcalloc.engine.lanes import in_lanes

SHARED = np.arange(16.0).reshape(4, 4)


def products(x):
    long = jnp.tile(x, (10, 1))
    return x @ x.T, SHARED @ x[0], jnp.einsum("ij,ij->i", x, x), jnp.outer(x[0], x[1]), long.T @ long


def shapes(x):
    return jnp.concatenate([x.T[::-1], SHARED]).reshape(-1)[1::3], jnp.stack([x, x]).max(axis=(0, 2)), SHARED, 1.0


def indexing(x):
    best = jnp.argmax(x[0])
    return x[best], x.at[best].set(0), jnp.sort(x), jnp.cumsum(x, 1), with_entry(jnp.asarray(SHARED), 2, entry(x, 1))


def shared_loop(x):
    return repeat(3, lambda k, carry: (carry[1], carry[0] + entry(x, k), carry[2] + 1), (jnp.zeros(4), jnp.ones(4), 0))


def diverging_loop(x):
    return lax.while_loop(
        lambda c: jnp.abs(c[1]).sum() < 200, lambda c: (c[0] + 1, shared_loop(c[1])[0] + 2 * c[1]), (0, x)
    )


def loops_under_vmap(x):
    def grown(row, steps):
        return repeat(steps, lambda _, value: 2 * value, jnp.outer(row, row))

    return jax.vmap(grown)(x, (x > 0).sum(axis=1)), jax.vmap(grown)(x, jnp.arange(4))


def branches(x):
    rare = lax.cond(x[0, 0] > 99, lambda: x * jnp.nan, lambda: jnp.asarray(SHARED))
    return lax.cond(x[0, 0] > 0, lambda: x + 1, lambda: -x), lax.cond(SHARED[0, 1] > 0, lambda: x, lambda: 0 * x), rare


def library_calls(x):
    matrix = x @ x.T + jnp.eye(4)
    scanned = lax.scan(lambda total, row: (total + row, total), jnp.zeros(4), x)
    return jnp.linalg.solve(matrix, x), jnp.linalg.eigvalsh(matrix), jnp.median(x), jax.nn.relu(x), scanned, jnp.cov(x)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "function", [products, shapes, indexing, shared_loop, diverging_loop, loops_under_vmap, branches, library_calls]
)
def test_lanes_give_what_vmap_gives(function):
    batch = np.random.default_rng(0).normal(size=(7, 4, 4)) * np.geomspace(0.1, 10, 7)[:, None, None]
    ours, theirs = (jax.tree.leaves(jax.jit(transform(function))(batch)) for transform in (in_lanes, jax.vmap))
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-13, strict=True)
