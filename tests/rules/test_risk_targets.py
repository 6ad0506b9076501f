"""Risk budgets, maximum diversification, target risk and volatility targeting."""

import jax
import numpy as np
import pytest

import mcalloc as mc
from mcalloc import Status

TIGHT = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}


def test_risk_contributions_follow_very_unequal_budgets(x64):
    rng = np.random.default_rng(0)
    vectors, _ = np.linalg.qr(rng.normal(size=(200, 12, 12)))
    roots = vectors * 10 ** (-2 * rng.random((200, 1, 12))) * 10 ** rng.uniform(-3, 0, (200, 12, 1))
    covs = roots @ roots.mT
    budgets = 10 ** (-np.linspace(0, 8, 200)[:, None] * rng.random((200, 12))) * (rng.random((200, 12)) < 0.8)
    solve = jax.vmap(lambda cov, budget: mc.EqualRiskContribution(budget)(mc.Moments.of(cov[0], cov)))
    weights, status = map(np.asarray, solve(covs, budgets))
    contributions = weights * (covs @ weights[..., None])[..., 0]
    assert not status.any()
    np.testing.assert_array_equal(weights > 0, budgets > 0)
    shares = [x / x.sum(axis=1, keepdims=True) for x in (contributions, budgets)]
    np.testing.assert_allclose(*shares, rtol=1e-6, atol=1e-12)
    assert (solve(covs, 0 * budgets).status == Status.NO_RISK_BUDGET).all()


def test_target_risk_at_and_past_the_ends_of_the_frontier(x64):
    cov = np.diag([0.04, 0.04, 0.01])

    def answer(volatility, mean=(0.1, 0.1, 0.05)):
        return mc.TargetRisk(volatility, (0, None))(mc.Moments.of(np.array(mean), cov))

    least = (1 / np.diag(cov)).sum() ** -0.5
    np.testing.assert_allclose(answer(least).weights, np.array([1, 1, 4]) / 6, atol=1e-6)
    assert answer(0.999 * least).status == Status.INFEASIBLE
    # More risk would earn nothing, so the tie is split.
    np.testing.assert_allclose(answer(1.0).weights, [0.5, 0.5, 0], atol=1e-13)
    np.testing.assert_allclose(answer(1.0, (0.1, 0.1, 0.1)).weights, np.array([1, 1, 4]) / 6, atol=1e-13)


def test_a_volatility_target_is_met_unless_leverage_forbids(make_returns):
    returns = make_returns(60, 5)
    inner = mc.allocate(returns, mc.Strategy(mc.InverseVolatility()))
    for volatility, scale in ((0.01, 0.01 / (returns @ inner).std(ddof=0)), (0.5, 1.5)):
        rule = mc.VolatilityTarget(mc.InverseVolatility(), volatility, max_leverage=1.5)
        np.testing.assert_allclose(mc.allocate(returns, mc.Strategy(rule)), scale * inner)
    with pytest.raises(mc.EstimationError, match="singular"):
        mc.allocate(0 * returns + 0.01, mc.Strategy(mc.VolatilityTarget(mc.EqualWeight(), 0.01)))


def test_a_penalised_rule_sees_its_own_holdings_under_a_volatility_target(x64, make_returns):
    returns = make_returns(60, 3)
    moments, mix = mc.Moments.of(returns.mean().to_numpy(), returns.cov().to_numpy()), np.array([0.5, 0.3, 0.2])
    rule = mc.VolatilityTarget(mc.MinVariance(turnover_penalty=1.0), 0.02)
    weights, _ = rule(moments.at(mc.Position(0.4 * mix, 0.4 * mix)))
    np.testing.assert_allclose(weights, mix * 0.02 / np.sqrt(mix @ moments.cov @ mix))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", ["budgets", "diversification", "target"])
def test_the_industries_against_skfolio(shared_table, name):
    skfolio = pytest.importorskip("skfolio.optimization")
    returns = shared_table("ff_industries_monthly.csv", index_col=0).to_numpy() / 100
    budgets, maximise = np.linspace(1, 5, 48), skfolio.ObjectiveFunction.MAXIMIZE_RETURN
    rule, peer = {
        "budgets": (mc.EqualRiskContribution(budgets), skfolio.RiskBudgeting(risk_budget=budgets)),
        "diversification": (mc.MaxDiversification((0, 0.1)), skfolio.MaximumDiversification(max_weights=0.1)),
        # Its covariance has the divisor T − 1.
        "target": (
            mc.TargetRisk(0.048 * np.sqrt(119 / 120), (0, 0.1)),
            skfolio.MeanRisk(maximise, max_standard_deviation=0.048, max_weights=0.1),
        ),
    }[name]
    windows = np.stack([returns[start : start + 120] for start in (0, 180, 360, 540)])
    for window, weights in zip(windows, mc.allocate(windows, mc.Strategy(rule)), strict=True):
        expected = peer.set_params(solver_params=TIGHT).fit(window).weights_
        # On a curved limit, a conic solver's weights have half the digits of its objective.
        np.testing.assert_allclose(weights, expected, atol=1e-6 if name == "diversification" else 1e-5)
        if name == "budgets":
            risks = weights * (np.cov(window.T) @ weights)
            np.testing.assert_allclose(risks / risks.sum(), budgets / budgets.sum(), rtol=1e-9)
        if name == "target":
            assert window.mean(axis=0) @ weights == pytest.approx(window.mean(axis=0) @ expected, rel=1e-8)
