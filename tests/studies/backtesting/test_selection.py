import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcalloc as mc
from mcalloc.studies.backtesting.selection import cross_validate, deflate


def one_asset_each(returns, **options):
    """A cell for each asset, which holds it alone from row 12."""
    targets = {
        name: pd.DataFrame([1.0 * (returns.columns == name)], returns.index[:1], returns.columns) for name in returns
    }
    return mc.backtest(returns, targets, 12, **options)


@pytest.fixture(scope="module")
def returns(make_returns):
    return make_returns(240, 4)


@pytest.mark.parametrize(("by", "lookback"), [("sharpe", 18), ("volatility", 18), ("sharpe", None)])
def test_walk_forward_follows_the_past_best_and_pays_to_switch(returns, by, lookback):
    result = one_asset_each(returns, cost_bps=50, risk_free=0.002)
    record = pd.DataFrame({name: result.returns(name) for name in returns})
    past = (record - 0.002).rolling(lookback or 1000, min_periods=lookback or 24)
    figures = (past.mean() / past.std() if by == "sharpe" else past.std()).shift().dropna()[::5] * 12**0.5
    chosen = figures.idxmax(axis="columns") if by == "sharpe" else figures.idxmin(axis="columns")

    forward = result.walk_forward(by, lookback, every=5)
    assert forward.choices["strategy"].to_dict() == chosen.to_dict()
    np.testing.assert_allclose(forward.choices[by], [figures.loc[item] for item in chosen.items()])
    held = chosen.reindex(returns.index).ffill().dropna()
    traded = np.r_[1, 2 * (held.to_numpy()[1:] != held.to_numpy()[:-1])]
    expected = (1 + np.array([returns.loc[item] for item in held.items()])) * (1 - 0.005 * traded) - 1
    np.testing.assert_allclose(forward.returns(), expected, atol=1e-12)
    assert forward.returns().index.equals(held.index)

    summary, later = forward.summary().iloc[0], record.loc[held.index] - 0.002
    assert summary["switches"] == (traded == 2).sum() > 0
    assert summary["sharpe"] == pytest.approx((expected.mean() - 0.002) / expected.std(ddof=1) * 12**0.5)
    best = (later.mean() / later.std()).max() if by == "sharpe" else later.std().min()
    assert summary[f"hindsight_{by}"] == pytest.approx(best * 12**0.5)


@pytest.mark.parametrize("lag", [0, 2])
def test_choices_never_depend_on_later_returns(returns, lag):
    before = one_asset_each(returns, lag=lag).walk_forward(lookback=6, every=1)
    for row in range(60, 200, 20):
        changed = returns.copy()
        changed.iloc[row:] = -changed.iloc[row:, ::-1].to_numpy()
        changed.loc[returns.index[row + 9], before.choices["strategy"].loc[returns.index[row]]] = -1  # ruin
        after, known = one_asset_each(changed, lag=lag).walk_forward(lookback=6, every=1), returns.index[row + lag]
        pd.testing.assert_frame_equal(after.choices.loc[:known], before.choices.loc[:known], check_exact=True)
        assert not after.choices.equals(before.choices)


def test_with_one_cell_walk_forward_is_that_cell(returns):
    result = mc.backtest(returns, mc.Strategy(mc.MinVariance()), 36, rebalance=3, cost_bps=20)
    forward = result.walk_forward("volatility", every=7)
    assert forward.choices.index.isin(result.weights().index).all()
    # It buys from cash on its first date, and so holds the same weights from then on.
    np.testing.assert_allclose(forward.returns()[1:], result.returns()[25:], atol=1e-12)


def test_cross_validation_is_the_plain_loop():
    series = np.random.default_rng(0).normal(0.1, 1, (63, 5))
    blocks, rows = np.array_split(np.arange(63), 6), []
    for half in itertools.combinations(range(6), 3):
        inside = np.isin(np.arange(63), np.concatenate([blocks[k] for k in half]))
        first, second = (x.mean(axis=0) / x.std(axis=0, ddof=1) for x in (series[inside], series[~inside]))
        rows.append([first.max(), second[first.argmax()], (stats.rankdata(second)[first.argmax()] - 1) / 4])
    np.testing.assert_allclose(cross_validate(series, "sharpe", 6).sort_values("in_sample"), sorted(rows))


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0, 0.6, 0.98])
def test_equal_strategies_overfit_half_the_time_and_the_deflated_test_holds_its_level(correlation):
    rng = np.random.default_rng(0)
    samples = correlation**0.5 * rng.standard_t(6, (1000, 120, 1))
    samples = samples + (1 - correlation) ** 0.5 * rng.standard_t(6, (1000, 120, 20))
    ranks = [cross_validate(series, "sharpe", 6)["rank"] for series in samples]
    assert np.mean(np.array(ranks) < 0.5) == pytest.approx(0.5, abs=0.04)
    assert np.mean([deflate(series)[1] > 0.95 for series in samples]) < 0.075


def test_luck_is_the_expected_best_of_worthless_trials():
    samples = np.random.default_rng(0).normal(size=(400, 200, 50))
    best = (samples.mean(axis=1) / samples.std(axis=1, ddof=1)).max(axis=1)
    assert np.mean([deflate(series)[0] for series in samples]) == pytest.approx(best.mean(), rel=0.05)


def test_real_merit_is_not_called_overfitting(returns):
    result = one_asset_each(returns + np.array([0, 0, 0.05, 0])).overfitting()
    assert (result.probability, len(result.splits)) == (0, 12_870)
    assert result.deflated_sharpe > 0.95
    assert result.summary()[["strategy", "n_cells"]].iloc[0].tolist() == ["A2", 4]


def test_copies_are_one_trial(returns):
    result = one_asset_each(returns.assign(A3=returns["A0"])).overfitting("volatility", n_blocks=8)
    assert result.summary()["n_cells"].item() == 3


def test_results_print_and_plot(returns):
    from matplotlib.figure import Figure

    result = one_asset_each(returns)
    for outcome, words in (
        (result.walk_forward(), "highest Sharpe ratio until then"),
        (result.overfitting(), "splits"),
    ):
        assert words in repr(outcome)
        assert len(outcome.plot(Figure().subplots()).get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda result: result.walk_forward(by="mean"), "by must be one of"),
        (lambda result: result.walk_forward(every=0), "every"),
        (lambda result: result.walk_forward(lookback=500), "Lower lookback"),
        (lambda result: result.overfitting(n_blocks=7), "must be even"),
        (lambda result: result.overfitting(n_blocks=40), "n_blocks"),
    ],
)
def test_bad_requests_are_named(returns, call, cause):
    with pytest.raises(mc.McallocError, match=cause):
        call(one_asset_each(returns))
