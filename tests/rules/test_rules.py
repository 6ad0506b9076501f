"""The rules that need no quadratic program, and the published figures."""

import functools

import jax
import numpy as np
import pytest

import mcalloc as mc
from benchmarks.reference import estimators as reference_estimators
from benchmarks.reference import rules as reference
from benchmarks.reference.core import Sample
from mcalloc.core.requirements import requirements_of
from mcalloc.linalg import Dense
from mcalloc.sample.plan import plan_sample

RULES = {
    "equal": (mc.EqualWeight(), reference.equal_weight),
    "inverse volatility": (mc.InverseVolatility(), reference.inverse_volatility),
    "equal risk": (mc.EqualRiskContribution(), reference.equal_risk_contribution),
    "min variance": (mc.MinVariance(), reference.min_variance),
    "mean-variance": (mc.MeanVariance(20), functools.partial(reference.mean_variance, risk_aversion=20)),
    "target": (mc.TargetReturn(0.01), functools.partial(reference.target_return, target=0.01)),
    "max Sharpe": (mc.MaxSharpe(), reference.max_sharpe),
    "diversification": (mc.MaxDiversification(), reference.max_diversification),
    "target risk": (mc.TargetRisk(0.06), functools.partial(reference.target_risk, volatility=0.06)),
    "volatility target": (
        mc.VolatilityTarget(mc.MinVariance(), 0.02),
        functools.partial(reference.volatility_target, rule=reference.min_variance, volatility=0.02),
    ),
    "risk budgets": (
        mc.EqualRiskContribution([1, 9, 2, 3, 9, 4]),
        functools.partial(reference.equal_risk_contribution, budgets=np.arange(1.0, 5)),
    ),
    "blend": (
        mc.Blend(mc.MinVariance(), 0.3),
        lambda mean, cov: 0.3 * reference.min_variance(mean, cov) + 0.7 / len(mean),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
def test_formulas_on_the_listed_assets_with_their_gradients(x64, make_returns, name):
    rule, formula = RULES[name]
    rows, listed = make_returns(30, 6).to_numpy(), np.array([1, 0, 1, 1, 0, 1], bool)
    mean, cov = rows.mean(axis=0) * listed, np.cov((rows * listed).T)
    probe, step = np.arange(6.0), 1e-6
    turn = np.cov((make_returns(30, 6, seed=1).to_numpy() * listed).T)

    def probed(t):
        weights = rule.checked_allocate(mc.Moments(mean + t * turn[0], Dense.of(cov + t * turn, 1.0 * listed))).weights
        return weights @ probe, weights

    def expected(t):
        return formula((mean + t * turn[0])[listed], (cov + t * turn)[np.ix_(listed, listed)])

    slope, weights = jax.jit(jax.grad(probed, has_aux=True))(0.0)
    np.testing.assert_allclose(weights[listed], expected(0), atol=1e-12)
    np.testing.assert_array_equal(weights[~listed], 0)
    assert slope == pytest.approx((expected(step) - expected(-step)) @ probe[listed] / (2 * step), abs=1e-6)


@pytest.mark.slow
def test_every_rule_keeps_float32_under_strict_promotion(make_returns):
    limits = {"bounds": (-0.1, 0.6), "groups": [mc.Group([0, 1], upper=0.5)], "max_leverage": 1.2}
    rules = [rule for rule, _ in RULES.values()] + [mc.TargetReturn(0.01, **limits), mc.MaxSharpe(**limits)]
    rules += [mc.TargetRisk(0.02, budget=(0, 1), benchmark=np.ones(6), active_bounds=0.2, **limits)]
    stack = jax.ShapeDtypeStruct((2, 30, 6), np.float32)
    with jax.enable_x64(True), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        for strategy in map(mc.Strategy, rules):
            both = jax.vmap(jax.value_and_grad(lambda x, strategy=strategy: jax.jit(strategy)(x).weights[0]))
            assert [part.dtype for part in jax.eval_shape(both, stack)] == [np.float32] * 2


def test_unconstrained_max_sharpe_can_sum_to_minus_one(make_returns):
    assert mc.allocate(make_returns(60, 4) - 0.1, mc.Strategy(mc.MaxSharpe())).sum() == pytest.approx(-1)


def test_a_target_with_equal_means_is_met_only_if_it_is_that_mean(x64):
    moments = mc.Moments.of(np.full(3, 0.01), np.diag([1.0, 2, 2]))
    np.testing.assert_allclose(mc.TargetReturn(0.01)(moments).weights, [0.5, 0.25, 0.25])
    assert mc.TargetReturn(0.02)(moments).status == mc.Status.INFEASIBLE


@pytest.mark.slow
@pytest.mark.parametrize("n_assets", [1, 12, 40])
def test_risk_contributions_are_equal(x64, n_assets):
    rng = np.random.default_rng(0)
    vectors, _ = np.linalg.qr(rng.normal(size=(60, n_assets, n_assets)))
    values = 10 ** (-np.linspace(0, 6, 60)[:, None, None] * rng.random((60, 1, n_assets)))
    roots = vectors * np.sqrt(values) * 10 ** rng.uniform(-4, 0, (60, n_assets, 1))
    covs = roots @ roots.mT
    weights, status = jax.vmap(lambda cov: mc.EqualRiskContribution()(mc.Moments.of(cov[0], cov)))(covs)
    contributions = np.asarray(weights) * (covs @ np.asarray(weights)[..., None])[..., 0]
    assert not status.any() and weights.min() > 0
    np.testing.assert_allclose(contributions / contributions.sum(axis=1, keepdims=True), 1 / n_assets, atol=1e-9)


def test_equal_risk_agrees_with_skfolio(make_returns):
    optimization = pytest.importorskip("skfolio.optimization")
    returns = make_returns(120, 8)
    expected = optimization.RiskBudgeting().fit(returns).weights_
    # The tolerance is that of skfolio's conic solver.
    np.testing.assert_allclose(mc.allocate(returns, mc.Strategy(mc.EqualRiskContribution())), expected, atol=2e-5)


def test_a_constant_column_has_no_inverse_volatility(make_returns):
    with pytest.raises(mc.EstimationError, match="'A1' is constant"):
        mc.allocate(make_returns(60, 4).assign(A1=0.003), mc.Strategy(mc.InverseVolatility()))


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (
            mc.Strategy(mc.MeanVariance(20), mc.PlugIn(mc.JamesStein(), mc.LedoitWolf())),
            lambda x: reference.mean_variance(
                *reference_estimators.james_stein(x, reference_estimators.ledoit_wolf), 20
            ),
        ),
        (
            mc.Strategy(mc.TargetReturn(0.01), mc.PlugIn(mc.BayesStein(), mc.OAS())),
            lambda x: reference.target_return(*reference_estimators.bayes_stein(x, reference_estimators.oas), 0.01),
        ),
    ],
)
def test_the_dual_form_equals_the_plain_one(make_returns, strategy, expected):
    assert plan_sample(requirements_of(strategy, n_assets=100), "rows", 50, 100).slots
    rows = make_returns(50, 100).to_numpy()
    np.testing.assert_allclose(mc.allocate(rows, strategy), expected(Sample(rows)), rtol=0, atol=1e-9)


@pytest.mark.slow
def test_demiguel_garlappi_uppal(shared_table):
    returns = shared_table("dgu_sp_sectors_monthly.csv", index_col=0, parse_dates=True).drop(columns="T-bill") / 100
    published = {
        "1/N": (mc.Strategy(mc.EqualWeight()), 0.1876, 0.0069),
        "tangency": (mc.Strategy(mc.MaxSharpe()), 0.0794, 0.0031),
        "Bayes-Stein": (mc.Strategy(mc.MaxSharpe(), mc.Jorion()), 0.0811, 0.0030),
        "minimum variance": (mc.Strategy(mc.MinVariance()), 0.0820, 0.0024),
        "long only": (mc.Strategy(mc.MinVariance(bounds=(0, None))), 0.0834, 0.0024),
        "floored": (mc.Strategy(mc.MinVariance(bounds=(1 / 22, None))), 0.1371, 0.0044),
    }
    result = mc.backtest(returns, {name: row[0] for name, row in published.items()}, windows=[120], drift=False)
    for name, (_, sharpe, equivalent) in published.items():
        path = result.returns(name, 120)
        assert round(path.mean() / path.std(), 4) == sharpe, name
        assert round(path.mean() - path.var() / 2, 4) == equivalent, name
