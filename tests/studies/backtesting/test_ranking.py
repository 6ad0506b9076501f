import jax.numpy as jnp
import numpy as np
import pytest

import mcalloc as mc

EQUAL, CALM = mc.Strategy(mc.EqualWeight()), mc.Strategy(mc.MinVariance())
CELL = ["strategy", "window"]


@pytest.fixture(scope="module")
def returns(make_returns):
    return make_returns(400, 6)


@pytest.fixture(scope="module")
def result(returns):
    return mc.backtest(returns, {"1/N": EQUAL, "twin": EQUAL, "calm": CALM}, [60, 120])


def test_compare_finds_a_real_difference_and_no_false_one(result):
    table, summary = result.compare("1/N").set_index(CELL), result.summary().set_index(CELL)
    assert (table.loc["twin"].filter(like="_p") == 1).all(axis=None)
    assert table["volatility_p"]["calm", 120] <= table["volatility_p_adjusted"]["calm", 120] < 0.05
    for measure in ("sharpe", "volatility"):
        gap = summary[measure]["calm", 60] - summary[measure]["1/N", 60]
        assert table[f"{measure}_diff"]["calm", 60] == pytest.approx(gap)
    assert len(result.compare(("calm", 60))) == 5


def test_the_ranking_parts_the_best_from_the_rest(result, returns):
    table = result.ranking("volatility", benchmark="1/N")
    assert list(table) == [*CELL, "volatility", "low", "high", "p_against_best", "tied_with_best", "against_benchmark"]
    assert table["volatility"].is_monotonic_increasing
    assert ((table["low"] < table["volatility"]) & (table["volatility"] < table["high"])).all()
    assert not table.query("strategy != 'calm'")["tied_with_best"].any()
    assert table.set_index(CELL)["against_benchmark"].to_dict() == {
        (name, window): "better" if name == "calm" else "" for name in ("1/N", "twin", "calm") for window in (60, 120)
    }
    assert table.attrs == {"first_date": returns.index[120], "notes": [], "too_short": False}


@pytest.mark.parametrize("by", ["sharpe", "volatility"])
@pytest.mark.parametrize("level", [0.6, 0.95])
def test_a_cell_is_tied_exactly_when_no_other_clearly_beats_it(result, by, level):
    for cell, tied in result.ranking(by, level).set_index(CELL)["tied_with_best"].items():
        others = result.compare(cell).set_index(CELL)
        ahead = others[f"{by}_diff"] * (1 if by == "sharpe" else -1) > 0
        beats = ahead & (others[f"{by}_p_adjusted"] <= 1 - level)
        assert tied != beats.any()
        sides = result.ranking(by, level, benchmark=cell).set_index(CELL)["against_benchmark"]
        assert set(sides.index[sides == "better"]) == set(beats.index[beats])


def test_only_candidates_can_be_best(result):
    table = result.ranking("volatility", candidates=["twin", ("1/N", 60)])
    assert table["tied_with_best"].tolist() == [True] * 3 + [False] * 3
    assert set(table["strategy"][3:]) == {"calm", "1/N"}
    with pytest.raises(mc.InputError, match="not 'clam'"):
        result.ranking(candidates=["clam"])
    with pytest.raises(mc.EstimationError, match="no candidate"):
        result.ranking(candidates=[])


def test_a_series_can_be_the_benchmark(result, returns):
    index = returns.mean(axis="columns")
    outside, inside = result.compare(index).set_index(CELL), result.compare("1/N").set_index(CELL)
    columns = ["sharpe_diff", "sharpe_p", "volatility_diff", "volatility_p"]
    np.testing.assert_allclose(outside.loc[inside.index, columns], inside[columns], atol=1e-9)
    table = result.ranking("volatility", benchmark=index / 4)
    assert set(table["against_benchmark"]) == {"worse"}
    assert table["tied_with_best"][0]
    with pytest.raises(mc.InputError, match="benchmark has no finite value for 2022-12-31"):
        result.compare(index[:-5])
    with pytest.raises(mc.InputError, match="percent"):
        result.compare(100 * index)


def test_a_short_record_says_so(returns):
    short = mc.backtest(returns[:90], {"1/N": EQUAL, "calm": CALM}, 60).ranking("sharpe")
    assert short["tied_with_best"].all()
    assert short.attrs["too_short"]
    with pytest.raises(mc.EstimationError, match="16 periods out of sample"):
        mc.backtest(returns[:40], EQUAL, [12, 24]).ranking()


class NeedsAssets(mc.AbstractRule):
    """1/N, with no answer until enough assets are listed."""

    least: float

    def allocate(self, moments):
        count = len(moments.mean)
        return jnp.where(count >= self.least, jnp.full(count, 1 / count), jnp.nan)


@pytest.mark.slow
def test_waiting_in_cash_is_not_low_risk(returns):
    ragged = returns.copy()
    ragged.iloc[:100, 4] = ragged.iloc[:280, 5] = np.nan
    strategies = mc.grid(lambda least: mc.Strategy(NeedsAssets(least)), least=[4.0, 5.0, 6.0, 7.0])
    result = mc.backtest(ragged, strategies, 60)
    table = result.ranking("volatility")
    assert table["least"].tolist() == [4, 5]
    assert table["volatility"].tolist() == pytest.approx([result.returns("least=4").iloc[100:].std() * 12**0.5] * 2)
    assert table.attrs["first_date"] == returns.index[160]
    never, late, start = table.attrs["notes"]
    assert ("never" in never, never[-8:], "so late" in late, late[-8:]) == (True, "least=7.", True, "least=6.")
    assert "2003-05-31, 100 periods late" in start
    gaps = result.compare("least=4")
    np.testing.assert_allclose(gaps["volatility_diff"], [0, np.nan, np.nan], atol=1e-12)
    assert gaps.attrs["notes"] == table.attrs["notes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("../user_files/multi_asset_etf_data.xlsx", {"sheet": "total returns"}),
        ("../../cases/one_crisis_verdict.csv", {}),
        ("sp500_members_2013_2018_daily_prices.csv", {}),
    ],
)
def test_real_records_part_equal_weights_from_the_best(shared_panels, file, options):
    if not (shared_panels / file).exists():
        pytest.skip(f"{file} is not beside the study panels")
    table = mc.compare(shared_panels / file, **options).backtest.ranking("volatility", benchmark="1/N")
    assert not table.query("strategy == '1/N'")["tied_with_best"].any()
    assert "better" in set(table["against_benchmark"])
