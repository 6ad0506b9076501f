import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from benchmarks.reference import bayes as reference_bayes
from benchmarks.reference import estimators as reference_estimators
from benchmarks.reference import markets as reference_markets
from benchmarks.reference import rules as reference_rules
from benchmarks.reference import studies as reference

SIZES = np.array([16, 24, 40, 80, 160, 320])


def cells(result, name):
    return result.summary().query("strategy == @name")


@pytest.mark.slow
def test_costs_match_the_exact_and_the_published_values(market, strategies, exact_cost):
    result = mc.opportunity_cost(market, strategies, SIZES, 0.5, 100_000)
    sample, bayes, equal = (cells(result, name) for name in strategies)
    np.testing.assert_allclose(
        exact_cost(market, SIZES), [15.17243, 3.165270, 0.954084, 0.306818, 0.125062, 0.056642], 1e-5
    )
    assert (abs(sample["cost"] - exact_cost(market, SIZES)) < 4 * sample["std_error"]).all()
    published = [0.16871, 0.16561, 0.14512, 0.10354, 0.06638, 0.03943]
    assert (abs(bayes["cost"] - published) < 4 * np.hypot(bayes["std_error"], 0.00015)).all()
    best = market.certainty_equivalent(mc.optimise(market, mc.MeanVariance(0.5)), 0.5)
    np.testing.assert_allclose(equal[["cost", "median"]], best - market.certainty_equivalent(np.full(8, 1 / 8), 0.5))
    assert (equal["std_error"] == 0).all()
    assert list(sample.columns[:6]) == ["strategy", "n_obs", "cost", "std_error", "median", "failures"]


@pytest.mark.slow
@pytest.mark.parametrize("n_assets", [2, 25])
def test_other_code_paths_match_the_exact_value(n_assets, strategies, exact_cost):
    market = mc.GaussianMarket.equicorrelated(n_assets)
    row = mc.opportunity_cost(market, strategies["sample"], 90, 0.5).summary().iloc[0]
    assert abs(row["cost"] - exact_cost(market, 90)) < 4 * row["std_error"]


@pytest.mark.slow
@pytest.mark.parametrize("precision", [{"n_reps": 2000}, {"rel_error": 0.015}])
def test_intervals_cover_the_exact_value(market, strategies, exact_cost, precision):
    results = (mc.opportunity_cost(market, strategies, 40, 0.5, seed=seed, **precision) for seed in range(800))
    rows = pd.concat([result.summary().iloc[:1] for result in results])
    # Four binomial standard errors about 95%.
    assert 0.919 <= (abs(rows["cost"] - exact_cost(market, 40)) < 1.96 * rows["std_error"]).mean() <= 0.981
    assert (rows["std_error"] <= precision.get("rel_error", 1) * rows["cost"]).all()


