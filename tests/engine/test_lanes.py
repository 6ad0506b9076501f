import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mcalloc import linalg
from mcalloc.core.arrays import entry, repeat, with_entry
from mcalloc.engine import lanes
from mcalloc.engine.lanes import guarded_vmap, in_lanes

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


@jax.custom_vjp
def clipped_gradient(x):
    return 2 * x


clipped_gradient.defvjp(lambda x: (2 * x, None), lambda _, g: (jnp.clip(g, -1, 1),))


def derivatives(x):
    gradient = jax.grad(lambda y: (clipped_gradient(y) * jnp.tanh(y)).sum())(x)
    return (
        clipped_gradient(x),
        clipped_gradient(SHARED),
        gradient,
        jax.checkpoint(jnp.sin)(x),
        jax.jacfwd(jnp.prod)(x[0]),
    )


def other_types(x):
    signs, small, narrow = x > 0, jnp.clip(40 * x, -120, 120).astype(jnp.int8), x.astype(jnp.float32).round()
    return (
        (signs @ signs, small @ small, jnp.matmul(small, small, preferred_element_type=jnp.int32)),
        (jnp.matmul(narrow, narrow, preferred_element_type=jnp.float64), (x + 1j) @ x, small @ x),
        (x.view(jnp.int64), x.view(jnp.uint8), small.view(jnp.int32), small >> 2, small % 3, ~signs ^ signs.T),
    )


def random_keys(x):
    key = jax.random.fold_in(jax.random.key(0), (x > 0).sum())

    def step(state):
        key, other = jax.random.split(state[0])
        return key, state[1] + jax.random.uniform(other)

    diverging = lax.while_loop(lambda state: state[1] < 2 + x[0, 0] % 1, step, (jax.random.key(1), 0.0))
    shared = repeat(2, lambda _, state: step(state), (key, 0.0))
    chosen = lax.cond(x[0, 0] > 0, lambda: key, lambda: diverging[0])
    keys = jnp.stack([chosen, shared[0]]), jnp.broadcast_to(key, (5,)), jax.random.split(key, 4).reshape(2, 2).T[1]
    return diverging[1], shared[1], [jax.random.key_data(each) for each in keys]


def scans(x):
    def step(state, row):
        count, total, previous = state
        return (count + 1, total + previous * entry(x, count), row[0] * row[1]), (count, total)

    forwards = lax.scan(step, (0, jnp.zeros(4), jnp.ones(4)), (x, SHARED))
    backwards = lax.scan(lambda total, row: (total / 2 + row, None), x[0], SHARED, reverse=True, unroll=2)
    nested = lax.map(lambda row: diverging_loop(jnp.outer(row, row) + 1)[0], x)
    return (
        forwards,
        backwards,
        nested,
        lax.fori_loop(0, 3, lambda k, y: y * k + x, x),
        lax.scan(step, forwards[0], (x[:0],) * 2),
    )


def elementwise(x):
    names = "arctan cbrt ceil cos expm1 floor round sign sin square tan tanh isfinite".split()
    special = jax.scipy.special
    return (
        [getattr(jnp, name)(x) for name in names],
        [
            special.erf(x),
            special.erfc(x),
            special.erfinv(jnp.tanh(x) / 2),
            special.gammaln(1 + x**2),
            jax.nn.sigmoid(x),
        ],
        [jnp.arctan2(x, SHARED), lax.clamp(-1.0, x, x[0, 0] ** 2), jnp.abs(x) ** x[:1], jnp.where(x[0, 0] > 0, x, 1)],
    )


def along_axes(x):
    return (
        (x.prod(1), jnp.cumprod(x, 0), lax.cummax(x, 1, reverse=True), lax.cummin(x), x.argmin(0), (x > 0).all(1)),
        (jax.nn.softmax(x), jnp.argsort(x[0]), lax.top_k(x, 2), jnp.split(x, 2, 1), jnp.unstack(x), jnp.roll(x, 1, 0)),
        (
            jnp.pad(x, 1, constant_values=x[0, 0]),
            jnp.tril(x),
            jnp.diag(x),
            jnp.convolve(x[0], x[1]),
            x.reshape(2, 8, order="F"),
        ),
        (
            jnp.zeros(4).at[x.argmax(1)].add(x[0]),
            lax.dynamic_slice(x, (x[0].argmax(), 1), (2, 2)),
            jnp.fft.rfft(x),
            x[:0],
        ),
        (lax.switch(x[0].argmax(), [jnp.sin, jnp.cos, jnp.abs], x), jnp.einsum("ij,ik,il->ikl", x, x, SHARED)),
    )


BATCH = np.random.default_rng(0).normal(size=(7, 4, 4)) * np.geomspace(0.1, 10, 7)[:, None, None]
FUNCTIONS = [products, shapes, indexing, shared_loop, diverging_loop, loops_under_vmap, branches, library_calls]
FUNCTIONS += [derivatives, other_types, random_keys, scans, elementwise, along_axes]


def assert_like_vmap(function):
    ours, theirs = jax.jit(lambda x: (in_lanes(function)(x), jax.vmap(function)(x)))(BATCH)
    for got, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        if expected.dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-13, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_lanes_give_what_vmap_gives(function):
    assert_like_vmap(function)


@pytest.mark.usefixtures("x64")
def test_a_rule_that_no_longer_fits_gives_way_to_vmap(monkeypatch):
    monkeypatch.setattr(lanes, "_all_one_float", lambda _: True)
    with pytest.warns(UserWarning, match="dot_general"):
        assert_like_vmap(lambda x: jnp.matmul(x > 0, x < 0))


def solves(x):
    matrix = x @ x.T + jnp.eye(len(x))
    return jnp.linalg.solve(matrix, x), jnp.linalg.qr(matrix), jnp.linalg.svd(matrix), jnp.linalg.eigh(matrix)


HAZARDS = {
    "plain": solves,
    "in a branch": lambda x: lax.cond(x[0, 0] > 0, solves, lambda y: solves(y.T), x),
    "in a scan": lambda x: lax.map(solves, jnp.stack([x, x])),
    "by platform": lambda x: lax.platform_dependent(x, cpu=solves, default=lambda y: solves(y.T)),
    "recomputed": jax.checkpoint(solves),
    "ours": lambda x: (linalg.eigh(x), linalg.solve(x, x), linalg.cholesky(x)),
}


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU deadlocks")
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("transform", [in_lanes, guarded_vmap])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_lapack_is_never_given_a_batch(transform, hazard):
    """Two batched calls deadlock only some machines, so the program is read, not run."""
    text = jax.jit(transform(HAZARDS[hazard])).lower(np.ones((7, 70, 70))).as_text()
    calls = [line for line in text.splitlines() if "@lapack_" in line]
    assert calls
    assert not [line for line in calls if "7x70x70" in line]
