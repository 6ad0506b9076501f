"""Constraints as users write them."""

import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from benchmarks.reference import estimators as reference_estimators
from benchmarks.reference import rules as reference_rules
from benchmarks.reference.core import Sample

NAMES = ["A0", "A1", "A2", "A3"]


@pytest.fixture
def returns(make_returns):
    return make_returns(60, 4)


def weights_of(returns, **constraints):
    return mc.allocate(returns, mc.Strategy(mc.MinVariance(**constraints)))


def test_every_way_to_write_bounds_means_the_same(returns):
    lower, upper = [0.7, None, None, 0], [None, -0.1, None, 0.2]
    pairs = list(zip(lower, upper, strict=True))
    expected = weights_of(returns, bounds=(lower, upper))
    assert expected["A0"] >= 0.7 and expected["A1"] <= -0.1 and 0 <= expected["A3"] <= 0.2
    assert not np.allclose(expected, weights_of(returns))
    for bounds in (
        pairs,
        {"A3": pairs[3], "A1": pairs[1], "A0": pairs[0]},
        ({"A3": 0, "A0": 0.7}, pd.Series({"A3": 0.2, "A1": -0.1})),
    ):
        pd.testing.assert_series_equal(weights_of(returns, bounds=bounds), expected)


def test_groups_follow_names_and_a_leverage_of_one_is_long_only(returns):
    settings = {"groups": {"pair": mc.Group(["A3", "A0"], 0.9, 0.9)}, "max_leverage": 1}
    weights = weights_of(returns, **settings)
    assert weights[["A0", "A3"]].sum() == pytest.approx(0.9, abs=1e-12)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights_of(returns[NAMES[::-1]], **settings)[NAMES], weights, atol=1e-12)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"bounds": (0, 0.2)}, "upper bounds sum to 0.8"),
        ({"bounds": (0.3, None)}, "lower bounds sum to 1.2"),
        ({"bounds": {"A1": (0.5, 0.4)}}, "lower bound of 'A1'"),
        ({"max_leverage": 0.9}, "max_leverage is 0.9"),
        ({"groups": {"x": mc.Group("A0", 0.5, 0.4)}}, "lower limit of group 'x'"),
        (
            {"bounds": (0, 0.3), "groups": {"x": mc.Group("A0", lower=0.4)}},
            r"meet group 'x' \(0.4 to inf\) and the upper",
        ),
        ({"bounds": {"A0": (None, -0.3)}, "max_leverage": 1.5}, "meet max_leverage=1.5 and the upper bounds$"),
        (
            {
                "groups": {
                    "x": mc.Group(NAMES[:2], upper=0.4),
                    "idle": mc.Group("A0"),
                    "y": mc.Group(NAMES[2:], upper=0.5),
                }
            },
            r"meet group 'x' \(-inf to 0.4\) and group 'y' \(-inf to 0.5\)$",
        ),
        ({"bounds": {"B": (0, 1)}}, "data lack"),
        ({"bounds": ([0, 0, 0], 1)}, "there are 4 assets"),
        ({"bounds": 0.1}, "bounds must be"),
        ({"bounds": (np.nan, 1)}, "NaN"),
        ({"groups": [NAMES]}, "each group must be"),
        ({"turnover_penalty": -1}, "turnover_penalty"),
    ],
)
def test_bad_constraints_are_refused_by_name(returns, constraints, message):
    with pytest.raises(mc.InputError, match=message):
        weights_of(returns, **constraints)


def test_bounds_of_the_wrong_length_are_refused_on_a_bare_array(returns):
    with pytest.raises(mc.InputError, match="there are 4 assets"):
        mc.Strategy(mc.MinVariance(bounds=([0], 1)))(returns.to_numpy())


@pytest.mark.slow
def test_problems_with_no_answer_say_why(returns):
    with pytest.raises(mc.EstimationError, match="infeasible"):
        mc.allocate(returns, mc.Strategy(mc.TargetReturn(0.5, bounds=(0, 1))))
    with pytest.raises(mc.EstimationError, match="positive mean"):
        mc.allocate(returns - 0.1, mc.Strategy(mc.MaxSharpe(bounds=(0, 1))))
    with pytest.raises(mc.EstimationError, match="'A3' duplicates"):
        weights_of(returns.assign(A3=returns["A0"]), bounds=(0, 1))


@pytest.mark.slow
def test_a_stack_with_more_assets_than_periods(make_returns):
    pytest.importorskip("daqp")
    stack = make_returns(70 * 6, 8).to_numpy().reshape(70, 6, 8)
    expected = reference_rules.bounded_mean_variance(*reference_estimators.oas(Sample(stack)), 20, (0, 0.3))
    weights = mc.allocate(stack, mc.Strategy(mc.MeanVariance(20, bounds=(0, 0.3)), mc.OAS()))
    np.testing.assert_allclose(weights, expected, atol=1e-9)
