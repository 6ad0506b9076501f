import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcalloc as mc

PLAIN = mc.GaussianMarket.equicorrelated(3)
HISTORY = np.random.default_rng(0).multivariate_normal(PLAIN.mean, PLAIN.cov, 200)
MARKETS = {
    "gaussian": PLAIN,
    "student": mc.StudentTMarket(PLAIN.mean, PLAIN.cov, 9),
    "bootstrap": mc.BootstrapMarket(HISTORY, block_length=4),
    "posterior": mc.PosteriorMarket(mc.NIW(PLAIN.mean, 4, PLAIN.cov, 15)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MARKETS)
def test_draws_have_the_stated_moments(name):
    market = MARKETS[name]
    samples = jax.jit(jax.vmap(lambda key: market.sample(key, 11)))(jax.random.split(jax.random.key(0), 40_000))
    assert (samples.shape, samples.dtype) == ((40_000, 11, 3), np.float32)
    rows, scales = np.asarray(samples, float).reshape(-1, 3), np.sqrt(np.diag(market.cov))
    np.testing.assert_allclose((rows.mean(axis=0) - market.mean) / scales, 0, atol=0.015)
    np.testing.assert_allclose((np.cov(rows.T) - market.cov) / np.outer(scales, scales), 0, atol=0.02)


def test_the_equicorrelated_family():
    np.testing.assert_allclose(PLAIN.cov, [[1, 1.25, 2], [1.25, 6.25, 5], [2, 5, 16]])
    np.testing.assert_allclose(PLAIN.mean, [0.85, 2.5, 4.6])
    assert PLAIN.certainty_equivalent(np.array([0.5, 0.5, 0]), 2) == pytest.approx(1.675 - 2.4375)


def test_bootstrap_runs_are_geometric_across_chunks():
    market = mc.BootstrapMarket((np.arange(1000.0)[:, None] - 500) / 4096, block_length=20)
    rows = np.asarray(market.sample(jax.random.key(1), 80_000))[:, 0]
    jumps = np.diff(4096 * rows) % 1000 != 1
    np.testing.assert_allclose(np.append(jumps, False).reshape(-1, 8).mean(axis=0), 1 / 20, atol=0.01)


def test_fit_shrinks_by_default_keeps_labels_and_says_so(make_returns):
    returns = make_returns(60, 5)
    market = mc.GaussianMarket.fit(returns)
    pd.testing.assert_frame_equal(market.cov, mc.estimate(returns, mc.QuadraticInverse()).cov)
    assert 0 < market.mean.std() < returns.mean().std()
    assert "BayesStein and QuadraticInverse" in market.description
    pd.testing.assert_series_equal(mc.GaussianMarket.fit(returns, mc.PlugIn()).mean, returns.mean())


def test_a_covariance_is_aligned_to_the_means_names():
    cov = pd.DataFrame([[4.0, 1], [1, 9]], ["b", "a"], ["b", "a"])
    assert mc.GaussianMarket(pd.Series({"a": 0.1, "b": 0.2}), cov).cov.to_numpy().tolist() == [[9, 1], [1, 4]]


@pytest.mark.parametrize(("dof", "low", "high"), [(4, 3.5, 4.6), (np.inf, 40, 201)])
def test_fit_recovers_the_tails(dof, low, high):
    returns = stats.multivariate_t(PLAIN.mean, PLAIN.cov, dof).rvs(3000, random_state=0)
    assert low < mc.StudentTMarket.fit(returns).dof < high


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: mc.StudentTMarket(PLAIN.mean, PLAIN.cov, 2), "dof must be above 2"),
        (lambda: mc.GaussianMarket([0, 0], [[1, 1], [1, 1]]), "positive definite"),
        (lambda: mc.GaussianMarket([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: mc.GaussianMarket([0, np.nan], np.eye(2)), "NaN"),
        (lambda: mc.GaussianMarket([0, 0, 0], np.eye(2)), r"\(N, N\)"),
        (lambda: mc.GaussianMarket.fit(HISTORY[:3], mc.PlugIn()), "singular"),
        (lambda: mc.BootstrapMarket(HISTORY[:3]), "singular"),
        (lambda: mc.BootstrapMarket(HISTORY[:, [0, 0, 1]]), "duplicated"),
    ],
)
def test_impossible_markets_are_refused(make, cause):
    with pytest.raises(mc.McallocError, match=cause):
        make()


class Independent(mc.AbstractMarket):
    means: jax.Array
    volatilities: jax.Array

    def init(self, key):
        return jax.random.bernoulli(key)

    def step(self, key, state):
        return state, self.means + self.volatilities * jax.random.normal(key, (2,))

    def truth(self, state):
        return self.means, jnp.diag(self.volatilities**2)


def test_fields_that_name_the_assets_in_different_orders_are_refused():
    means, volatilities = pd.Series({"a": 0.01, "b": 0.02}), pd.Series({"b": 0.2, "a": 0.1})
    with pytest.raises(mc.InputError, match="means and volatilities have the same labels in different orders"):
        mc.simulate(Independent(means, volatilities), mc.Strategy(mc.EqualWeight()), 20)
    assert Independent(means, volatilities.reindex(means.index)).assets == ["a", "b"]


def test_a_branch_on_the_state_in_truth_says_what_to_do():
    class Branching(Independent):
        def truth(self, state):
            return self.means, jnp.eye(2) * (2 if state else 1)

    with pytest.raises(mc.InputError, match=r"Branching\.truth .* jnp\.where"):
        mc.simulate(Branching(np.zeros(2), np.ones(2)), mc.Strategy(mc.EqualWeight()), 20)
