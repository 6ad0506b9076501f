import json
import socket

import jax
import numpy as np
import pytest

import mcalloc as mc
from mcalloc.engine import kernels

WORK = """
import json, sys, jax, numpy as np
if len(sys.argv) > 1:
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.distributed.initialize(
        address, 2, int(sys.argv[2]), coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
import mcalloc as mc
strategy = mc.Strategy(mc.MinVariance())
costs = mc.opportunity_cost(mc.GaussianMarket.equicorrelated(4), strategy, [12, 30], 0.5, 3001).summary()
returns = np.random.default_rng(0).normal(0, 0.03, (230, 30))
weights = mc.backtest(returns, strategy, 61).weights()
figures = [*costs[["cost", "std_error", "median"]].to_numpy().ravel(), *weights.iloc[::9, 0]]
print(json.dumps([jax.device_count(), figures]))
"""
ON_CPU = {"JAX_PLATFORMS": "cpu"}


def parsed(output):
    return json.loads(output.splitlines()[-1])


@pytest.fixture(scope="module")
def on_one_device(python, output_of):
    return parsed(output_of(python(WORK, **ON_CPU)))[1]


@pytest.mark.slow
def test_several_devices_give_the_same_results(python, output_of, on_one_device):
    for _ in ("compiled", "loaded from disk"):
        n_devices, figures = parsed(output_of(python(WORK, JAX_NUM_CPU_DEVICES="3", **ON_CPU)))
        assert n_devices == 3
        np.testing.assert_allclose(figures, on_one_device, rtol=1e-10)


@pytest.mark.slow
def test_a_single_call_runs_on_the_default_device(python, output_of):
    code = """
    import jax
    from mcalloc import engine
    from mcalloc.core.arrays import safe_sqrt
    from mcalloc.engine import kernels
    for device in 2 * jax.devices():
        with jax.default_device(device):
            kernel, operands = kernels.stage(safe_sqrt, 4.0)
            (result,) = engine.in_order([lambda: kernel(operands)])
        print(result.device.id, result.item())
        if device.id:
            kernels.forget_kernels()
    """
    assert output_of(python(code, JAX_NUM_CPU_DEVICES="2", **ON_CPU)).split() == 2 * ["0", "2.0", "1", "2.0"]


@pytest.mark.slow
def test_two_processes_give_the_same_results(python, output_of, on_one_device):
    try:
        on_loopback = socket.gethostbyname(socket.gethostname()).startswith("127.")
    except OSError:
        on_loopback = False
    if not on_loopback:
        pytest.skip("the processes would talk over the host's own address, which is not loopback")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    processes = [python(WORK, port, rank, **ON_CPU) for rank in range(2)]
    try:
        results = [parsed(output_of(process)) for process in processes]
    finally:
        for process in processes:
            process.kill()
    for n_devices, figures in results:
        assert n_devices == 2
        np.testing.assert_allclose(figures, on_one_device, rtol=1e-10)


def simulation(n_assets, rule, estimator):
    market, strategy = mc.GaussianMarket.equicorrelated(n_assets), mc.Strategy(rule, estimator)
    return mc.opportunity_cost(market, strategy, 70, 0.5, 301).summary()[["cost", "std_error"]].to_numpy()


def backtest(n_assets, rule, estimator):
    returns = np.random.default_rng(0).normal(0, 0.03, (130, n_assets))
    return mc.backtest(returns, mc.Strategy(rule, estimator), 50).weights().to_numpy()


CASES = [
    (simulation, 8, mc.MeanVariance(0.5), mc.Bayes()),
    (simulation, 30, mc.MinVariance(), mc.QuadraticInverse()),
    (backtest, 30, mc.MinVariance((0, 0.1)), mc.LedoitWolf()),
    (backtest, 100, mc.MinVariance(), mc.LedoitWolf()),
]


@pytest.mark.parametrize(
    ("study", "n_assets", "rule", "estimator"),
    [*(pytest.param(*case, marks=pytest.mark.slow) for case in CASES[:-1]), CASES[-1]],
)
def test_the_gpu_layout_gives_the_same_answers_and_lowers_for_cuda(monkeypatch, study, n_assets, rule, estimator):
    with mc.configure(layout="cpu"):
        expected = study(n_assets, rule, estimator)
    calls, run = [], kernels.Kernel.__call__
    monkeypatch.setattr(kernels.Kernel, "__call__", lambda *call: calls.append(call) or run(*call))
    with mc.configure(layout="gpu", block_size=96):
        np.testing.assert_allclose(study(n_assets, rule, estimator), expected, rtol=1e-9, atol=1e-11)

    kernel, operands = calls[0]
    with jax.enable_x64(True):
        module = jax.export.export(jax.jit(kernel.traceable), platforms=["cuda"])(*operands).mlir_module()
    assert "@lapack" not in module
    factorisations = [line for line in module.splitlines() if "cusolver" in line or "stablehlo.cholesky" in line]
    assert bool(factorisations) == (n_assets > 24)
    # The truth is factorised once, but each sample's matrix is one of a batch.
    assert n_assets <= 24 or any("tensor<96x" in line for line in factorisations)


@pytest.mark.slow
def test_float32_is_close_and_keeps_full_precision_products(monkeypatch):
    expected = simulation(*CASES[1][1:])
    calls, run = [], kernels.Kernel.__call__
    monkeypatch.setattr(kernels.Kernel, "__call__", lambda *call: calls.append(call) or run(*call))
    with mc.configure(precision="float32"):
        narrow = simulation(*CASES[1][1:])
    assert 0 < np.abs(narrow / expected - 1).max() < 1e-4
    with jax.enable_x64(True):
        module = jax.export.export(jax.jit(calls[0][0].traceable), platforms=["cuda"])(*calls[0][1]).mlir_module()
    products = [line for line in module.splitlines() if "dot_general" in line and "xf32" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.slow
def test_batched_solves_never_hang(python, output_of):
    """At these sizes, two plain batched LAPACK calls deadlock some versions of JAX on two cores."""
    code = """
    import jax, jax.numpy as jnp, numpy as np, mcalloc as mc
    class Own(mc.AbstractRule):
        def allocate(self, moments):
            return jnp.linalg.solve(moments.cov, moments.ones) + jnp.linalg.solve(2 * moments.cov, moments.mean)
    first, second = mc.Strategy(mc.MinVariance()), mc.Strategy(mc.MeanVariance(1), mc.QuadraticInverse())
    for count, n in ((300, 48), (2000, 8)):
        stack = np.random.default_rng(0).normal(size=(count, 60, n))
        hosted = mc.allocate(stack, first)
        assert np.isfinite(mc.allocate(stack, mc.Strategy(Own()))).all()
        with jax.enable_x64(True):
            own, other = jax.jit(jax.vmap(lambda x: (first(x).weights, second(x).weights)))(stack)
            print(np.allclose(own, hosted) and np.isfinite(other).all())
    """
    assert output_of(python(code)).split() == ["True", "True"]
