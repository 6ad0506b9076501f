"""Kernels on disk: found by later processes, never stale, and never in the way."""

import json
import os
import shutil
from pathlib import Path

import jax
import jaxlib
import numpy as np
import pytest

import mcalloc as mc
from mcalloc import engine
from mcalloc.core.arrays import safe_sqrt
from mcalloc.engine import disk, kernels, keys, programs

COMPILE, TRACE = "/jax/core/compile/backend_compile_duration", "/jax/core/compile/jaxpr_trace_duration"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")

COUNTING = f"""
import collections, json, sys, jax, numpy as np
events, settings = collections.Counter(), dict(jax.config.values)
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.update([event]))
def report(answer):
    assert settings == jax.config.values
    print(json.dumps([np.ravel(answer).tolist(), events["{TRACE}"], events["{COMPILE}"]]))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MCALLOC_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def later(compilations):
    """Makes a call as a later process would, and says whether it was compiled or loaded."""
    size = np.random.default_rng().integers(1000, 100_000)  # so that JAX's own cache, if it is on, has not seen it

    def run():
        kernels.forget_kernels()
        compilations.clear()
        assert (engine.call(safe_sqrt, np.full(size, 4.0)) == 2).all()
        (event,) = compilations
        return "loaded" if event == programs.LOAD_EVENT else "compiled"

    return run


@pytest.fixture
def process(python, output_of):
    return lambda code, *arguments, **variables: json.loads(output_of(python(COUNTING + code, *arguments, **variables)))


# An executable that comes from JAX's own cache is not stored.
without_jax_cache = pytest.mark.skipif(bool(jax.config.jax_compilation_cache_dir), reason="JAX's own cache is on")


@pytest.mark.slow
def test_a_later_process_neither_traces_nor_compiles(process):
    code = """
import mcalloc as mc
returns, strategy = np.random.default_rng(0).normal(0, 0.03, (90, 30)), mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
report([
    *mc.backtest(returns, strategy, 60, periods_per_year=12).summary()["volatility"],
    *mc.opportunity_cost(mc.GaussianMarket.equicorrelated(30), strategy, 60, 0.5, 200).summary()["cost"],
    mc.estimate(returns, mc.LedoitWolf()).cov.sum(),
])
"""
    answer, _, n_compiled = process(code)
    assert n_compiled
    assert process(code) == [answer, 0, 0]


@pytest.mark.slow
def test_an_edited_source_file_is_never_served_stale(process, tmp_path):
    shutil.copytree(Path(mc.__file__).parent, tmp_path / "mcalloc", ignore=shutil.ignore_patterns("__pycache__"))
    code = """
sys.path.insert(0, sys.argv[1])
from mcalloc.core import arrays
if len(sys.argv) > 2:
    text = open(arrays.__file__, encoding="utf-8").read()
    open(arrays.__file__, "w", encoding="utf-8").write(text.replace("jnp.sqrt(", "10 * jnp.sqrt("))
from mcalloc import engine
report(engine.call(arrays.safe_sqrt, 4.0))
"""
    assert process(code, tmp_path)[0] == [2]
    # This process runs the old code while the new is on disk, and must not store one under the other's name.
    assert process(code, tmp_path, "edit")[0] == [2]
    assert process(code, tmp_path)[0] == [20]
    assert process(code, tmp_path) == [[20], 0, 0]


@pytest.mark.slow
def test_an_edited_user_block_is_never_served_stale(process):
    code = """
import mcalloc as mc
class Own(mc.AbstractRule):
    def allocate(self, moments):
        return moments.ones * {}
report(mc.allocate(np.random.default_rng(0).normal(size=(9, 2)), mc.Strategy(Own())))
"""
    results = [process(code.format(weight)) for weight in (0.5, 0.25, 0.5)]
    assert [(answer[0], n_compiled > 0) for answer, _, n_compiled in results] == [
        (0.5, True),
        (0.25, True),
        (0.5, False),
    ]


@pytest.mark.slow
def test_it_works_beside_the_cache_of_jax(process, tmp_path, folder):
    code = "from mcalloc import engine\nfrom mcalloc.core import arrays\nreport(engine.call(arrays.safe_sqrt, 4.0))"
    both = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert process(code, **both)[0] == [2]
    shutil.rmtree(folder)
    assert [process(code, **both)[0] for _ in range(2)] == [[2], [2]]


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(jaxlib, "__version__", "99.0"),
        lambda patch: patch.setattr(keys, "_processor", lambda: "another processor"),
        lambda patch: patch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=false"),
    ],
)
def test_another_compiler_or_machine_compiles_for_itself(later, monkeypatch, change):
    assert [later(), later()] == ["compiled", "loaded"]
    change(monkeypatch)
    assert later() == "compiled"


@without_jax_cache
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(later, folder, damage):
    later()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [later(), later()] == ["compiled", "loaded"]


@pytest.mark.parametrize("value", ["off", ""])
def test_it_can_be_turned_off(later, monkeypatch, tmp_path, value):
    monkeypatch.setenv("MCALLOC_CACHE", value)
    monkeypatch.chdir(tmp_path)
    assert [later(), later()] == ["compiled", "compiled"]
    assert not list(tmp_path.iterdir())


@posix_only
def test_only_what_is_private_is_used(later, folder):
    later()
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())} == {0o700, 0o600}
    folder.chmod(0o777)
    assert later() == "compiled"
    folder.chmod(0o700)
    for path in folder.iterdir():
        path.chmod(0o666)
    assert later() == "compiled"


def test_a_home_that_cannot_be_written_still_works(later, monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        assert [later(), later()] == ["compiled", "compiled"]
    (tmp_path / "file").touch()
    monkeypatch.setenv("MCALLOC_CACHE", str(tmp_path / "file" / "cache"))
    assert later() == "compiled"


@posix_only
def test_where_the_folder_is(monkeypatch, tmp_path):
    monkeypatch.delenv("MCALLOC_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert disk.folder().is_relative_to(tmp_path) and disk.folder().parts[-2:] == ("mcalloc", "kernels")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "chosen"))
    assert disk.folder() == tmp_path / "chosen" / "kernels"
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    assert disk.folder() is None


def test_the_least_recently_used_go_when_it_is_full(monkeypatch, folder):
    monkeypatch.setenv("MCALLOC_CACHE_MB", "0.0035")
    names = [f"{number:064x}" for number in range(4)]
    for age, name in enumerate(names[:3]):
        disk.write(name, bytes(1000))
        os.utime(folder / name, (age, age))
    for name in ("notes.txt", f"{names[0]}.{'0' * 16}"):
        (folder / name).write_bytes(bytes(9000))
        os.utime(folder / name, (0, 0))
    assert disk.read(names[0]) == bytes(1000)
    disk.write(names[3], bytes(1000))
    assert sorted(path.name for path in folder.iterdir()) == [names[0], names[2], names[3], "notes.txt"]
    monkeypatch.setenv("MCALLOC_CACHE_MB", "lots")
    with pytest.raises(mc.InputError, match="MCALLOC_CACHE_MB"):
        disk.write(names[0], b"")
