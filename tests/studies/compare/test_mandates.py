import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.errors import InputError
from mcalloc.studies.compare.files import read_by_asset

HELD = {"A0": 0.7, "A1": 0.3}
INDEX = {"A0": 0.4, "A1": 0.3, "A2": 0.2, "A3": 0.1}


def tracking_error(result, benchmark):
    own = result.backtest.returns("sample", 24)
    return (own - benchmark[own.index]).std() * 12**0.5


@pytest.mark.slow
def test_holdings_give_a_trade_list_within_the_cap(returns):
    result = mc.compare(returns, "sample", 24, holdings=HELD, max_turnover=0.1, groups={"g": mc.Group(["A0"], upper=2)})
    alone = mc.rebalance(returns, mc.Strategy(mc.MinVariance(max_turnover=0.1)), HELD, window=24)
    np.testing.assert_allclose(result.trades["sample", 24], alone.trades, atol=1e-9)
    assert result.trades["sample", 24].abs().sum() == pytest.approx(0.1)
    trades = result.tables["trades"].set_index("asset")
    np.testing.assert_allclose(trades["holding"] + trades["trade"], trades["weight"])
    leader = result.backtest.weights(result.leader["strategy"], 24)
    np.testing.assert_allclose(result.tables["group_exposures"]["exposure"], leader["A0"])


@pytest.mark.slow
def test_without_holdings_todays_weights_continue_the_tested_portfolio(returns):
    result = mc.compare(returns[:-1], "sample", 24, max_turnover=0.01)
    longer = mc.backtest(returns, mc.Strategy(mc.MinVariance(max_turnover=0.01)), 24)
    np.testing.assert_allclose(result.weights["sample", 24], longer.weights().iloc[-1], atol=1e-9)
    assert "trades" not in result.tables


def test_a_column_is_a_benchmark_and_not_an_asset(returns):
    index = 0.01 + 0.2 * returns.mean(axis="columns")
    result = mc.compare(returns.assign(SPX=index), "sample", 24, benchmark="SPX")
    (row,) = result.summary().itertuples()
    assert row.tracking_error == pytest.approx(tracking_error(result, index))
    assert result.weights.index.tolist() == returns.columns.tolist()
    assert "But SPX is clearly better" in result.verdict and "1/N" not in result.verdict
    assert result.tables["against_benchmark"]["against_benchmark"].tolist() == ["worse"]


def test_a_strategy_is_a_benchmark(returns):
    result = mc.compare(returns, "sample", 24, benchmark="inverse-volatility")
    table = result.summary().set_index("strategy")
    assert set(table.index) == {"sample", "inverse-volatility"} and "Against inverse-volatility" in result.verdict
    benchmark = result.backtest.returns("inverse-volatility", 24)
    assert table.loc["sample", "tracking_error"] == pytest.approx(tracking_error(result, benchmark))


@pytest.mark.slow
def test_weights_are_a_yardstick_until_the_optimisers_are_told_to_track_them(returns, least_variance):
    free = mc.compare(returns, "sample", 24, benchmark=pd.Series(INDEX))
    np.testing.assert_allclose(free.weights["sample", 24], least_variance(returns[-24:]))
    assert free.summary()["tracking_error"].item() == pytest.approx(tracking_error(free, returns @ pd.Series(INDEX)))
    active = mc.compare(returns, "mean-variance=0.1", 24, benchmark=INDEX, active_bounds=(-0.02, 0.02))
    assert (active.weights.iloc[:, 0] - pd.Series(INDEX)).abs().max() == pytest.approx(0.02)


def test_target_weights_and_any_function_stand_beside_the_rest(returns, least_variance):
    strategies = {"own": mc.LedoitWolf(0), "outside": mc.External(least_variance), "fixed": INDEX}
    result = mc.compare(returns, strategies, [24, 48])
    table = result.summary().set_index(["strategy", "window"])
    assert table.loc[("outside", 48), "sharpe"] == pytest.approx(table.loc[("own", 48), "sharpe"])
    assert table.loc["fixed", "label"].tolist() == ["fixed"]
    assert result.weights["fixed", 24].to_dict() == pytest.approx(INDEX)


@pytest.mark.parametrize(
    "text",
    [
        "ticker,weight\nNA,0.6\n0050,0.4\n",
        "NA,0.6\n0050,0.4\n",
        "NA,0050\n0.6,0.4\n",
        "ticker|weight\nNA|0.6\n0050|0.4\n",
        '"name; short",weight\nNA,0.6\n0050,0.4\n',
        "\ufeffName;Gewicht\r\nNA;60,0%\r\n0050;0,4\r\n;\r\n",
        "ticker\tshares\tWeight\nNA\t12\t60%\n0050\t7\t40%\n",
    ],
)
def test_values_by_asset_are_read_as_people_save_them(tmp_path, text):
    (path := tmp_path / "held.csv").write_text(text, "utf-8", newline="")
    assert read_by_asset(path, ["NA", "0050", "X"]).to_dict() == pytest.approx({"NA": 0.6, "0050": 0.4})


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_dated_frames_are_read_in_every_format(tmp_path, returns, suffix):
    frame, path = (returns[:5] > 0).rename_axis("date"), tmp_path / f"members.{suffix}"
    getattr(frame[::-1], {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path)
    read = read_by_asset(path, returns.columns.tolist())
    assert read.index.tolist() == frame.index.tolist() and (read.to_numpy() == frame.to_numpy()).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,weight\nY,1\n", "names an asset"),
        ("A,0.5\nA,0.5\n", "listed twice"),
        ("A,0.5\nB,half\n", "'half' is not a number"),
        ("asset,shares,price\nA,1,2\n", "'weight'"),
        ("date,A,B\nsoon,1,2\n", "date"),
        ("", "held.csv"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, message):
    (path := tmp_path / "held.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_by_asset(path, ["A", "B"])
