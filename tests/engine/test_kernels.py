import gc
import sys
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcalloc as mc
from mcalloc import engine
from mcalloc.core.arrays import safe_sqrt
from mcalloc.engine import kernels, progress, xla
from mcalloc.engine.kernels import stage


def test_a_later_stage_compiles_before_its_inputs_exist(compilations):
    first, operands = stage(jnp.outer, np.arange(3.0), np.arange(2.0))
    shapes = first.result_shapes(operands)
    assert shapes == jax.ShapeDtypeStruct((3, 2), np.float64)
    second, abstract = stage(jnp.multiply, shapes, 2.0)
    second.compiled(abstract)
    product = first(operands)
    compilations.clear()
    again, operands = stage(jnp.multiply, product, 3.0)
    assert operands[0] is product
    np.testing.assert_array_equal(again(operands), 3 * np.outer(np.arange(3), np.arange(2)))
    assert not compilations


def test_operands_that_go_unused_do_not_confuse_two_programs():
    assert [engine.call(pick, 1.0, 2.0) for pick in (lambda a, b: a + 1, lambda a, b: b + 1)] == [2, 3]


def test_equal_constants_of_different_types_are_different_kernels():
    assert stage(safe_sqrt, 1)[0] is not stage(safe_sqrt, True)[0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("limit", [("_KERNELS_KEPT", 2), ("short_of_memory_maps", lambda: True)])
def test_old_kernels_give_back_their_memory_maps(monkeypatch, limit):
    def n_maps():
        gc.collect()
        return sum(" r-xp " in line for line in Path("/proc/self/maps").read_text().splitlines())

    monkeypatch.setattr(kernels, "_FEW_KERNELS", 0)
    monkeypatch.setattr(kernels, *limit)
    kernels.forget_kernels()
    counts = []
    for size in range(1, 8):
        engine.call(safe_sqrt, np.ones(size))
        engine.call(lambda x: jnp.cumsum(jnp.sin(x)), np.ones(size))
        counts.append(n_maps())
    assert counts[-1] <= counts[2]


def test_a_long_compilation_says_so_unless_progress_is_off(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_COMPILE_SECONDS", 0)
    monkeypatch.setattr(progress, "_LOG_INTERVAL", 0)

    def slow_to_trace(x):
        if timer := progress._notice._timer:
            timer.join()
        return x

    for shown in (False, True):
        with mc.configure(progress=shown):
            engine.call(slow_to_trace, 1.0)
        assert ("compiling" in capsys.readouterr().err) == shown


on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the options are for a CPU")


def lowered():
    """A program that no cache holds."""
    return jax.jit(lambda x: x.sum() + np.random.default_rng().random()).lower(np.ones(4, np.float32))


@on_cpu
def test_xla_accepts_every_option():
    assert lowered().compile(xla.options(has_barriers=True))(np.ones(4, np.float32)) >= 4


@on_cpu
@pytest.mark.parametrize("name", [*xla.SKIPPED_PASSES, xla.LOOP_PASS])
def test_every_disabled_pass_still_exists(name, tmp_path):
    """XLA accepts any name, so only a dump from after the pass shows that it is there."""
    lowered().compile({"xla_dump_to": str(tmp_path), "xla_dump_hlo_pass_re": name})
    assert any(f"after_{name}" in path.name for path in tmp_path.iterdir())


@on_cpu
@pytest.mark.parametrize("refused", [{"xla_cpu_renamed": True}, {"xla_cpu_scheduler_type": "RENAMED"}])
def test_a_refused_option_drops_only_itself(monkeypatch, refused):
    monkeypatch.setattr(xla, "CPU_OPTIONS", xla.CPU_OPTIONS | refused)
    monkeypatch.setattr(xla, "_refused", set())
    program, asked = lowered(), []
    spy = types.SimpleNamespace(compile=lambda options: asked.append(options) or program.compile(options))
    with pytest.warns(UserWarning, match=next(iter(refused))):
        xla.compile_lowered(spy, has_barriers=False)
    assert set(xla.options(has_barriers=False)) - set(asked[-1]) == set(refused)
