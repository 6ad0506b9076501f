"""The smallest, tightest and oddest inputs give the right answer or a clear error."""

import numpy as np
import pytest

import mcalloc as mc

ESTIMATORS = [
    mc.LedoitWolf(),
    mc.OAS(),
    mc.ConstantCorrelation(),
    mc.SingleFactor(),
    mc.SchaferStrimmer(),
    mc.QuadraticInverse(),
    mc.Bayes(),
    mc.PlugIn(mc.BayesStein(), mc.LedoitWolf()),
]
RULES = [
    mc.MinVariance(),
    mc.MinVariance((0, 1)),
    mc.MeanVariance(5),
    mc.MaxSharpe(),
    mc.EqualRiskContribution(),
    mc.InverseVolatility(),
]


def named(block):
    return type(block).__name__


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [*ESTIMATORS, mc.JamesStein(), mc.Jorion(), mc.FactorModel()], ids=named)
def test_one_asset_keeps_about_its_own_moments(make_returns, estimator):
    returns = make_returns(500, 1)
    fit = mc.estimate(returns, estimator)
    np.testing.assert_allclose(
        [fit.mean.item(), fit.cov.iloc[0, 0]], [returns.mean().item(), returns.var().item()], 0.02
    )


@pytest.mark.slow
def test_every_rule_holds_all_of_one_asset(make_returns):
    returns = make_returns(60, 1) + 0.05
    result = mc.backtest(returns, dict(enumerate(map(mc.Strategy, RULES))), 24)
    for number in range(len(RULES)):
        np.testing.assert_allclose(result.returns(number), returns.iloc[24:, 0], atol=1e-14)


def test_two_assets_have_the_textbook_weights(make_returns):
    returns = make_returns(60, 2)
    (a, c), (_, b) = returns.cov().to_numpy()
    assert mc.allocate(returns, mc.Strategy(mc.MinVariance())).iloc[0] == pytest.approx((b - c) / (a + b - 2 * c))
    risk_parity = mc.allocate(returns, mc.Strategy(mc.EqualRiskContribution()))
    assert risk_parity.iloc[0] == pytest.approx(b**0.5 / (a**0.5 + b**0.5))


@pytest.mark.parametrize("n_assets", [6, 30])
def test_periods_one_either_side_of_the_assets(make_returns, n_assets):
    returns, plain = make_returns(n_assets + 1, n_assets), mc.Strategy(mc.MinVariance())
    direction = np.linalg.solve(returns.cov(), np.ones(n_assets))
    np.testing.assert_allclose(mc.allocate(returns, plain), direction / direction.sum(), atol=1e-7)
    for short in (returns[:-1], returns[:-2]):
        with pytest.raises(mc.EstimationError, match=f"T = {len(short)} and N = {n_assets}"):
            mc.allocate(short, plain)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=named)
def test_shrinkage_works_there_at_any_scale(make_returns, estimator):
    strategy = mc.Strategy(mc.MinVariance(), estimator)
    for n_periods in (5, 6, 7):
        returns = make_returns(n_periods, 6, seed=1)
        weights = mc.allocate(returns, strategy)
        for scale in (1e-8, 1e4):
            np.testing.assert_allclose(mc.allocate(returns / 0.04 * scale, strategy), weights, atol=1e-8)


@pytest.mark.parametrize("dtype", ["int32", "Int64", "float32", object, str])
def test_columns_of_any_numeric_type(make_returns, dtype):
    whole = (1000 * make_returns(40, 6)).round()
    strategy = mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
    np.testing.assert_array_equal(mc.allocate(whole.astype(dtype), strategy), mc.allocate(whole, strategy))


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_number_deep_in_a_stack_is_named_even_if_the_rule_ignores_it(value, word):
    stack = np.random.default_rng(0).normal(0, 0.05, (5, 20, 3))
    stack[3, 7, 1] = value
    with pytest.raises(mc.InputError, match=f"{word} at row 7, column 1 of sample 3"):
        mc.allocate(stack, mc.Strategy(mc.EqualWeight()))
