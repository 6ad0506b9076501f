"""An optimiser's own kernel."""

import numpy as np
import pytest

import mcalloc as mc
from mcalloc.studies.simulation import experiment


def long_only(estimator):
    return mc.Strategy(mc.MeanVariance(3, (0, None)), estimator)


@pytest.mark.slow
def test_another_estimator_does_not_compile_the_optimiser_again(compilations):
    market = mc.GaussianMarket.equicorrelated(7)
    mc.opportunity_cost(market, long_only(mc.LedoitWolf()), [30, 60], 3, 200)
    assert len(compilations) == 2
    for estimator in (mc.OAS(), mc.Bayes()):
        compilations.clear()
        mc.opportunity_cost(market, long_only(estimator), 40, 3, 300)
        assert len(compilations) == 1
    compilations.clear()
    mc.opportunity_cost(market, {"a": long_only(mc.Bayes()), "b": long_only(mc.OAS())}, 50, 3, 100, cash=True)
    assert not compilations


@pytest.mark.slow
@pytest.mark.parametrize("kind", [mc.GaussianMarket, mc.PosteriorMarket, mc.GarchMarket])
def test_two_kernels_give_the_draws_of_one(make_returns, monkeypatch, kind):
    market = kind.fit(make_returns(300, 4))
    strategies = {a: long_only(mc.LedoitWolf(a)) for a in (0.0, 0.3, 1.0)} | {"1/N": mc.Strategy(mc.EqualWeight())}

    def draws():
        result = mc.simulate(market, strategies, [3, 20], {"cost": mc.metrics.cost(3, ideal="constrained")}, 300)
        return [result.draws(name, size, "cost") for name in strategies for size in (3, 20)]

    apart = draws()
    monkeypatch.setattr(experiment, "_LONG_RUN", 0)
    np.testing.assert_allclose(apart, draws(), rtol=1e-9, atol=1e-12)
    assert np.isnan(apart[0]).all() and np.isfinite(apart[1:]).all()
