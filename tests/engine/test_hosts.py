"""Containers, batch systems, forked pools, other backends and Ctrl-C."""

import os
import signal

import jax
import numpy as np
import psutil
import pytest

import mcalloc as mc
from mcalloc import engine
from mcalloc.core.arrays import safe_sqrt
from mcalloc.engine import limits

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

# The process's groups, the mounts under a folder, and the files there. Each leaves 0.6 GB and 1.5 cores.
VERSION_1 = {
    "memory.limit_in_bytes": 10**9,
    "memory.usage_in_bytes": 5 * 10**8,
    "memory.stat": "total_inactive_file 100000000",
}
VERSION_2 = {"memory.max": 10**9, "memory.current": 5 * 10**8, "memory.stat": "anon 7\ninactive_file 100000000"}
HOSTS = {
    "Docker": ("0::/", ["/ {}/all rw - cgroup2 cgroup2 rw"], {"all": VERSION_2 | {"cpu.max": "150000 100000"}}),
    "SLURM, with its limits on a parent": (
        "0::/job/step",
        ["/ {}/all rw shared:9 - cgroup2 cgroup2 rw"],
        {
            "all/job": VERSION_2 | {"cpu.max": "150000 100000"},
            "all/job/step": {"memory.max": "max", "memory.current": 1, "cpu.max": "max 100000"},
        },
    ),
    "Docker on version 1": (
        "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/",
        ["/docker/a {}/memory ro - cgroup cgroup rw,memory", "/docker/a {}/cpu ro - cgroup cgroup rw,cpu,cpuacct"],
        {"memory": VERSION_1, "cpu": {"cpu.cfs_quota_us": 150000, "cpu.cfs_period_us": 100000}},
    ),
}


@pytest.fixture
def large_host(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    memory = psutil.virtual_memory()._replace(available=10**12)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    limits._cpu_quota.cache_clear()
    yield tmp_path
    limits._cpu_quota.cache_clear()


@pytest.mark.parametrize("host", HOSTS)
def test_control_groups_limit_memory_and_threads(large_host, host):
    groups, mounts, folders = HOSTS[host]
    (large_host / "cgroup").write_text(groups)
    (large_host / "mountinfo").write_text("\n".join(f"1 2 0:3 {mount.format(large_host)}" for mount in mounts))
    for folder, files in folders.items():
        (large_host / folder).mkdir(parents=True)
        for name, value in files.items():
            (large_host / folder / name).write_text(f"{value}\n")
    assert engine.current_settings().n_threads == 2
    with pytest.raises(mc.InputError, match=r"0\.8 GB of memory, and 0\.6 GB is free"):
        engine.require_memory(1e8, "this", "ask for less")


@pytest.mark.usefixtures("large_host")
def test_without_control_groups_the_machine_is_the_limit():
    assert (limits.usable_cores(), limits.free_memory()) == (64, 10**12)


@pytest.mark.parametrize("backend", ["METAL", "tpu"])
def test_a_backend_without_float64_is_refused(monkeypatch, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    with pytest.raises(mc.McallocError, match=f"{backend}.*float64.*JAX_PLATFORMS=cpu"):
        engine.call(safe_sqrt, np.ones((1, 2, 3, 4)))


@posix_only
@pytest.mark.slow
def test_a_forked_pool_is_told_to_spawn(python, output_of):
    code = """
    import multiprocessing, numpy as np, mcalloc as mc
    returns = np.random.default_rng(0).normal(size=(9, 2))
    def work(direct):
        return mc.PlugIn()(returns).mean if direct else mc.estimate(returns, mc.PlugIn()).mean
    work(False)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for direct in (False, True):
            try:
                pool.apply(work, [direct])
            except mc.McallocError as error:
                print(error)
    """
    assert output_of(python(code)).count('get_context("spawn")') == 2


@posix_only
@pytest.mark.parametrize("start", ["run()", "list(engine.in_order([run] * 9))"])
@pytest.mark.slow
def test_ctrl_c_ends_a_process_whose_kernel_never_would(python, start):
    code = f"""
    import atexit, jax, signal, threading, numpy as np
    atexit.register(print, "tidied")
    from mcalloc import engine
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def loop(x):
        return jax.lax.while_loop(lambda x: x[0] > 0, lambda x: 2 + jax.numpy.sin(x), x)
    def run():
        return engine.call(loop, np.ones(60_000))
    with engine.tracing_once():
        engine.call(loop, np.zeros(60_000))
        threading.Timer(0.3, print, ["running"], dict(flush=True)).start()
        {start}
    """
    with python(code) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT, errors
    assert errors.endswith("KeyboardInterrupt\n")
    assert output == "tidied\n"


def test_an_abandoned_run_holds_nothing(python, output_of):
    code = """
    import threadpoolctl
    from mcalloc import engine
    before = threadpoolctl.threadpool_info()
    abandoned = engine.in_order([int])
    next(abandoned)
    nested = engine.in_order([lambda: sum(engine.in_order([lambda: 1] * 3))] * 20)
    print(sum(nested), threadpoolctl.threadpool_info() == before)
    """
    assert output_of(python(code, OPENBLAS_NUM_THREADS="2")).split() == ["60", "True"]
