import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import mcalloc as mc
from benchmarks.reference import estimators as reference_estimators
from benchmarks.reference import markets as reference_markets
from benchmarks.reference import studies as reference
from mcalloc.metrics.gradient import CostAndGradient
from mcalloc.studies.simulation.experiment import Experiment


@pytest.mark.slow
def test_losses_match_the_published_and_the_exact_values():
    market, sizes = mc.GaussianMarket.equicorrelated(10, 0.6, (0.1, 0.4), 0.5), np.array([20, 40, 80])
    result = mc.estimation_loss(market, {"sample": mc.PlugIn(), "shrunk": mc.LedoitWolf()}, [10, *sizes])
    table = result.summary().set_index(["estimator", "loss", "n_obs"]).sort_index()
    stein = [
        10 * (t - 1) / t - 10 - (special.digamma((t - 1 - np.arange(10)) / 2) + np.log(2 / t)).sum() for t in sizes
    ]
    for cell, expected, rounding in [
        (("sample", "frobenius"), [0.155, 0.079, 0.040], 0.0015),
        (("shrunk", "frobenius"), [0.156, 0.080, 0.040], 0.0015),
        (("sample", "min_variance"), (sizes - 2) / (sizes - 11), 0),
        (("shrunk", "min_variance"), [1.80, 1.36, 1.16], 0.006),
        (("sample", "stein"), stein, 0),
    ]:
        rows = table.loc[cell].loc[sizes]
        assert (abs(rows["value"] - expected) < 4 * rows["std_error"] + rounding).all(), cell
    # A singular estimate still has a distance from the truth, but no inverse.
    assert table.xs(("sample", 10), level=("estimator", "n_obs"))["failures"].tolist() == [0, 20_000, 20_000]
    change = result.compare("sample").set_index(["loss", "n_obs"]).loc["stein", 20]
    assert change["value_diff"] == table["value"]["shrunk", "stein", 20] - table["value"]["sample", "stein", 20]


@pytest.mark.slow
def test_frontiers_match_the_numpy_reference(market):
    targets = np.array([0.5, 2.0, 4.0])
    table = mc.frontier_study(market, mc.PlugIn(), 24, targets).summary()
    theirs = reference_markets.gaussian_market(market.mean, market.cov)
    expected = reference.frontier(theirs, reference_estimators.sample_moments, 24, targets, 20_000)
    np.testing.assert_allclose(table["true_volatility"], expected.true_volatility, rtol=1e-10)
    for name in ("claimed_volatility", "delivered_volatility", "delivered_mean"):
        mean, error = getattr(expected, name)
        assert (abs(table[name] - mean) < 4 * np.hypot(error, table[f"{name}_std_error"])).all()


@pytest.mark.slow
def test_a_constrained_frontier_is_that_of_each_target_alone():
    market, targets = mc.GaussianMarket([0.5, 1, 3, 6], np.diag([1.0, 2, 3, 4])), [2.0, 3.5]
    together, *alone = (
        mc.frontier_study(market, mc.PlugIn(), 200, each, 300, bounds=(0, 0.5)).summary()
        for each in (targets, *targets)
    )
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True), rtol=1e-9)
    assert together["delivered_volatility"].notna().all()


@pytest.mark.slow
def test_chance_failures_give_no_break_even():
    market = mc.GaussianMarket([0.3, -2], np.eye(2))
    strategies = {"bold": mc.Strategy(mc.MaxSharpe((0, 1))), "1/N": mc.Strategy(mc.EqualWeight())}
    row = mc.break_even(market, strategies, "1/N", 1, n_reps=2000).summary().iloc[0]
    assert np.isnan([row["n_obs"], row["high"]]).all()
    assert 60 < row["low"] < 400  # the sample mean of 0.3 is 3.3 standard errors above zero at 120
    assert "positive mean" in row["note"]


def test_break_even_lands_on_the_exact_root(market, strategies, exact_cost):
    equal = mc.opportunity_cost(market, strategies, 40, 0.5, 1).summary()["cost"][2]
    root = optimize.brentq(lambda t: exact_cost(market, t) - equal, 20, 1e5)
    row = mc.break_even(market, {k: strategies[k] for k in ("sample", "1/N")}, "1/N", 0.5).summary().iloc[0]
    assert row["low"] <= row["n_obs"] <= row["high"] < 1.03 * row["low"]
    assert abs(row["n_obs"] - root) <= 1 + row["high"] - row["low"]

    never = (
        mc.break_even(market, {k: strategies[k] for k in ("sample", "1/N")}, "1/N", 0.5, max_obs=300).summary().iloc[0]
    )
    assert np.isnan(never["n_obs"])
    assert "does not beat '1/N' within 300" in never["note"]


@pytest.mark.slow
def test_the_breakdown_sums_to_the_cost_and_matches_the_exact_mean_part(market, strategies):
    table = mc.cost_breakdown(market, strategies, 40, 0.5).summary().set_index(["strategy", "source"])
    costs = table["cost"].unstack().loc[list(strategies)]
    np.testing.assert_allclose(costs.drop(columns="total").sum(axis=1), costs["total"])
    np.testing.assert_allclose(costs["total"], mc.opportunity_cost(market, strategies, 40, 0.5).summary()["cost"])
    assert abs(costs["mean"]["sample"] - 7 / (2 * 0.5 * 40)) < 4 * table["std_error"]["sample", "mean"]
    assert costs["rule"]["1/N"] == pytest.approx(costs["total"]["1/N"])


@pytest.mark.slow
def test_gradients_through_a_constrained_simulation_match_finite_differences():
    strategy = mc.Strategy(mc.MeanVariance(0.5, (0, 0.6)), mc.Exponential(15, mc.LedoitWolf(0.3))).blend(0.7)
    paths = ("rule.weight", "estimator.halflife", "estimator.estimator.intensity")
    market, values = mc.GaussianMarket.equicorrelated(4), np.array([0.7, 15, 0.3])

    def run(at):
        metric = CostAndGradient(mc.metrics.cost(0.5), at, paths)
        return Experiment.of(market, strategy, [metric], 0, canonical=False).tallies([30], 300, 0)[0].mean

    differences = [(run(values + step)[0] - run(values - step)[0]) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(run(values)[1:], differences, rtol=1e-4)


@pytest.mark.slow
def test_tune_finds_a_grid_searchs_optimum(market):
    def shrunk(intensity):
        return mc.Strategy(mc.MinVariance(), mc.LedoitWolf(intensity))

    grid = np.linspace(0.02, 0.98, 49)
    costs = [mc.opportunity_cost(market, shrunk(value), 16, 2, 2000).summary()["cost"].item() for value in grid]
    result = mc.tune(market, shrunk(0.9), 16, 2, n_reps=2000)
    assert 0 < np.argmin(costs) < 48
    assert result.strategy.estimator.intensity == pytest.approx(grid[np.argmin(costs)], abs=0.02)
    assert result.gain > 4 * result.gain_std_error
    in_sample = mc.opportunity_cost(market, result.strategy, 16, 2, 2000).summary()["cost"].item()
    assert result.costs.summary()["cost"][1] != pytest.approx(in_sample, rel=1e-6)


def test_tune_says_what_it_can_tune(market, strategies):
    with pytest.raises(mc.InputError, match="nothing to tune"):
        mc.tune(market, strategies["sample"], 24, 0.5)
    with pytest.raises(mc.InputError, match="mean_strength"):
        mc.tune(market, strategies["bayes"], 24, 0.5, "intensity")
