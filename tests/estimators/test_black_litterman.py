import jax
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from benchmarks.reference.core import Sample
from benchmarks.reference.estimators import black_litterman
from mcalloc.sample import Rows, sample_of

VALUES = pd.Series({"A3": 10.0, "A0": 40, "A2": 20, "A1": 30})
WEIGHTS = VALUES.sort_index().to_numpy() / 100
PICKS, VIEWS = np.array([[0, 0, 1.0, 0], [1, 0, 0, -1]]), np.array([0.01, 0.002])


def model(variances=(None, None)):
    views = [mc.View("A2", 0.01, variances[0]), mc.View({"A3": -1, "A0": 1}, 0.002, variances[1])]
    return mc.BlackLitterman(VALUES, views, risk_aversion=3, tau=0.1)


@pytest.mark.parametrize("variances", [(None, None), (1e-5, 4e-4)])
def test_pyportfolioopt(make_returns, variances):
    peer = pytest.importorskip("pypfopt.black_litterman")
    returns = make_returns(60, 4)
    cov = returns.cov(ddof=0)
    prior = peer.market_implied_prior_returns(VALUES.sort_index(), 3, cov, risk_free_rate=0)
    omega = None if variances[0] is None else np.diag(variances)
    expected = peer.BlackLittermanModel(cov, prior, Q=VIEWS, P=PICKS, omega=omega, tau=0.1).bl_returns()
    pd.testing.assert_series_equal(mc.estimate(returns, model(variances)).mean, expected, rtol=1e-12, atol=0)


def test_as_the_centre_of_a_prior(make_returns):
    returns = make_returns(60, 4)
    centre, _ = black_litterman(Sample(returns.to_numpy()), WEIGHTS, 3, PICKS, VIEWS, tau=0.1)
    estimate = mc.estimate(returns, mc.Bayes(centre=model(), mean_strength=40))
    np.testing.assert_allclose(estimate.mean, 0.4 * centre + 0.6 * returns.mean(), rtol=1e-12)


def test_with_no_views_the_market_is_optimal(make_returns):
    strategy = mc.Strategy(mc.MaxSharpe(), mc.BlackLitterman(VALUES))
    np.testing.assert_allclose(mc.allocate(make_returns(60, 4), strategy), WEIGHTS, atol=1e-12)


def test_a_view_on_an_unlisted_asset_is_left_out(x64, make_returns):
    returns = make_returns(60, 4)
    bound, rows = model().bind(returns.columns), returns.to_numpy()
    mean = jax.jit(lambda x: bound.checked_estimate(sample_of(Rows(x), np.array([1.0, 1, 1, 0]))).mean)(rows)
    expected, _ = black_litterman(Sample(rows[:, :3]), WEIGHTS[:3] / 0.9, 3, PICKS[:1, :3], VIEWS[:1], tau=0.1)
    np.testing.assert_allclose(mean, [*expected, 0], rtol=1e-12)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.BlackLitterman(VALUES, [mc.View("B", 0.01)]), "data lack"),
        (lambda: mc.BlackLitterman(VALUES[:3]), "leave out"),
        (lambda: mc.BlackLitterman([1, -1, 0, 0]), "positive sum"),
        (lambda: mc.BlackLitterman(VALUES, {"A0": 0.01}), "each view"),
    ],
)
def test_bad_settings_are_refused(make_returns, build, message):
    with pytest.raises(mc.InputError, match=message):
        mc.estimate(make_returns(60, 4), build())
