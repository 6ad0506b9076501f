"""Kan and Zhou (2007), Tu and Zhou (2011), DeMiguel, Garlappi and Uppal (2009), and Ledoit and Wolf (2012)."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import mcalloc as mc
from mcalloc.linalg import eigh

N, GAMMA, THETA, PSI, MU_G = 10, 3.0, 0.15856, 0.130, 0.00444
PLUG_IN = mc.Strategy(mc.MeanVariance(GAMMA, budget=None))


def market_with(n_assets, best_sharpe, least_risk_sharpe, least_risk_mean=MU_G):
    """Uncorrelated assets of one variance, so that 1/N is the minimum-variance portfolio."""
    variance = n_assets * (least_risk_mean / least_risk_sharpe) ** 2
    tilt = np.linspace(-1, 1, n_assets)
    tilt *= np.sqrt(variance * (best_sharpe**2 - least_risk_sharpe**2)) / np.linalg.norm(tilt)
    return mc.GaussianMarket(least_risk_mean + tilt, variance * np.eye(n_assets))


MARKET, IDEAL = market_with(N, THETA, np.sqrt(THETA**2 - PSI**2)), THETA**2 / (2 * GAMMA)
EQUAL = np.full(N, 1 / N)
# 1/N's squared distance from the ideal weights, in the metric of Σ.
P = EQUAL @ MARKET.cov @ EQUAL - 2 * EQUAL @ MARKET.mean / GAMMA + THETA**2 / GAMMA**2


def c_of(t, n=N):
    return (t - n - 1) * (t - n - 4) / (t * (t - 2))


def a_of(t):
    return c_of(t) * t / (t - N - 2)


def q_of(t):
    return ((1 / a_of(t) - 1) * THETA**2 + N / (a_of(t) * t)) / GAMMA**2


def plug_in_gain(t, n=N, theta=THETA):
    """2γ times the plug-in rule's expected certainty equivalent."""
    return t / (t - n - 2) * (2 - 1 / c_of(t, n)) * theta**2 - n / (c_of(t, n) * (t - n - 2))


class TwoFunds(mc.AbstractRule):
    def allocate(self, moments):
        t = moments.count
        return c_of(t) * THETA**2 / (THETA**2 + N / t) * moments.covariance.solve(moments.mean) / GAMMA


class ThreeFunds(mc.AbstractRule):
    def allocate(self, moments):
        eta = PSI**2 / (PSI**2 + N / moments.count)
        return c_of(moments.count) / GAMMA * moments.covariance.solve(eta * moments.mean + (1 - eta) * MU_G)


class WithEqualWeight(mc.AbstractRule):
    def allocate(self, moments):
        t = moments.count
        share = P / (P + q_of(t))
        return (1 - share) / N + share * (t - N - 2) / t * moments.covariance.solve(moments.mean) / GAMMA


@pytest.mark.slow
def test_utilities_with_cash():
    t = np.array([60, 120, 240])
    exact = {
        "plug-in": plug_in_gain(t) / (2 * GAMMA),
        "TwoFunds": a_of(t) * IDEAL * THETA**2 / (THETA**2 + N / t),
        "ThreeFunds": a_of(t) * IDEAL * (1 - N / t / (THETA**2 + THETA**2 * N / (PSI**2 * t))),
        "WithEqualWeight": IDEAL - GAMMA / 2 * P * q_of(t) / (P + q_of(t)),
    }
    np.testing.assert_allclose(100 * exact["plug-in"], [-5.121, -1.528, -0.413], rtol=0.006)
    strategies = {rule.__name__: mc.Strategy(rule()) for rule in (TwoFunds, ThreeFunds, WithEqualWeight)}
    table = mc.opportunity_cost(MARKET, {"plug-in": PLUG_IN} | strategies, t, GAMMA, 50_000, cash=True).summary()
    assert (abs(IDEAL - table["cost"] - np.concatenate([*exact.values()])) < 4 * table["std_error"]).all()


