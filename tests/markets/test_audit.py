"""A custom market's truth is checked against its draws, and honest markets pass however wild they are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcalloc as mc
from mcalloc.studies.arguments import assets_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
EQUAL = mc.Strategy(mc.EqualWeight())


class Claimed(mc.AbstractMarket):
    """Draws standard Student-t noise, with a crash at this chance, and claims any moments."""

    mean: np.ndarray
    cov: np.ndarray
    dof: float = 1e4
    chance: float = 0.0

    def init(self, key):
        return ()

    def step(self, key, state):
        noise, crash = jax.random.split(key)
        row = jax.random.t(noise, self.dof, (3,)) * jnp.sqrt(1 - 2 / self.dof)
        return state, row - 100.0 * jax.random.bernoulli(crash, self.chance)

    def truth(self, state):
        return self.mean - 100 * self.chance, self.cov + 100**2 * self.chance * (1 - self.chance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mean", "cov", "cause"),
    [
        ([0, 0, 0], np.diag([1, 0.25, 1]), r"asset 1 has (1\.9|2).* times the volatility"),
        ([0, 0, 0.5], np.eye(3), r"asset 2 averages -0\.[45]\d* volatilities"),
        ([0, 0, 0], 0.3 * np.eye(3) + 0.7, "assets 0 and 1, which depends on correlations"),
        ([0, 0, 0], 1.3 * np.eye(3) - 0.3, "the sum of all assets"),
    ],
)
def test_a_truth_that_the_draws_rule_out_is_refused(mean, cov, cause):
    with pytest.raises(mc.InputError, match=f"Claimed.truth disagrees with step.*{cause}"):
        mc.opportunity_cost(Claimed(np.array(mean, float), cov), EQUAL, 20, 1)


def test_risk_that_never_shows_warns_once():
    market = Claimed(np.zeros(3), 25 * np.eye(3))
    with pytest.warns(UserWarning, match=r"asset 0 has 0\.2 times the volatility"):
        assets_of(market)
    assert assets_of(market) == [0, 1, 2]


@pytest.mark.parametrize(("dof", "chance"), [(1e4, 0.0), (4.0, 0.0), (2.05, 0.0), (1e4, 0.002), (3.0, 0.05)])
def test_fat_tails_and_crashes_pass(dof, chance):
    assert assets_of(Claimed(np.zeros(3), np.eye(3), dof, chance)) == [0, 1, 2]


class Regimes(mc.AbstractMarket):
    """Two copies of one asset, and cash. Regimes differ a hundredfold and seldom change."""

    def init(self, key):
        return jax.random.bernoulli(key, 0.1)

    def step(self, key, wild):
        draw, coin = jax.random.split(key)
        row = self.truth(wild)[0] + self.scales(wild) * self.noise(draw)
        return wild ^ jax.random.bernoulli(coin, 0.01), row

    def truth(self, wild):
        return jnp.full(3, jnp.where(wild, -0.5, 0.01)), jnp.outer(self.scales(wild), self.scales(wild))

    def scales(self, wild):
        return jnp.where(wild, 1, 0.01) * jnp.array([1, 1, 0])

    def noise(self, key):
        return jax.random.normal(key)


def test_regimes_and_riskless_portfolios_pass():
    assert assets_of(Regimes()) == [0, 1, 2]


def test_noise_from_numpy_is_named():
    class Frozen(Regimes):
        def noise(self, key):
            return np.random.default_rng(0).normal()

    with pytest.raises(mc.InputError, match=r"Frozen\.step draws the same noise.*np\.random"):
        mc.simulate(Frozen(), EQUAL, 20)
