import numpy as np
import pandas as pd
import pytest

import mcalloc as mc

pytest.importorskip("sklearn")

from sklearn.covariance import OAS
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from mcalloc.adapters.sklearn import SklearnCovariance


@pytest.mark.slow
def test_scikit_learns_estimator_checks():
    statuses = [result["status"] for result in check_estimator(SklearnCovariance(mc.OAS()), on_skip=None)]
    assert statuses.count("passed") > 30


def test_it_stands_in_for_scikit_learns_own(make_returns):
    train, test = make_returns(30, 5), make_returns(30, 5, seed=1)
    ours, theirs = SklearnCovariance(mc.OAS()).fit(train), OAS().fit(train)
    np.testing.assert_allclose(ours.get_precision(), theirs.get_precision(), rtol=1e-10)
    np.testing.assert_allclose(ours.mahalanobis(test), theirs.mahalanobis(test), rtol=1e-10)
    assert ours.score(test) == pytest.approx(theirs.score(test), rel=1e-10)


def test_a_grid_search_prefers_shrinkage_on_a_short_sample(make_returns):
    grid = {"estimator": [mc.LedoitWolf(0.0), mc.LedoitWolf(0.3)]}
    assert GridSearchCV(SklearnCovariance(), grid).fit(make_returns(10, 5)).best_index_ == 1


def test_settings_by_name_and_singular_samples(make_returns):
    returns = make_returns(30, 3)
    model = mc.BlackLitterman({"A2": 5, "A0": 1, "A1": 2})
    np.testing.assert_allclose(SklearnCovariance(model).fit(returns).location_, mc.estimate(returns, model).mean)
    with pytest.raises(mc.EstimationError, match="singular"):
        SklearnCovariance(model).fit(returns[:3])


def test_inside_a_skfolio_optimiser(make_returns):
    pytest.importorskip("skfolio")
    from skfolio.optimization import MeanRisk
    from skfolio.prior import EmpiricalPrior

    from mcalloc.adapters.skfolio import SkfolioCovariance

    returns = make_returns(30, 5)
    model = MeanRisk(prior_estimator=EmpiricalPrior(covariance_estimator=SkfolioCovariance(mc.OAS()))).fit(returns)
    np.testing.assert_array_equal(
        model.prior_estimator_.return_distribution_.covariance, mc.estimate(returns, mc.OAS()).cov
    )
    # The tolerance is that of skfolio's conic solver.
    expected = mc.allocate(returns, mc.Strategy(mc.MinVariance(bounds=(0, 1)), mc.OAS()))
    np.testing.assert_allclose(model.weights_, expected, atol=1e-4)


def test_an_estimate_feeds_pyportfolioopt_with_its_labels(make_returns):
    pypfopt = pytest.importorskip("pypfopt")
    estimate = mc.estimate(make_returns(30, 5), mc.OAS())
    weights = pd.Series(pypfopt.EfficientFrontier(estimate.mean, estimate.cov).min_volatility())
    pd.testing.assert_series_equal(weights, mc.optimise(estimate, mc.MinVariance(bounds=(0, 1))), atol=1e-6)
