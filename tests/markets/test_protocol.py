"""A user's own market, and the streams that every market draws from."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.markets import world as world_module
from mcalloc.sample.plan import Form, SamplePlan
from mcalloc.studies.arguments import rng_from

PLAIN = mc.GaussianMarket.equicorrelated(3)
HISTORY = np.random.default_rng(0).multivariate_normal(PLAIN.mean, PLAIN.cov, 200)
SAMPLE = {"sample": mc.Strategy(mc.MeanVariance(1))}


class Clock(mc.AbstractMarket):
    """Row t is t × speed, exactly."""

    speed: float

    def init(self, key):
        return 0

    def step(self, key, time):
        return time + 1.0, self.truth(time)[0]

    def truth(self, time):
        return jnp.full(2, time * self.speed), (1 + time) * jnp.eye(2)


class Independent(mc.AbstractMarket):
    mean: np.ndarray
    cov: np.ndarray

    def init(self, key):
        return None

    def step(self, key, state):
        return state, self.mean + mc.linalg.cholesky(self.cov) @ jax.random.normal(key, self.mean.shape)

    def truth(self, state):
        return self.mean, self.cov


def drawn(market, form, n_obs, largest=None):
    def draw(market, rng):
        sample, truth = market.world(rng.fold(0)).samples(rng.fold(1), SamplePlan(form), largest or jnp.int32(40))(
            n_obs
        )
        return sample.mean, sample.cov, truth.mean, truth.cov

    return jax.jit(draw)(market.canonical(len(market.assets)), rng_from(0))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("form", "largest"), [(Form.KEPT_ROWS, None), (Form.SUMS, None), (Form.SUMS, 300), (Form.EXACT_ROWS, None)]
)
def test_the_truth_is_that_of_the_row_after_the_sample(form, largest):
    mean, cov, true_mean, true_cov = drawn(Clock(2.0), form, 11, largest)
    np.testing.assert_allclose([mean[0], cov[0, 0], true_mean[0], true_cov[0, 0]], [10, 40, 22, 12])


def test_defaults_follow_from_the_three_methods():
    market = Clock(2.0)
    assert (market.assets, market.fit_size, market.history, market.moving) == ([0, 1], None, None, True)
    assert "Clock" in market.description
    np.testing.assert_allclose(market.sample(jax.random.key(0), 3), [[0, 0], [2, 2], [4, 4]])
    times = np.arange(1024)
    np.testing.assert_allclose(market.mean, 2 * times.mean())
    np.testing.assert_allclose(market.cov, (1 + times.mean()) * np.eye(2) + 4 * times.var())


@pytest.mark.slow
def test_an_own_market_has_the_exact_cost_and_takes_names_from_its_fields():
    market = Independent(pd.Series(PLAIN.mean, list("abc")), PLAIN.cov)
    assert market.assets == list("abc")
    own, exact = (mc.opportunity_cost(m, SAMPLE, 40, 1, n_reps=20_000).summary().iloc[0] for m in (market, PLAIN))
    assert abs(own["cost"] - exact["cost"]) < 5 * np.hypot(own["std_error"], exact["std_error"])


class Regimes(mc.AbstractMarket):
    covs: np.ndarray
    switch: float

    def init(self, key):
        return jax.random.bernoulli(key).astype(int)

    def step(self, key, regime):
        draw, coin = jax.random.split(key)
        row = jax.random.multivariate_normal(draw, *self.truth(regime))
        return jnp.where(jax.random.bernoulli(coin, self.switch), 1 - regime, regime), row

    def truth(self, regime):
        return jnp.array([0.004, 0.008]), self.covs[regime]


REGIMES = Regimes(np.array([np.diag([0.02, 0.05]), np.diag([0.08, 0.03])]) ** 2, 0.01)
SAFEST = {"safest": mc.Strategy(mc.MinVariance(), mc.Exponential(20))}
STUDIES = {
    "simulate": lambda: mc.simulate(REGIMES, SAFEST, 40, n_reps=200),
    "breakdown": lambda: mc.cost_breakdown(REGIMES, SAFEST, 40, 5, n_reps=200),
    "loss": lambda: mc.estimation_loss(REGIMES, mc.LedoitWolf(), 40, n_reps=200),
    "frontier": lambda: mc.frontier_study(REGIMES, mc.LedoitWolf(), 40, n_reps=200),
    "tune": lambda: mc.tune(REGIMES, SAFEST["safest"], 100, 50, n_reps=200),
    "backtest": lambda: mc.simulate_backtest(REGIMES, SAFEST, 20, 40, 50),
}


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_a_market_with_regimes_works_in_every_study(study):
    result = STUDIES[study]()
    assert "Regimes" in result.caption
    assert np.isfinite(result.summary().select_dtypes("number").to_numpy(float)).mean() > 0.6


def test_a_subclass_of_a_built_in_is_honoured():
    class Doubled(mc.GaussianMarket):
        def step(self, key, state):
            state, row = super().step(key, state)
            return state, 2 * row

        def truth(self, state):
            return 2 * self.mean, 4 * self.cov

    market = Doubled(PLAIN.mean, PLAIN.cov)
    assert (market.gaussian, market.fixed, market.moving) == (False, False, True)
    assert "Doubled" in market.description
    np.testing.assert_allclose(market.sample(jax.random.key(0), 5000).var(axis=0), 4 * np.diag(PLAIN.cov), rtol=0.12)


@pytest.mark.parametrize(("name", "remedy"), [("sample", "override step"), ("mean", "pass them to the constructor")])
def test_an_override_that_no_study_would_use_is_refused(name, remedy):
    replacement = {"sample": lambda self, key, n_obs: jnp.zeros((n_obs, 3)), "mean": property(lambda self: np.ones(3))}
    market = type(mc.GaussianMarket)("Own", (mc.GaussianMarket,), {name: replacement[name], "__module__": __name__})
    with pytest.raises(mc.InputError, match=remedy):
        mc.opportunity_cost(market(PLAIN.mean, PLAIN.cov), SAMPLE, 40, 1)


@pytest.mark.parametrize(
    ("method", "wrong", "cause"),
    [
        ("step", lambda self, key, time: (jnp.zeros(2), time), "shaped like the one from init"),
        ("step", lambda self, key, time: jnp.zeros(2), r"\(state, one row of returns\)"),
        ("step", lambda self, key, time: (time, jnp.zeros(3)), "truth has 2 assets"),
        ("truth", lambda self, time: (jnp.zeros(2), jnp.ones(2)), r"cov \(N, N\)"),
    ],
)
def test_a_method_with_the_wrong_result_is_named(method, wrong, cause):
    market = type(Clock)("Wrong", (Clock,), {method: wrong, "__module__": __name__})(1.0)
    with pytest.raises(mc.InputError, match=f"Wrong.{method}.*{cause}"):
        market.sample(jax.random.key(0), 3)


BUILT_IN = {
    "gaussian": PLAIN,
    "student": mc.StudentTMarket(PLAIN.mean, PLAIN.cov, 9),
    "bootstrap": mc.BootstrapMarket(HISTORY, block_length=4),
    "posterior": mc.PosteriorMarket(mc.NIW(PLAIN.mean, 4, PLAIN.cov, 15)),
    "garch": mc.GarchMarket(PLAIN.mean, PLAIN.cov, 0.1, 0.8, 0.05, 0.9),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gaussian", "student", "bootstrap", "posterior"])
def test_a_built_in_step_draws_from_its_truth(name):
    market = BUILT_IN[name]

    def whitened(key):
        first, second = jax.random.split(key)
        state = market.init(first)
        mean, cov = market.truth(state)
        return mc.linalg.solve_lower(mc.linalg.cholesky(cov), (market.step(second, state)[1] - mean)[:, None])[:, 0]

    shocks = np.asarray(jax.jit(jax.vmap(whitened))(jax.random.split(jax.random.key(0), 40_000)))
    np.testing.assert_allclose(shocks.T @ shocks / len(shocks), np.eye(3), atol=0.05)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "name", ["gaussian", "bootstrap", *(pytest.param(x, marks=pytest.mark.slow) for x in ("student", "garch"))]
)
def test_no_speed_constant_changes_a_draw(name, monkeypatch):
    exact = drawn(BUILT_IN[name], Form.EXACT_ROWS, 37)
    monkeypatch.setattr(world_module, "ROWS_KEPT", 41)
    for chunk, form in [(5, Form.KEPT_ROWS), (16, Form.SUMS)]:
        monkeypatch.setattr(world_module, "rows_per_chunk", lambda _, chunk=chunk: chunk)
        for ours, theirs in zip(drawn(BUILT_IN[name], form, 37), exact, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.slow
def test_another_market_of_the_same_shape_compiles_nothing(compilations):
    other = mc.GaussianMarket.fit(pd.DataFrame(HISTORY, columns=list("xyz")))
    assert other.fit_size == 200
    np.testing.assert_array_equal(other.history, HISTORY)
    mc.opportunity_cost(PLAIN, SAMPLE, 40, 1, n_reps=100)
    compilations.clear()
    assert "200 periods" in str(mc.opportunity_cost(other, SAMPLE, 40, 1, n_reps=100))
    assert compilations == []
