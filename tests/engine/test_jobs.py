import itertools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import threadpoolctl

import mcalloc as mc
from mcalloc import engine
from mcalloc.engine import progress


class Waves(engine.Task):
    offset: float

    def start(self):
        def trial(index, _):
            values = self.offset + jnp.stack([jnp.sin(index), jnp.sin(index) + jnp.cos(2.0 * index), index / 7])
            statuses = jnp.array([0, 0, 1]) * (index % 5 == 0)
            return jnp.stack([values, values]), jnp.stack([statuses, jnp.full(3, engine.UNUSED)])

        return trial


def job(count, offset=0.0):
    return engine.Job(Waves(offset), count, width=4, work=1e5, item_size=6)


@pytest.mark.parametrize("settings", [{}, {"threads": 1, "block_size": 1}, {"threads": 3, "block_size": 7}])
def test_tallies_match_numpy_however_the_work_is_split(settings):
    index = np.arange(20_011)
    values = 1e6 + np.stack([np.sin(index), np.sin(index) + np.cos(2.0 * index)])
    with mc.configure(**settings):
        (tally,) = engine.tally([job(len(index), 1e6)], "")
    np.testing.assert_allclose(tally.mean, [*values.mean(axis=1), 1e6 + index[index % 5 > 0].mean() / 7], rtol=1e-14)
    np.testing.assert_allclose(tally.std_error[:2] ** 2, values.var(axis=1, ddof=1) / len(index), rtol=1e-8)
    np.testing.assert_allclose(tally.draws[:2], values, rtol=1e-15)
    assert tally.failures.tolist() == [0, 0, 4003]
    assert [tally.reason(0), tally.reason(2)] == ["", mc.Status.SINGULAR.message]


def test_kept_draws_stop_growing():
    (tally,) = engine.tally([job(300_000)], "")
    assert (tally.n_items, tally.draws.shape) == (300_000, (3, 100_000))


def test_calls_from_several_threads_agree_and_leave_the_host_as_it_was():
    (expected,) = engine.tally([job(50_000)], "")
    pools = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: engine.tally([job(50_000)], "")[0].mean, range(8)))
    np.testing.assert_array_equal(results, [expected.mean] * 8)
    assert threadpoolctl.threadpool_info() == pools
    assert jnp.zeros(1).dtype == jnp.float32
    assert jax.config.jax_default_matmul_precision is None


def test_an_interrupt_stops_an_endless_run():
    started = []

    def call():
        started.append(1)
        if len(started) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), mc.configure(threads=2):
        list(engine.in_order(itertools.repeat(call)))
    assert len(started) < 20


def test_a_long_run_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    with mc.configure(progress=True):
        engine.tally([job(100_000)], "counting")
    assert "counting" in capsys.readouterr().err


@pytest.mark.parametrize("settings", [{"threads": 0}, {"layout": "tpu"}, {"precision": "float16"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(mc.InputError, match=next(iter(settings))), mc.configure(**settings):
        pass