@pytest.mark.slow
def test_paired_errors_match_the_spread_over_seeds(market, strategies):
    results = [mc.opportunity_cost(market, strategies, 320, 0.5, 500, seed) for seed in range(300)]
    differences = pd.concat([result.compare("sample").iloc[:1] for result in results])
    assert differences["cost_diff"].std() == pytest.approx(differences["std_error"].mean(), rel=0.17)
    assert differences["std_error"].mean() < 0.7 * np.linalg.norm(results[0].summary()["std_error"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_failures_and_heavy_tails_give_no_confident_number(market, strategies, seed):
    result = mc.opportunity_cost(market, strategies, [8, 10, 11, 13, 40], 0.5, 2000, seed)
    sample = cells(result, "sample").set_index("n_obs")
    assert sample.loc[8, "failures"] == 2000
    assert "singular" in sample.loc[8, "note"]
    assert sample["cost"].isna().tolist() == [True, True, True, False, False]
    assert sample["heavy_tailed"].tolist() == [False, True, True, True, False]
    assert sample.loc[10:, "median"].is_monotonic_decreasing
    assert cells(result, "bayes")["cost"].notna().all()
    assert repr(result).index("median") < repr(result).index("failures")


@pytest.mark.parametrize("n_obs", [24, 100_000])
def test_unconstrained_maximum_sharpe_has_no_mean(market, n_obs):
    row = mc.opportunity_cost(market, mc.Strategy(mc.MaxSharpe()), n_obs, 0.5).summary().iloc[0]
    assert row["heavy_tailed"]
    assert np.isnan(row["cost"])
    assert row["median"] > 0


@pytest.mark.slow
def test_a_cell_with_some_failures_keeps_its_successes_apart():
    market = mc.GaussianMarket([0.01, 0.02], np.eye(2))
    row = mc.opportunity_cost(market, mc.Strategy(mc.MaxSharpe((0, 1))), 20, 1, 2000).summary().iloc[0]
    # Both sample means are negative with probability 0.224.
    assert 350 < row["failures"] < 550
    assert np.isnan(row["cost"])
    assert row["mean_of_successes"] > 0
    assert "positive mean" in row["note"]


def test_unreachable_precision_is_said(market, strategies):
    with pytest.raises(mc.EstimationError, match=r"out of reach.*repetitions"):
        mc.opportunity_cost(market, strategies, 40, 0.5, rel_error=1e-6)
    with pytest.warns(UserWarning, match="heavy-tailed"):
        mc.opportunity_cost(market, strategies, 10, 0.5, rel_error=0.01)


# Up to 256 rows are kept and longer samples are drawn again, which is another compilation.
@pytest.mark.slow
@pytest.mark.parametrize(("sizes", "new_sizes"), [([20, 40], [7, 250, 33]), ([20, 400], [7, 900, 33])])
def test_new_values_compile_nothing(market, compilations, sizes, new_sizes):
    def run(gamma, *arguments):
        strategy = mc.Strategy(mc.MeanVariance(gamma), mc.LedoitWolf()).blend(gamma / 10)
        return mc.opportunity_cost(market, strategy, *arguments).summary()["cost"][0]

    first = run(0.5, sizes, 0.5, 100, 0)
    compilations.clear()
    assert run(3, new_sizes, 2, 1777, 5) != first
    assert not compilations


def test_results_do_not_depend_on_blocks_threads_or_other_sizes(market, strategies):
    expected = mc.opportunity_cost(market, strategies, [24, 40], 0.5, 1001).summary().query("n_obs == 40")
    with mc.configure(threads=3, block_size=1):
        split = mc.opportunity_cost(market, strategies, 40, 0.5, 1001).summary()
    pd.testing.assert_frame_equal(split, expected.reset_index(drop=True), rtol=1e-10)


@pytest.mark.slow
def test_a_custom_estimator_sees_exactly_the_rows_that_built_in_ones_stream(market):
    class Own(mc.AbstractCovariance):
        def covariance(self, sample):
            assert sample.rows.shape == (21, 8)
            return mc.LedoitWolf()(jnp.flip(sample.rows, 0)).cov

    own, built_in = (
        mc.opportunity_cost(market, mc.Strategy(mc.MinVariance(), estimator), 21, 0.5, 500).summary()
        for estimator in (Own(), mc.LedoitWolf())
    )
    pd.testing.assert_frame_equal(own, built_in, rtol=1e-9)


@pytest.mark.slow
def test_the_ideal_investor_can_share_the_constraints():
    market = mc.GaussianMarket(pd.Series({"a": 0.5, "b": 0.1, "c": -0.4}), np.eye(3))
    rule = mc.MeanVariance(0.5, bounds=(0, {"a": 0.6}))
    free, held = (
        mc.opportunity_cost(market, mc.Strategy(rule), 10**6, 0.5, 50, ideal=ideal).summary().iloc[0]
        for ideal in ("unconstrained", "constrained")
    )
    best = market.certainty_equivalent(mc.optimise(market, mc.MeanVariance(0.5)), 0.5)
    assert free["cost"] == pytest.approx(best - market.certainty_equivalent(np.array([0.6, 0.4, 0]), 0.5))
    assert held["cost"] == pytest.approx(0, abs=1e-12)
    assert (free["ideal"], held["ideal"]) == ("unconstrained", "constrained")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["student", "nearly gaussian", "bootstrap", "posterior"])
def test_other_markets_match_the_numpy_reference(kind):
    plain = mc.GaussianMarket.equicorrelated(4)
    history, belief = np.random.default_rng(0).standard_t(4, (150, 4)).cumsum(axis=1), (plain.mean, 30, plain.cov, 40)
    ours, theirs = {
        "student": (
            mc.StudentTMarket(plain.mean, plain.cov, 5),
            reference_markets.student_t_market(plain.mean, plain.cov, 5),
        ),
        "nearly gaussian": (
            mc.StudentTMarket(plain.mean, plain.cov, 1e7),
            reference_markets.gaussian_market(plain.mean, plain.cov),
        ),
        "bootstrap": (mc.BootstrapMarket(history, 5), reference_markets.bootstrap_market(history, 5)),
        "posterior": (
            mc.PosteriorMarket(mc.NIW(*belief)),
            reference_markets.posterior_market(reference_bayes.NIW(*belief)),
        ),
    }[kind]
    result = mc.opportunity_cost(ours, mc.Strategy(mc.MinVariance(), mc.LedoitWolf()), 30, 0.5)
    twin = reference_rules.Strategy(reference_rules.min_variance, reference_estimators.ledoit_wolf)
    expected, row = reference.opportunity_cost(theirs, [twin], [30], 0.5, 20_000), result.summary().iloc[0]
    assert abs(row["cost"] - expected.mean.item()) < 4 * np.hypot(row["std_error"], expected.std_error.item())
    assert result.truth == ours.description


def test_one_repetition_has_a_cost_and_no_error(market, strategies):
    table = mc.opportunity_cost(market, strategies, 40, 0.5, 1).summary()
    np.testing.assert_array_equal(table["cost"], table["median"])
    assert table["std_error"].isna().all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_obs": 1}, "n_obs must be at least 2"),
        ({"n_obs": []}, "n_obs is empty"),
        ({"n_obs": 10**9}, "over the limit"),
        ({"n_reps": 0}, "n_reps"),
        ({"n_reps": 2.5}, "whole number"),
        ({"n_reps": 10, "rel_error": 0.1}, "not both"),
        ({"risk_aversion": 0}, "risk_aversion"),
        ({"seed": -1}, "seed"),
        ({"ideal": "best"}, "ideal"),
        ({"market": np.eye(2)}, "market"),
        ({"strategies": {"a": mc.MinVariance()}}, "strategy 'a'"),
        ({"strategies": mc.Strategy(mc.MinVariance((0, 0.1)))}, "upper bounds sum to 0.8"),
    ],
)
def test_bad_arguments_are_named(market, strategies, change, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.opportunity_cost(**{"market": market, "strategies": strategies, "n_obs": 40, "risk_aversion": 0.5} | change)
