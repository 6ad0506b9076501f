import numpy as np
import pytest

import mcalloc as mc


@pytest.fixture(scope="session")
def market():
    return mc.GaussianMarket.equicorrelated(8)


@pytest.fixture(scope="session")
def strategies(market):
    prior = mc.NIW(np.zeros(8), 20, np.diag(market.cov).mean() * np.eye(8), 20)
    rule = mc.MeanVariance(0.5)
    return {
        "sample": mc.Strategy(rule),
        "bayes": mc.Strategy(rule, mc.Bayes(prior)),
        "1/N": mc.Strategy(mc.EqualWeight()),
    }


@pytest.fixture(scope="session")
def exact_cost():
    """The sample mean-variance rule's expected cost on a Gaussian market, for T > N + 3."""

    def cost(market, t, gamma=0.5):
        n, precision = len(market.mean), np.linalg.inv(market.cov)
        variance = 1 / precision.sum()
        mean = variance * (precision @ market.mean).sum()
        slope = market.mean @ precision @ market.mean - mean**2 / variance
        tilt = slope - (t - 2) * (t * slope + n - 1) / (2 * (t - n) * (t - n - 3))
        expected = mean - gamma * variance * (t - 2) / (2 * (t - n - 1)) + t / (gamma * (t - n - 1)) * tilt
        return mean - gamma * variance / 2 + slope / (2 * gamma) - expected

    return cost
