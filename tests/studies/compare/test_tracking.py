"""Ranking by tracking error."""

import numpy as np
import pandas as pd
import pytest

import mcalloc as mc

INDEX = pd.Series({"A0": 0.4, "A1": 0.3, "A2": 0.2, "A3": 0.1})
TILT = pd.Series({"A0": 1, "A1": -1, "A2": 0, "A3": 0})
TRACKERS = {"far": dict(INDEX - 0.3 * TILT), "near": dict(INDEX + 0.02 * TILT)}


@pytest.mark.parametrize("benchmark", [dict(INDEX), "index"])
def test_the_closest_tracker_wins_and_the_benchmark_cannot(returns, benchmark):
    result = mc.compare(returns, TRACKERS | {"index": dict(INDEX)}, 24, benchmark=benchmark, rank_by="tracking_error")
    table, gap = result.summary(), returns @ TILT
    assert table["strategy"].tolist() == ["near", "far", "index"] and table["ranked"].tolist() == [True, True, False]
    exact = gap[24:].std() * 12**0.5 * np.array([0.02, 0.3])
    np.testing.assert_allclose(result.backtest.ranking("tracking_error")["tracking_error"], exact)
    assert (table["low"][:2] < exact).all() and (exact < table["high"][:2]).all()
    assert "The winner is near: it has the lowest tracking error" in result.verdict
    assert result.tables["headline"]["tracking_error"].tolist() == pytest.approx([exact[0], 0])

    walk, overfitting = result.selection
    assert set(walk.choices["strategy"]) == {"near"}
    assert walk.choices["tracking_error"].iloc[0] == pytest.approx(0.02 * gap[24:48].std() * 12**0.5)
    assert walk.summary()["hindsight_tracking_error"].item() == pytest.approx(0.02 * gap[48:].std() * 12**0.5)
    assert overfitting.probability == 0
    assert overfitting.summary()["tracking_error"].item() == pytest.approx(exact[0])


def test_tracking_error_needs_the_backtests_benchmark_and_a_rival(returns):
    equal = {"1/N": mc.Strategy(mc.EqualWeight())}
    with pytest.raises(mc.InputError, match="pass benchmark= to backtest"):
        mc.backtest(returns, equal, 24).ranking("tracking_error")
    alone = mc.backtest(returns, equal, 24, benchmark="1/N")
    with pytest.raises(mc.InputError, match="leave out benchmark="):
        alone.ranking("tracking_error", benchmark="1/N")
    with pytest.raises(mc.EstimationError, match="the benchmark's own returns"):
        alone.ranking("tracking_error")


@pytest.mark.parametrize("limit", [0.1, [0.1], (-0.1, 0.1)])
def test_one_active_bound_limits_both_sides(returns, limit):
    result = mc.compare(returns, TRACKERS, 24, benchmark=dict(INDEX), active_bounds=limit, rank_by="tracking_error")
    assert (result.summary()["breaks"] != "").tolist() == [False, True]
    assert "each active weight at least -0.1 and at most 0.1" in " ".join(result.notes)
