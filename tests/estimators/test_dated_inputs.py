"""Forecasts, observed factors and market weights, at one date and through a backtest."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from benchmarks.reference.rules import mean_variance
from mcalloc.core.labels import Trailing
from mcalloc.sample import Rows, Window, sample_of

LISTED = np.array([1.0, 1, 0, 1, 1])


def regression_model(rows, factors, weights=None):
    """B F B' + D by weighted least squares."""
    weights = np.ones(len(rows)) if weights is None else weights
    design, root = np.c_[np.ones(len(rows)), factors], np.sqrt(weights)[:, None]
    coefficients = np.linalg.lstsq(design * root, rows * root, rcond=None)[0]
    specific = np.average((rows - design @ coefficients) ** 2, axis=0, weights=weights)
    factor_cov = np.atleast_2d(np.cov(factors.T, aweights=weights, ddof=0))
    return coefficients[1:].T @ factor_cov @ coefficients[1:] + np.diag(specific)


def test_a_forecast_is_the_mean(make_returns):
    returns, forecast = make_returns(40, 3), {"A2": 0.03, "A0": 0.01, "A1": 0.02}
    assert mc.estimate(returns, mc.Forecast(forecast)).mean.to_dict() == forecast


@pytest.mark.parametrize(
    ("block", "field", "failure"),
    [
        (mc.Forecast(np.ones(5)), "values", mc.Status.NO_FORECAST),
        (mc.BlackLitterman(np.ones(5)), "market_weights", mc.Status.NO_MARKET_WEIGHT),
    ],
)
def test_only_a_listed_asset_needs_a_value(x64, make_returns, block, field, failure):
    rows = make_returns(40, 5).to_numpy()

    @jax.jit
    def estimate(values):
        return eqx.tree_at(lambda b: getattr(b, field), block, values).checked_estimate(sample_of(Rows(rows), LISTED))

    whole, unlisted_gap = estimate(np.ones(5)), estimate(np.array([1, 1, np.nan, 1, 1]))
    assert unlisted_gap.status == mc.Status.OK and unlisted_gap.mean[2] == 0
    np.testing.assert_array_equal(unlisted_gap.mean, whole.mean)
    assert estimate(np.array([np.nan, 1, 1, 1, 1])).status == failure


def test_observed_factors_are_regressions_over_the_window(x64, make_returns):
    panel, frame = make_returns(60, 5).to_numpy(), make_returns(60, 2, seed=1)
    model = mc.Exponential(9, mc.FactorModel(factors=frame))

    @jax.jit
    def estimate(factors, start):
        dated = eqx.tree_at(lambda m: m.estimator.factors, model, Trailing(factors, jnp.int32(50)))
        moments = dated.checked_estimate(sample_of(Window(jnp.asarray(panel), start, jnp.int32(50)), LISTED))
        return moments.cov, moments.status

    factors = frame.to_numpy().copy()
    factors[:21] = factors[50:] = np.nan
    cov, status = estimate(factors, np.int32(21))
    expected = regression_model(panel[21:50] * LISTED, factors[21:50], 0.5 ** (np.arange(29)[::-1] / 9))
    assert status == mc.Status.OK
    np.testing.assert_allclose(cov, expected, rtol=1e-10, atol=1e-18)
    assert estimate(factors, np.int32(20))[1] == mc.Status.NO_FACTOR_RETURN
    assert estimate(factors, np.int32(47))[1] == mc.Status.TOO_FEW_OBSERVATIONS
    assert estimate(factors[:, [0, 0]] * [1, 3], np.int32(21))[1] == mc.Status.COLLINEAR_FACTORS
    assert estimate(factors * [1, 0] + 0.1, np.int32(21))[1] == mc.Status.COLLINEAR_FACTORS


@pytest.mark.slow
def test_a_backtest_sees_each_input_as_it_was_known(make_returns):
    returns, factors, forecasts = make_returns(50, 5), make_returns(50, 2, seed=1), make_returns(50, 5, seed=2) / 10
    forecasts.iloc[40, 2] = np.nan
    estimator = mc.PlugIn(mc.Forecast(mc.Dated(forecasts)), mc.FactorModel(factors=factors))
    result = mc.backtest(returns, {"ours": mc.Strategy(mc.MeanVariance(20), estimator)}, 30)
    assert result.summary()["failures"].tolist() == [1]
    for stop in (30, 35, 49):
        cov = regression_model(returns.to_numpy()[stop - 30 : stop], factors.to_numpy()[stop - 30 : stop])
        expected = mean_variance(forecasts.to_numpy()[stop - 1], cov, 20)
        np.testing.assert_allclose(result.weights("ours", 30).loc[returns.index[stop]], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.Forecast({"A0": 0.01}), "leave out"),
        (lambda: mc.Forecast([0.01, 0.02]), "3 assets"),
        (lambda: mc.Forecast([0.01, np.inf, 0]), "finite"),
        (lambda: mc.Forecast(pd.DataFrame(np.ones((2, 3)), ["2020", "2021"])), "Dated"),
        (lambda: mc.FactorModel(pd.DataFrame({"market": [0.1]})), "factors=frame"),
        (lambda: mc.FactorModel(2, factors=pd.DataFrame({"market": [0.1]})), "not both"),
        (lambda: mc.FactorModel(factors=np.ones((40, 2))), "DataFrame"),
        (lambda: mc.FactorModel(factors=pd.DataFrame({"date": ["May"]})), "numbers"),
    ],
)
def test_bad_settings_are_refused(make_returns, build, message):
    with pytest.raises(mc.InputError, match=message):
        mc.estimate(make_returns(40, 3), build())