@pytest.mark.slow
def test_the_expected_sharpe_ratio():
    market = market_with(N, 0.17912, 0.1)
    row = mc.simulate(market, PLUG_IN, 60, {"sharpe": mc.metrics.true_sharpe}, 200_000).summary().iloc[0]
    assert abs(row["value"] - 0.06548) < 4 * row["std_error"] + 5e-6


@pytest.mark.slow
@pytest.mark.parametrize(("n_assets", "months"), [(25, 3239), (50, 6470)])
def test_critical_windows(n_assets, months):
    assert optimize.brentq(lambda t: plug_in_gain(t, n_assets, 0.15) - 0.12**2, 100, 1e5) == pytest.approx(
        months, abs=1
    )
    # At this mean, 1/N is also the best amount of itself to hold.
    market = market_with(n_assets, 0.15, 0.12, 0.12**2 / GAMMA)
    strategies = {"plug-in": PLUG_IN, "1/N": mc.Strategy(mc.EqualWeight())}
    row = mc.break_even(market, strategies, "1/N", GAMMA, n_reps=2000, cash=True).summary().iloc[0]
    assert abs(row["n_obs"] - months) < 1.1 * (row["high"] - row["low"]) < 0.04 * months


@pytest.mark.slow
def test_linear_shrinkage_removes_two_thirds_of_the_avoidable_loss():
    def distance(decision, truth):
        """From the best matrix with the sample's eigenvectors, which linear shrinkage keeps."""
        values, vectors = eigh(decision.moments.cov)
        return jnp.sum((values - jnp.sum(vectors * (truth.cov @ vectors), axis=0)) ** 2)

    market = mc.GaussianMarket(np.zeros(100), np.diag(np.repeat([1.0, 3, 10], [20, 40, 40])))
    strategies = {"sample": mc.Strategy(mc.EqualWeight()), "shrunk": mc.Strategy(mc.EqualWeight(), mc.LedoitWolf())}
    sample, shrunk = mc.simulate(market, strategies, 300, {"distance": distance}, 300).summary()["value"]
    assert 1 - shrunk / sample == pytest.approx(0.677, abs=0.006)


@pytest.mark.slow
@pytest.mark.parametrize("study", [mc.opportunity_cost, mc.cost_breakdown])
def test_cash_must_be_asked_for(study):
    market = mc.GaussianMarket([0.1, 0.2], np.eye(2))
    with pytest.raises(mc.InputError, match=r"strategy 'levered'.*cash=True"):
        study(market, {"levered": PLUG_IN}, 40, GAMMA, 10)


@pytest.mark.slow
def test_the_breakdown_with_cash_has_the_exact_mean_part():
    table = mc.cost_breakdown(MARKET, PLUG_IN, 60, GAMMA, cash=True).summary().set_index("source")
    assert table["cost"]["rule"] == pytest.approx(0, abs=1e-12)
    assert abs(table["cost"]["mean"] - N / (2 * GAMMA * 60)) < 4 * table["std_error"]["mean"]


@pytest.mark.slow
def test_a_mean_exists_with_cash_only_above_four_spare_periods():
    table = mc.opportunity_cost(MARKET, PLUG_IN, [N + 4, N + 5], GAMMA, 2000, cash=True).summary()
    assert table["cost"].isna().tolist() == [True, False]


@pytest.mark.slow
def test_the_constrained_ideal_keeps_a_budget_and_active_bounds():
    market = mc.GaussianMarket([0.5, 0.1, -0.4], np.eye(3))
    strategies = {
        "invested": mc.Strategy(mc.MeanVariance(1)),
        "active": mc.Strategy(mc.MinVariance(benchmark=[0.6, 0.2, 0.2], active_bounds=0.1)),
    }
    table = mc.opportunity_cost(market, strategies, 10**7, 1, 10, ideal="constrained", cash=True).summary()
    best, held = (market.certainty_equivalent(np.array(w), 1) for w in ([0.65, 0.25, 0.1], [0.6, 0.2, 0.2]))
    np.testing.assert_allclose(table["cost"], [0, best - held], atol=1e-6)
