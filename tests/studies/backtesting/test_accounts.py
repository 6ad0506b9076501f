import numpy as np
import pandas as pd
import pytest

import mcalloc as mc

SHRUNK = mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
EQUAL = mc.Strategy(mc.EqualWeight())


def plain_ledger(returns, targets, cost, risk_free, delisting_return):
    """Money in each asset and in cash, one period at a time."""
    money, cash, earned, traded = pd.Series(0.0, returns.columns), 1.0, [], []
    for date, row in returns.loc[targets.index[0] :].iterrows():
        wealth = money.sum() + cash
        if date in targets.index and targets.loc[date].notna().all():
            wanted, before = targets.loc[date], returns.loc[:date].iloc[-2]
            if (halted := before.isna() & returns.loc[date:].notna().any() & (money != 0)).any():
                wanted = (wanted * (1 - money[halted].sum() / wealth)).mask(halted, money / wealth)
            traded.append((wanted - money / wealth).abs().sum())
            invested = wealth * (1 - cost * traded[-1])
            money, cash = wanted * invested, invested * (1 - wanted.sum())
        gone = returns.loc[date:].isna().all()
        money, cash = money * (1 + row.fillna(gone * delisting_return)), cash * (1 + risk_free[date])
        money, cash = money.mask(gone, 0), cash + money[gone].sum()
        earned.append((money.sum() + cash) / wealth - 1)
    return np.array(earned), np.mean(traded[1:])


@pytest.fixture
def ragged(make_returns):
    returns = make_returns(120, 6)
    returns.iloc[:50, 0] = returns.iloc[80:, 1] = returns.iloc[61:63, 2] = np.nan
    return returns


@pytest.mark.parametrize("rebalance", [1, 5, "quarterly"])
def test_returns_drift_and_costs_match_a_plain_ledger(ragged, rebalance):
    rates = pd.Series(np.linspace(0, 0.004, 120), ragged.index)
    result = mc.backtest(ragged, SHRUNK, 24, rebalance, cost_bps=25, risk_free=rates, delisting_return=-0.3)
    earned, turnover = plain_ledger(ragged, result.weights(), 0.0025, rates, -0.3)
    np.testing.assert_allclose(result.returns(), earned, atol=1e-13)

    row, excess, wealth = result.summary(risk_aversion=3).iloc[0], earned - rates[24:], np.r_[1, np.cumprod(1 + earned)]
    assert row["turnover"] == pytest.approx(turnover, rel=1e-10)
    assert row["mean"] == pytest.approx(12 * earned.mean())
    assert row["volatility"] == pytest.approx(12**0.5 * earned.std(ddof=1))
    assert row["sharpe"] == pytest.approx(12**0.5 * excess.mean() / excess.std())
    assert row["certainty_equivalent"] == pytest.approx(12 * (excess.mean() - 1.5 * excess.var()))
    assert row["max_drawdown"] == pytest.approx((1 - wealth / np.maximum.accumulate(wealth)).max())
    assert row["leverage"] == pytest.approx(result.weights().abs().sum(axis=1).mean())
    assert (row["gaps"], row["delistings"]) == (1, 1)


def test_the_universe_is_the_assets_with_a_full_window(ragged):
    ragged.iloc[:70, 2] = np.nan
    result = mc.backtest(ragged, SHRUNK, 24, risk_free=0.002)
    variances = []
    for date, weights in result.weights().iterrows():
        window = ragged.loc[:date].iloc[-25:-1].dropna(axis=1)
        if date.month == 1:
            expected = mc.allocate(window - 0.002, SHRUNK).reindex(ragged.columns, fill_value=0)
            np.testing.assert_allclose(weights, expected, atol=1e-12)
        assert list(weights[weights != 0].index) == list(window.columns)
        variances.append(weights[window.columns] @ window.cov(ddof=0) @ weights[window.columns])
    assert result.summary()["predicted_volatility"].item() == pytest.approx(np.sqrt(12 * np.mean(variances)), rel=0.15)


def test_failed_rebalances_keep_their_holdings_and_are_counted(make_returns):
    returns = make_returns(120, 6)
    returns.iloc[:30, 0] = returns.iloc[60:95, 1] = 0.001
    result = mc.backtest(returns, mc.Strategy(mc.MinVariance()), [6, 24], risk_free=0.001)
    never, sometimes = (row for _, row in result.summary().iterrows())
    assert (never["failures"], sometimes["failures"]) == (96, 7 + 12)
    assert "singular" in sometimes["reason"]
    assert never[["mean", "volatility", "sharpe", "turnover"]].isna().all()
    earned, _ = plain_ledger(returns, result.weights(window=24), 0, pd.Series(0.001, returns.index), 0)
    np.testing.assert_allclose(result.returns(window=24), earned, atol=1e-13)
    assert (result.returns(window=24).iloc[:7] == 0.001).all()
    assert sometimes["periods_in_cash"] == 7
    assert sometimes["volatility"] == pytest.approx(12**0.5 * earned[7:].std(ddof=1))


