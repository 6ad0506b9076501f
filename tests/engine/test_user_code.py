"""A user's code is known by what it traces to."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mcalloc as mc
from mcalloc import engine
from mcalloc.core.arrays import repeat
from mcalloc.core.provenance import built_in_description
from mcalloc.engine import kernels

RETURNS = np.random.default_rng(0).normal(0, 0.03, (12, 3))
TILT = 1.0
TABLE = np.ones(5000)


@jax.jit
def jitted_helper(x):
    return TILT * x


def scan_body(total, _):
    return total + TILT, None


READERS = {
    "global": lambda x: TILT * x,
    "jitted helper": jitted_helper,
    "loop body": lambda x: x * lax.scan(scan_body, 0.0, length=1)[0],
    "array changed in place": lambda x: x * jnp.asarray(TABLE)[2500 + (x > 9).astype(int)],
    "callback": lambda x: jax.pure_callback(lambda y, tilt=TILT: tilt * np.asarray(y), x, x, vmap_method="sequential"),
}


class Tilted(mc.AbstractRule):
    reader: str = eqx.field(static=True)

    def allocate(self, moments):
        return READERS[self.reader](moments.ones)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("direct", [False, True])
def test_a_changed_global_gives_the_new_answer(monkeypatch, reader, direct):
    strategy = mc.Strategy(Tilted(reader))
    for tilt in (1.0, 2.0, 1.0):
        monkeypatch.setitem(globals(), "TILT", tilt)
        TABLE[2500] = tilt
        weights = strategy(RETURNS).weights if direct else engine.call(Tilted.allocate, strategy.rule, Ones(np.ones(3)))
        np.testing.assert_array_equal(weights, [tilt] * 3)


@pytest.mark.parametrize("first", [np.full(3, 1 / 3), np.array(1 / 3), np.arange(1, 4)], ids=["floats", "0-d", "ints"])
def test_an_array_that_a_32_bit_program_has_read_is_neither_rounded_nor_stale(first):
    table = first.copy()
    helper = jax.jit(lambda x: x * table)

    class Own(mc.AbstractRule):
        def allocate(self, moments):
            return helper(moments.ones)

    for _ in range(2):
        with jax.enable_x64(False):
            helper(np.ones(3))
        table += 1
        np.testing.assert_array_equal(engine.call(jnp.negative, table), -table)
        np.testing.assert_array_equal(mc.allocate(RETURNS, mc.Strategy(Own())), table * np.ones(3))


def test_a_32_bit_program_can_read_an_array_that_a_kernel_holds():
    table = np.full(3, 1 / 7)
    helper = jax.jit(lambda x: x * table)

    class Own(mc.AbstractRule):
        def allocate(self, moments):
            return helper(moments.ones)

    np.testing.assert_array_equal(mc.allocate(RETURNS, mc.Strategy(Own())), table)
    with jax.enable_x64(False):
        np.testing.assert_array_equal(helper(np.ones(3)), table.astype(np.float32), strict=True)


class Ones(eqx.Module):
    ones: np.ndarray


def test_unchanged_code_is_compiled_once_and_a_changed_closure_again(compilations):
    tilt = [1.0]

    class Own(mc.AbstractRule):
        def allocate(self, moments):
            return tilt[0] * moments.ones

    def both():
        compilations.clear()
        return [mc.allocate(RETURNS, mc.Strategy(Own()))[0], np.asarray(mc.Strategy(Own())(RETURNS).weights)[0]]

    assert both() == [1, 1] and compilations
    assert both() == [1, 1] and not compilations
    tilt[0] = 3.0
    assert both() == [3, 3] and compilations


def test_a_function_among_the_arguments_is_a_users_code(monkeypatch):
    for tilt in (1.0, 2.0):
        monkeypatch.setitem(globals(), "TILT", tilt)
        assert engine.call(repeat, 3, lambda _, x: x + TILT, 0.0) == 3 * tilt


def test_a_method_put_on_a_built_in_class_is_a_users_code(monkeypatch):
    assert built_in_description(jax.tree.structure(mc.EqualWeight()))
    monkeypatch.setattr(mc.EqualWeight, "allocate", lambda self, moments: moments.mean)
    assert built_in_description(jax.tree.structure(mc.EqualWeight())) is None


def test_one_host_call_may_trace_once():
    traces = []

    def counted(x):
        traces.append(x)
        return x

    with engine.tracing_once():
        assert [engine.call(counted, x) for x in (1.0, 2.0)] == [1, 2]
    assert len(traces) == 1
    engine.call(counted, 3.0)
    assert len(traces) == 2


def test_a_users_block_works_under_transformations():
    def first_weight(scale):
        class Scaled(mc.AbstractRule):
            def allocate(self, moments):
                return scale * moments.ones

        return mc.Strategy(Scaled())(RETURNS).weights[0]

    assert jax.grad(first_weight)(2.0) == 1
    assert jax.jit(first_weight)(2.0) == 2
    stack = np.stack([RETURNS, RETURNS])
    np.testing.assert_array_equal(jax.vmap(mc.Strategy(Tilted("global")))(stack).weights, np.ones((2, 3)))


FAULTS = {
    "int": (lambda k, mean: mean * int(k), "static=True"),
    "range": (lambda k, mean: sum(mean for _ in range(k.astype(int))), "store a count as an int"),
    "shape": (lambda k, mean: mean * jnp.ones(k.astype(int)).sum(), "store a count as an int"),
    "slice": (lambda k, mean: mean * mean[: k.astype(int)].sum(), "store a count as an int"),
    "if": (lambda k, mean: mean if mean[0] > 0 else -mean, "jnp.where"),
    "numpy": (lambda k, mean: np.exp(np.asarray(mean)), "jax.numpy"),
    "mask": (lambda k, mean: mean * mean[mean > 0].sum(), "Keep the shape"),
}


class Faulty(mc.AbstractRule):
    count: float
    fault: str = eqx.field(static=True)

    def allocate(self, moments):
        return FAULTS[self.fault][0](self.count, moments.mean)


@pytest.mark.parametrize("fault", FAULTS)
def test_tracer_errors_say_where_and_what_to_do(fault):
    with pytest.raises(mc.InputError, match=rf"\(line \d+\).*{FAULTS[fault][1]}"):
        mc.allocate(RETURNS, mc.Strategy(Faulty(2.0, fault)))
    with pytest.raises(mc.InputError, match=FAULTS[fault][1]):
        mc.Strategy(Faulty(np.float64(2), fault))(RETURNS)


@jax.custom_batching.custom_vmap
def scaled(x):
    return x


@scaled.def_vmap
def scaled_in_batches(size, batched, x):
    return x * SETTINGS["batched"], True


SETTINGS = {}
FIGURES = {
    "number": lambda w: w[0] * SETTINGS["number"],
    "array": lambda w: w @ SETTINGS["array"],
    "power": lambda w: w[0] ** SETTINGS["power"],
    "operation": lambda w: SETTINGS["operation"](w[0]),
    "batched": lambda w: scaled(w[0]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("number", [2.0, 3.0], [0.5, 0.75]),
        ("array", [np.arange(4.0), np.ones(4)], [1.5, 1]),
        ("power", [2, 3], [1 / 16, 1 / 64]),
        ("operation", [jnp.sin, jnp.cos], [np.sin(0.25), np.cos(0.25)]),
        ("batched", [2.0, 3.0], [0.5, 0.75]),
    ],
)
def test_a_batch_that_is_recalled_by_one_items_trace_is_never_stale(monkeypatch, name, values, expected):
    market, strategy = mc.GaussianMarket.equicorrelated(4), mc.Strategy(mc.EqualWeight())
    metrics = {name: lambda decision, truth: FIGURES[name](decision.weights + 0 * decision.moments.mean)}
    for turn in (0, 1, 0):
        monkeypatch.setitem(SETTINGS, name, values[turn])
        assert mc.simulate(market, strategy, 20, metrics, 100).summary()["value"][0] == pytest.approx(expected[turn])


def test_unchanged_code_is_not_lowered_again(monkeypatch, make_returns):
    class Even(mc.AbstractRule):
        def allocate(self, moments):
            direction = moments.covariance.solve(moments.ones)
            return direction / direction.sum()

    returns = make_returns(60, 26)
    first = mc.allocate(returns, mc.Strategy(Even()))
    monkeypatch.delattr(kernels.Kernel, "_build")
    np.testing.assert_array_equal(mc.allocate(returns, mc.Strategy(Even())), first)


def test_a_block_may_call_a_field_passes(make_returns):
    class Halved(mc.AbstractRule):
        passes: int

        def allocate(self, moments):
            return moments.ones / 2**self.passes

    np.testing.assert_allclose(mc.allocate(make_returns(20, 4), mc.Strategy(Halved(2))), 0.25)
