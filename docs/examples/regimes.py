"""A market of your own: calm spells and storms, in which a short memory pays."""

import jax
import jax.numpy as jnp
import numpy as np

import mcalloc as mc


class Regimes(mc.AbstractMarket):
    means: jax.Array  # (regimes, N)
    covs: jax.Array  # (regimes, N, N)
    switch: float  # the chance, each period, that the regime changes

    def init(self, key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(key).astype(int)

    def step(self, key: jax.Array, regime: jax.Array) -> tuple[jax.Array, jax.Array]:
        draw, coin = jax.random.split(key)
        row = jax.random.multivariate_normal(draw, *self.truth(regime))
        return jnp.where(jax.random.bernoulli(coin, self.switch), 1 - regime, regime), row

    def truth(self, regime: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.means[regime], self.covs[regime]


calm, storm = np.diag([0.02, 0.03, 0.04]) ** 2, np.diag([0.10, 0.06, 0.04]) ** 2
market = Regimes(np.full((2, 3), 0.005), np.stack([calm, storm]), switch=0.01)
print("long-run volatility", np.sqrt(np.diag(market.cov)).round(3))

strategies = {f"half-life {h}": mc.Strategy(mc.MinVariance(), mc.Exponential(h)) for h in (10, 1000)}
print(mc.opportunity_cost(market, strategies, n_obs=200, risk_aversion=5, n_reps=2000).summary())
