"""A user's own market, metric and rule."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Row, Workload
from benchmarks.reference import studies as reference
from benchmarks.reference.core import Array, Moments, Sample, quadratic
from benchmarks.reference.markets import regime_market
from benchmarks.reference.rules import Strategy
from benchmarks.workloads.builders import costs, rolling, simulation
from benchmarks.workloads.histories import histories
from benchmarks.workloads.inputs import Pair, gaussian, strategy, synthetic

_SWITCH = 0.02


class Regimes(mc.AbstractMarket):
    means: jax.Array
    roots: jax.Array  # (regimes, N, N), of the covariances

    def init(self, key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(key).astype(int)

    def step(self, key: jax.Array, regime: jax.Array) -> tuple[jax.Array, jax.Array]:
        draw, coin = jax.random.split(key)
        row = self.means + self.roots[regime] @ jax.random.normal(draw, self.means.shape)
        return jnp.where(jax.random.bernoulli(coin, _SWITCH), 1 - regime, regime), row

    def truth(self, regime: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.means, self.roots[regime] @ self.roots[regime].T


def _regimes(n_assets: int) -> Pair:
    mean, correlation = np.full(n_assets, 0.005), 0.3 + 0.7 * np.eye(n_assets)
    volatilities = np.array([np.linspace(0.02, 0.04, n_assets), np.linspace(0.08, 0.04, n_assets)])
    roots: Any = volatilities[:, :, None] * np.linalg.cholesky(correlation)
    return Pair(Regimes(mean, roots), regime_market(mean, volatilities, correlation, _SWITCH))  # type: ignore[arg-type]


def optimism(decision: Any, truth: Any) -> jax.Array:
    weights = decision.weights
    return (weights @ truth.cov @ weights) / (weights @ decision.moments.cov @ weights)


def own_question(n_assets: int, n_obs: int, n_reps: int) -> Workload:
    market, method = _regimes(n_assets), strategy("minimum variance", "Ledoit-Wolf")

    def trial(sample: Sample, truth: Moments) -> Array:
        moments = method.theirs.estimator(sample)
        weights = method.theirs.rule(*moments)
        return quadratic(truth.cov, weights) / quadratic(moments.cov, weights)

    return simulation(
        lambda: mc.simulate(market.ours, method.ours, n_obs, {"optimism": optimism}, n_reps).summary(),
        "value",
        partial(reference.simulate, market.theirs, trial, (), [n_obs], seed=0),
        n_reps,
        n_obs * n_assets,
    )


class InverseVariance(mc.AbstractRule):
    def allocate(self, moments: Any) -> jax.Array:
        precisions = 1 / jnp.diag(moments.cov)
        return precisions / precisions.sum()


def _inverse_variance(mean: Array, cov: Array) -> Array:
    precisions = 1 / np.diagonal(cov, axis1=-2, axis2=-1)
    return precisions / precisions.sum(axis=-1, keepdims=True)


def own_rule(n_assets: int, count: int, simulated: bool) -> Workload:
    pair = Pair(mc.Strategy(InverseVariance()), Strategy(_inverse_variance))
    if simulated:
        return costs(gaussian(n_assets), [pair], [131], count)
    return rolling(synthetic(131 + count, n_assets), [pair], [131])


ROWS = [
    *(
        Row(f"Own rule, backtest, N={n}, {count:,} dates", partial(own_rule, n, count, False))
        for n, count in ((7, 311), (43, 1_511), (43, 15_013))
    ),
    *(
        Row(f"Own rule, simulation, N=13, {count:,} repetitions", partial(own_rule, 13, count, True))
        for count in (2_003, 20_011, 200_003)
    ),
    *(
        Row(f"Own market and metric, {t} × {n}, {n_reps:,} repetitions", partial(own_question, n, t, n_reps))
        for n, t, n_reps in ((3, 37, 2_003), (11, 83, 10_007), (110, 83, 1_009))
    ),
    *(
        Row(
            f"Simulated backtests on an own market: {paths:,} paths of 173 periods, {n} assets",
            partial(histories, "minimum variance", n, 59, 173, paths, min(paths, 503), kind=_regimes),
        )
        for n, paths in ((3, 101), (11, 503), (11, 5_003))
    ),
]