@pytest.mark.slow
def test_ruin_ends_a_drifting_path_and_not_the_other(make_returns):
    returns = make_returns(120, 6)
    strategies = {"reckless": mc.Strategy(mc.MeanVariance(0.5)), "1/N": EQUAL}
    drifting, fixed = (mc.backtest(returns, strategies, 12, drift=drift) for drift in (True, False))
    path = drifting.returns("reckless").dropna()
    assert path.iloc[-1] <= -1 < path.iloc[:-1].min(skipna=False) or path.index.size == 1
    assert drifting.summary()["ruined"].tolist() == fixed.summary()["ruined"].tolist() == [True, False]
    assert np.isnan(drifting.summary()["sharpe"][0])
    assert drifting.ranking()["strategy"].tolist() == ["1/N"]
    assert drifting.compare("1/N")["sharpe_p"].isna().all()
    np.testing.assert_allclose(fixed.returns("reckless"), (fixed.weights("reckless") * returns[12:]).sum(axis=1))
    assert fixed.summary()["turnover"][1] == 0 < drifting.summary()["turnover"][1]


def test_returns_match_skfolio(make_returns):
    pytest.importorskip("skfolio")
    from benchmarks.rivals import with_skfolio

    returns = make_returns(120, 6)
    ours = mc.backtest(returns, SHRUNK, 60, rebalance=6, drift=False).returns()
    np.testing.assert_allclose(ours, with_skfolio.backtest(returns.to_numpy(), 60, rebalance=6), atol=1e-8)


def test_schedules(make_returns):
    returns = make_returns(120, 6).set_axis(pd.bdate_range("2021-01-04", periods=120))
    monthly = mc.backtest(returns, EQUAL, 10, "monthly").weights().index
    assert monthly.strftime("%m-%d").tolist() == ["01-18", "02-01", "03-01", "04-01", "05-03", "06-01"]
    aligned, own = (mc.backtest(returns, SHRUNK, [10, 30, "expanding"], align=align) for align in (True, False))
    assert [len(result.returns(window=10)) for result in (aligned, own)] == [90, 110]
    np.testing.assert_allclose(
        aligned.weights(window="expanding").iloc[-1], mc.allocate(returns[:-1], SHRUNK), atol=1e-12
    )


def test_a_high_rate_passes_where_assets_earn_as_much_up_to_a_limit(make_returns):
    inflated = make_returns(60, 3) + 0.08
    assert np.isfinite(
        mc.backtest(inflated, EQUAL, 12, risk_free=pd.Series(0.04, inflated.index)).summary()["sharpe"][0]
    )
    with pytest.raises(mc.InputError, match="pass it as a series"):
        mc.backtest(inflated, EQUAL, 12, risk_free=0.02)
    with pytest.raises(mc.InputError, match="120% a year"):
        mc.backtest(inflated, EQUAL, 12, risk_free=pd.Series(0.1, inflated.index))


def test_a_monthly_rate_is_matched_by_month_and_a_daily_one_is_refused(make_returns):
    returns = make_returns(120, 6)
    rates = pd.Series(np.linspace(0, 0.004, 120), returns.index)
    by_start = rates.set_axis(rates.index.to_period("M").to_timestamp())
    first, second = (mc.backtest(returns, EQUAL, 12, risk_free=series).summary() for series in (rates, by_start))
    pd.testing.assert_frame_equal(first, second)
    with pytest.raises(mc.InputError, match="must match"):
        mc.backtest(returns, EQUAL, 12, risk_free=pd.Series(1e-4, pd.bdate_range("1989", "2001")))
    with pytest.raises(mc.InputError, match="no finite value for 1999-12-31"):
        mc.backtest(returns, EQUAL, 12, risk_free=rates[:-1])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda r: 100 * r, "percent"),
        (lambda r: 100 * r.clip(-0.009), "percent"),
        (lambda r: 4 * r.set_axis(pd.bdate_range("2021", periods=120)), "over 9% a period"),
        (lambda r: 0.02 + r.set_axis(pd.bdate_range("2021", periods=120)) / 10, "a year, which looks like percent"),
        (lambda r: 50 * (1 + r).cumprod(), "prices"),
        (lambda r: r.assign(A3=1 + r["A3"]), "'A3' looks like prices"),
        (lambda r: r[::-1], "out of order"),
        (lambda r: r[::-1].set_axis(r.index[::-1].strftime("%Y-%m-%d")), "out of order"),
        (lambda r: r[::-1].set_axis(r.index[::-1].strftime("%Y%m").astype(int)), "out of order"),
        (lambda r: pd.concat([r, r[-1:]]), "duplicate date"),
        (lambda r: r.rename(columns={"A1": "A0"}), "duplicate asset"),
        (lambda r: r.replace(r.iloc[5, 2], np.inf), "infinity at row 1990-06-30, column 'A2'"),
        (lambda r: r.astype(object).replace(r.iloc[5, 2], "oops"), "'A2' is not numeric"),
        (lambda r: r.reset_index(), "dates belong in the index"),
        (lambda r: r[:24], "too long for 24 periods"),
        (lambda r: r[:0], r"\(T, N\)"),
        (lambda r: r.to_numpy(), "periods_per_year"),
    ],
)
def test_bad_returns_are_refused_with_their_cause(make_returns, spoil, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.backtest(spoil(make_returns(120, 6)), EQUAL, 24).summary()


@pytest.mark.parametrize(
    "change",
    [
        {"windows": 1},
        {"windows": "expanding"},
        {"rebalance": 0},
        {"rebalance": "often"},
        {"cost_bps": -1},
        {"risk_free": 0.4},
        {"risk_free": 0.04},
    ],
)
def test_bad_arguments_are_named(make_returns, change):
    with pytest.raises(mc.InputError, match=next(iter(change)).rstrip("s")):
        mc.backtest(make_returns(120, 6), EQUAL, **{"windows": 24} | change)
