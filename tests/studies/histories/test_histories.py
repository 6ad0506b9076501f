"""Simulated backtests: against real ones on the same histories, and against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcalloc as mc

VOLATILITIES = np.array([0.03, 0.04, 0.05, 0.06])
COV = np.outer(VOLATILITIES, VOLATILITIES) * (0.3 + 0.7 * np.eye(4))
MARKET = mc.GaussianMarket(pd.Series([0.004, 0.006, 0.008, 0.012], list("abcd")), COV)
PAIR = {"1/N": mc.Strategy(mc.EqualWeight()), "shrunk": mc.Strategy(mc.MinVariance(), mc.LedoitWolf())}


def assert_paths_match(market, strategies, windows, n_periods, paths=(0, 11), **options):
    result = mc.simulate_backtest(market, strategies, windows, n_periods, 12, periods_per_year=12, seed=3, **options)
    measures = result.summary()["measure"].unique()
    for k in paths:
        real = mc.backtest(result.history(k), strategies, windows, seed=3, **options).summary()
        assert set(real.columns) - set(measures) == {"strategy", "window", "gaps", "delistings", "reason"}
        for row in real.to_dict("records"):
            ours = {measure: result.draws(row["strategy"], row["window"], measure)[k] for measure in measures}
            assert ours == pytest.approx({measure: float(row[measure]) for measure in measures}, abs=1e-9, nan_ok=True)
    return result


@pytest.fixture(scope="module")
def result():
    with mc.configure(progress=False):
        return mc.simulate_backtest(MARKET, PAIR, [24, 36], 96, 2000, periods_per_year=12, drift=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"cost_bps": {"a": 5, "b": 10, "c": 20, "d": 50}, "risk_free": 0.002, "drift": False}],
)
def test_each_path_is_the_real_backtest(options):
    assert_paths_match(MARKET, PAIR, [24, 36], 96, **options)


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", ["capped", {"a": 3, "c": 1}])
def test_each_path_is_the_real_backtest_under_a_mandate(benchmark):
    strategies = {"capped": mc.Strategy(mc.MeanVariance(5, bounds=(0, 0.6), max_turnover=0.1))}
    windows = [24, "expanding"] if isinstance(benchmark, dict) else [24]
    options = {"rebalance": "quarterly", "lag": 1, "cost_bps": 20, "align": False, "min_history": 20}
    assert_paths_match(mc.StudentTMarket(MARKET.mean, COV, 5), strategies, windows, 70, benchmark=benchmark, **options)


@pytest.mark.slow
def test_ruin_and_failure_match_and_are_counted():
    strategies = {"bold": mc.Strategy(mc.MeanVariance(0.8))}
    result = assert_paths_match(MARKET, strategies, [4, 24], 50, paths=range(12), cost_bps=10)
    table = result.summary().set_index(["window", "measure"])
    ruined = int(result.draws("bold", 24, "ruined").sum())
    assert 0 < ruined == table.loc[(24, "sharpe"), "undefined"]
    assert np.isnan(table.loc[(24, "sharpe"), "value"])
    assert f"{ruined} were ruined" in table.loc[(24, "sharpe"), "note"]
    assert table.loc[(4, "failures"), "value"] == 26
    assert "singular" in table.loc[(4, "volatility"), "note"]


@pytest.mark.slow
def test_fixed_weights_have_their_known_distribution(result):
    mean, variance = 12 * MARKET.mean.mean(), 12 * COV.mean()
    assert stats.kstest(result.draws("1/N", 24, "mean"), stats.norm(mean, np.sqrt(variance / 5)).cdf).pvalue > 1e-4
    chi_squares = 59 * result.draws("1/N", 36, "volatility") ** 2 / variance
    assert stats.kstest(chi_squares, stats.chi2(59).cdf).pvalue > 1e-4
    table = result.summary()
    assert list(table)[:8] == ["strategy", "window", "measure", "value", "std_error", "q05", "median", "q95"]
    assert table.iloc[0]["std_error"] == pytest.approx(np.sqrt(variance / 5 / 2000), rel=0.1)
    final = result.wealth().query("strategy == '1/N' and window == 24").iloc[[0, -1]]
    assert final["period"].tolist() == [0, 60]
    np.testing.assert_allclose(final["median"], [1, np.median(result.draws("1/N", 24, "wealth"))])


@pytest.mark.slow
def test_compare_gives_the_share_of_wins_and_the_record_that_shows_them(result):
    table = result.compare("1/N").set_index(["strategy", "window", "measure"])
    assert set(table.index.get_level_values("strategy")) == {"shrunk"}
    row = table.loc["shrunk", 24, "mean"]
    gaps = result.draws("shrunk", 24, "mean") - result.draws("1/N", 24, "mean")
    assert (row["value_diff"], row["share_better"]) == pytest.approx((gaps.mean(), np.mean(gaps > 0)))
    assert row["std_error"] == pytest.approx(stats.sem(gaps))
    assert row["years_needed"] == pytest.approx(5 * (1.645 * gaps.std() / gaps.mean()) ** 2, rel=0.3)
    assert table.loc[("shrunk", 24, "volatility"), "share_better"] > 0.8
    same = result.compare(("1/N", 36)).set_index(["strategy", "window", "measure"]).loc["1/N", 24, "sharpe"]
    assert (same["share_better"], same["periods_needed"]) == (0.5, np.inf)


@pytest.mark.slow
def test_a_path_does_not_depend_on_the_split_or_on_its_company(result):
    with mc.configure(block_size=7, threads=1):
        few = mc.simulate_backtest(MARKET, PAIR["shrunk"], 36, 96, 30, periods_per_year=12, drift=False)
    np.testing.assert_allclose(few.draws(measure="sharpe"), result.draws("shrunk", 36, "sharpe")[:30], rtol=1e-9)
    pd.testing.assert_frame_equal(few.history(29), result.history(29))


def test_paths_beyond_those_kept_still_count(result, monkeypatch):
    monkeypatch.setattr("mcalloc.studies.histories.run._MOST_PATHS_KEPT", 100)
    capped = mc.simulate_backtest(MARKET, PAIR, [24, 36], 96, 2000, periods_per_year=12, drift=False)
    with pytest.warns(UserWarning, match="first 100 of 2,000"):
        assert len(capped.draws("1/N", 24)) == 100
    np.testing.assert_allclose(capped.summary()["value"], result.summary()["value"])


def test_plots_show_the_spread(result):
    from matplotlib.figure import Figure

    assert len(result.plot(Figure().subplots()).collections) == 4
    labels = result.plot(Figure().subplots(), "sharpe").get_yticklabels()
    assert [label.get_text() for label in labels] == ["1/N, 24", "1/N, 36", "shrunk, 24", "shrunk, 36"]
    assert "2,000 histories of 96 periods" in repr(result)


@pytest.mark.slow
def test_the_sector_etfs_prefer_a_short_memory(shared_table):
    from matplotlib.figure import Figure

    returns = shared_table("sector_etf_daily_prices.csv", index_col=0).drop(columns="SPY").pct_change().iloc[1:]
    strategies = mc.grid(lambda halflife: mc.Strategy(mc.MinVariance(), mc.Exponential(halflife)), halflife=[21, 1e6])
    market = mc.GarchMarket.fit(returns)
    result = mc.simulate_backtest(market, strategies, 252, 756, 100, periods_per_year=252, rebalance=5)
    row = result.compare("halflife=1e+06").query("measure == 'volatility'").iloc[0]
    assert row["halflife"] == 21
    assert row["share_better"] > 0.9
    assert row["value_diff"] < -5 * row["std_error"]
    assert result.plot(Figure().subplots()).get_xlabel() == "halflife"


class Percent(mc.AbstractMarket):
    def init(self, key):
        return ()

    def step(self, key, state):
        return state, 4 * jax.random.normal(key, (4,))

    def truth(self, state):
        return jnp.zeros(4), 16 * jnp.eye(4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"market": mc.GaussianMarket.equicorrelated(4)}, "divide its returns by 100"),
        ({"market": Percent()}, "divide its returns by 100"),
        ({"market": COV}, "market must be"),
        ({"n_periods": 24}, "too long"),
        ({"rebalance": "monthly"}, "needs a calendar"),
        ({"benchmark": "none"}, "benchmark must be one of"),
        ({"cost_bps": mc.Dated(pd.DataFrame({"a": [1.0]}))}, "no real dates"),
        ({"strategies": mc.Strategy(mc.MinVariance(), mc.DCC()), "windows": [24, "expanding"]}, "rolling window"),
        ({"n_paths": 0}, "n_paths must be at least 1"),
    ],
)
def test_bad_input_is_named(changes, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.simulate_backtest(**{"market": MARKET, "strategies": PAIR["1/N"], "windows": 24, "n_periods": 40} | changes)


@pytest.mark.slow
def test_a_history_is_refused_once_the_market_has_changed_under_it():
    settings = {"scale": 0.01}

    class Noise(mc.AbstractMarket):
        def init(self, key):
            return 0

        def step(self, key, state):
            return state, settings["scale"] * jax.random.normal(key, (2,))

        def truth(self, state):
            return jnp.zeros(2), settings["scale"] ** 2 * jnp.eye(2)

    result = mc.simulate_backtest(Noise(), PAIR["1/N"], 5, 12, n_paths=4, drift=False)
    assert result.history(3)[5:].to_numpy().mean() == pytest.approx(result.draws(measure="mean")[3])
    settings["scale"] = 0.02
    with pytest.raises(mc.InputError, match="no longer draws the histories"):
        result.history(3)
