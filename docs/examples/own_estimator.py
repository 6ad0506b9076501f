"""Write a covariance estimator, and price and backtest it beside the built-in ones."""

import jax
import jax.numpy as jnp

import mcalloc as mc


class Winsorised(mc.AbstractCovariance):
    """The covariance after clipping each return to `limit` standard deviations."""

    limit: float = 2.5

    def covariance(self, sample: mc.Sample) -> jax.Array:
        reach = self.limit * sample.rows.std(axis=0)
        return jnp.cov(jnp.clip(sample.rows - sample.mean, -reach, reach), rowvar=False)


returns = mc.load_panels().sectors.returns
estimators = {"sample": mc.PlugIn(), "Ledoit-Wolf": mc.LedoitWolf(), "winsorised": Winsorised()}
strategies = {name: mc.Strategy(mc.MinVariance(), estimator) for name, estimator in estimators.items()}

market = mc.StudentTMarket.fit(returns)
print(mc.opportunity_cost(market, strategies, n_obs=60, risk_aversion=50).compare("sample"))
print(mc.backtest(returns, strategies, windows=60).compare("sample").to_string())
