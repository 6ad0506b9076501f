"""A researcher's job: a metric of your own, on a market of your own, over a grid.

Crashes are rare, so a short sample often has none. How much shrinkage best guards against the risk that it misses?
"""

import jax
import jax.numpy as jnp
import numpy as np

import mcalloc as mc


class Crashes(mc.AbstractMarket):
    """Gaussian returns, and now and then a crash that hits the calmest assets hardest."""

    volatilities: jax.Array
    losses: jax.Array
    chance: float

    def init(self, key: jax.Array) -> tuple[()]:
        return ()

    def step(self, key: jax.Array, state: tuple[()]) -> tuple[tuple[()], jax.Array]:
        noise, crash = jax.random.split(key)
        row = 0.01 + self.volatilities * jax.random.normal(noise, self.volatilities.shape)
        return state, row - self.losses * jax.random.bernoulli(crash, self.chance)

    def truth(self, state: tuple[()]) -> tuple[jax.Array, jax.Array]:
        jumps = self.chance * (1 - self.chance) * jnp.outer(self.losses, self.losses)
        return 0.01 - self.chance * self.losses, jnp.diag(self.volatilities**2) + jumps


def shortfall(decision: mc.Decision, truth: mc.Moments) -> jax.Array:
    """How far the portfolio's true volatility exceeds the least possible, as a share of that."""
    least = 1 / truth.covariance.solve(truth.ones).sum()
    return jnp.sqrt(decision.weights @ truth.cov @ decision.weights / least) - 1


market = Crashes(np.linspace(0.02, 0.05, 6), np.linspace(0.25, 0.05, 6), chance=0.02)
strategies = mc.grid(lambda a: mc.Strategy(mc.MinVariance(), mc.LedoitWolf(a)), a=np.linspace(0, 1, 11))
result = mc.simulate(market, strategies, n_obs=[24, 120], metrics={"shortfall": shortfall}, n_reps=4000)

table = result.summary()
print(table[["a", "n_obs", "metric", "value", "std_error"]])
for n_obs, rows in table.groupby("n_obs"):
    print(f"Least shortfall at {n_obs} periods: {rows.loc[rows['value'].idxmin(), 'strategy']}")
result.plot().figure.savefig("shortfall.png")
