"""The bootstrap's runs, and the sizes at which its repeated rows would mislead."""

import jax
import numpy as np
import pytest

import mcalloc as mc
from benchmarks.reference import markets as reference_markets
from benchmarks.reference import rules as reference_rules
from benchmarks.reference import studies as reference
from mcalloc.markets.resampling import optimal_block_length, repeat_bias

TRUTH = reference_markets.equicorrelated(48, 0.5, (1, 4), 0.6)


def gaussian_history(seed, n_periods=312):
    return np.random.default_rng(seed).multivariate_normal(TRUTH.mean, TRUTH.cov, n_periods)


def clustered(n_periods, seed):
    market = reference_markets.garch_market(np.zeros(3), np.eye(3), 0.08, 0.9, 0.0, 0.0, 30)
    return market.draw(np.random.default_rng(seed), (), n_periods)[0]


@pytest.mark.parametrize("n_obs", [52, 104, 156])
def test_a_size_that_repeats_distort_is_refused_with_one_that_will_do(n_obs):
    market = mc.BootstrapMarket(gaussian_history(0))
    with pytest.raises(mc.InputError, match=r"overstate.*use 2\d\d rows or more"):
        market.require_size(n_obs)
    market.require_size(300)
    mc.BootstrapMarket(gaussian_history(0), max_bias=None).require_size(n_obs)


@pytest.mark.parametrize(
    ("n_periods", "n_assets", "n_obs"), [(1500, 10, 63), (660, 9, 40), (312, 48, 40), (150, 4, 30)]
)
def test_ordinary_sizes_are_allowed(n_periods, n_assets, n_obs):
    assert repeat_bias(n_obs, n_periods, n_assets, n_periods ** (1 / 3)) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("n_obs", [156, 312])
def test_the_stated_bias_is_the_simulated_one(n_obs):
    rule = [reference_rules.Strategy(lambda mean, cov: reference_rules.mean_variance(mean, cov, 0.5))]
    ratios = []
    for seed in range(12):
        resampled = reference_markets.bootstrap_market(gaussian_history(seed), 7)
        markets = resampled, reference_markets.gaussian_market(*resampled.truth)
        costs = [reference.opportunity_cost(m, rule, [n_obs], 0.5, 150, seed=seed).mean.item() for m in markets]
        ratios.append(costs[0] / costs[1])
    assert np.mean(ratios) - 1 == pytest.approx(repeat_bias(n_obs, 312, 48, 7), abs=0.07)


@pytest.mark.parametrize("seed", range(4))
def test_the_block_length_matches_arch(seed):
    theirs = pytest.importorskip("arch.bootstrap").optimal_block_length
    series = np.abs(clustered(100 * 3**seed, seed)).mean(axis=1)
    assert optimal_block_length(series) == pytest.approx(theirs(series)["stationary"].item())


def test_default_runs_keep_the_clustering():
    def memory(rows):
        sizes = np.abs(rows).mean(axis=1)
        return np.mean([np.corrcoef(sizes[lag:], sizes[:-lag])[0, 1] for lag in range(5, 21)])

    history = clustered(3000, 0)
    path = np.asarray(mc.BootstrapMarket(history).sample(jax.random.key(0), 60_000))
    assert memory(path) > 0.7 * memory(history) > 0.02
    assert mc.BootstrapMarket(gaussian_history(0, 1000)).block_length == 10
