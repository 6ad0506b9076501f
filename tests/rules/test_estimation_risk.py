"""Kan and Zhou's rules, Tu and Zhou's, and resampling, against their formulas and published figures."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import mcalloc as mc
from benchmarks.reference import allocation as reference
from mcalloc.core.rng import CounterRng
from mcalloc.linalg.incomplete_beta import leading_share
from mcalloc.sample import Rows, sample_of

RULES = {
    "two funds": (mc.KanZhou(3, funds=2), functools.partial(reference.kan_zhou, funds=2)),
    "three funds": (mc.KanZhou(3), reference.kan_zhou),
    "Tu-Zhou": (mc.TuZhou(3), reference.tu_zhou),
}
LISTED = np.array([1, 0, 1, 1, 0, 1], bool)


def decide(rule, rows, ones):
    return mc.Strategy(rule).decide(sample_of(Rows(rows), ones, CounterRng(jnp.uint64(0), rows.dtype)))[:2]


def test_the_incomplete_beta_holds_its_digits_at_any_size(x64):
    rng = np.random.default_rng(0)
    a, b = np.ceil(10 ** rng.uniform(0, 3.3, 2000)) / 2, 2 + 10 ** rng.uniform(0, 5, 2000)
    odds = a / b * np.exp(rng.normal(size=2000) * rng.choice([0.01, 0.3, 3], 2000))
    compiled = jax.jit(jax.vmap(leading_share))
    regularised = special.betainc(a, b, odds / (1 + odds))
    known = regularised > 1e-250
    logs = a * np.log(odds) - (a + b) * np.log1p(odds) - special.betaln(a, b)
    ours = np.asarray(compiled(a, b, odds))
    np.testing.assert_allclose(ours[known], np.exp(logs[known]) / (a * regularised)[known], rtol=1e-8, atol=1e-200)
    # Where SciPy's underflows, the hypergeometric series converges quickly.
    k, (a, b, y) = np.arange(3000)[:, None], (x[~known] for x in (a, b, odds / (1 + odds)))
    assert len(a) > 10
    np.testing.assert_allclose(1 / ours[~known], 1 + np.cumprod((a + b + k) / (a + 1 + k) * y, axis=0).sum(0), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
def test_formulas_gradients_and_failures_in_a_changing_universe(x64, make_returns, name):
    rule, formula = RULES[name]

    def probed(rows, ones):
        weights, status = decide(rule, rows, ones)
        return weights @ np.arange(6), (weights, status)

    def expected(rows):
        return formula(rows.mean(axis=0), np.cov(rows.T, ddof=0), 10, 3)

    compiled = jax.jit(jax.grad(probed, has_aux=True))
    for seed, shift in enumerate([0, 0.05, -0.005]):
        rows, direction = (make_returns(10, 6, seed + k).to_numpy() + shift for k in (0, 9))
        gradient, (weights, status) = compiled(rows, 1.0 * LISTED)
        at, up, down = (expected((rows + t * direction)[:, LISTED]) for t in (0, 1e-6, -1e-6))
        assert status == 0 and not weights[~LISTED].any()
        np.testing.assert_allclose(weights[LISTED], at, rtol=1e-10)
        assert (gradient * direction).sum() == pytest.approx((up - down) @ np.flatnonzero(LISTED) / 2e-6, rel=1e-5)
    assert compiled(rows, np.ones(6))[1][1] == mc.Status.TOO_FEW_OBSERVATIONS
    assert compiled(rows[:, [0, 1, 0, 3, 4, 5]], 1.0 * LISTED)[1][1] == mc.Status.SINGULAR
    assert compiled(rows, np.eye(6)[0])[1][1] == mc.Status.OK


def published_market():
    """N = 10, θ = 0.15856, ψ = 0.130 and μ_g = 0.00444, which are all that the rules' utilities depend on."""
    variance = 10 * 0.00444**2 / (0.15856**2 - 0.130**2)
    return mc.GaussianMarket(0.00444 + 0.130 * (variance / 10) ** 0.5 * np.tile([1, -1], 5), variance * np.eye(10))


@pytest.mark.slow
def test_expected_utilities_are_kan_and_zhous():
    rules = {"plug-in": mc.MeanVariance(3, budget=None), "two": mc.KanZhou(3, funds=2), "three": mc.KanZhou(3)}
    strategies = {name: mc.Strategy(rule) for name, rule in (rules | {"Tu-Zhou": mc.TuZhou(3)}).items()}
    market, sizes = published_market(), [60, 120, 240]
    table = mc.opportunity_cost(market, strategies, sizes, 3, 100_000, cash=True).summary().set_index("strategy")
    utility, errors = 100 * (0.15856**2 / 6 - table["cost"]), 100 * table["std_error"]
    # In percent a period, from 400,000 repetitions, whose own errors are half of ours.
    expected = {"plug-in": [-5.121, -1.528, -0.413], "two": [-0.186, -0.008, 0.103], "three": [-0.345, -0.051, 0.106]}
    for name, figures in expected.items():
        assert (np.abs(utility[name] - figures) < 4 * 1.25**0.5 * errors[name] + 0.0005).all(), name
    # No mix chosen from the sample beats the one that knows the truth, whose cost is γ/2 × pq/(p + q).
    t, squared = np.array(sizes), 0.15856**2
    a = (t - 11) * (t - 14) / ((t - 2) * (t - 12))
    p, q = np.mean(market.cov) - 2 * 0.00444 / 3 + squared / 9, ((1 / a - 1) * squared + 10 / (a * t)) / 9
    assert (1.5 * p * q / (p + q) < table.loc["Tu-Zhou", "cost"]).all()
    assert (table.loc["Tu-Zhou", "cost"].to_numpy() < 1.5 * q).all()


@pytest.mark.slow
def test_resampling_in_a_backtest_keeps_its_limits_and_its_seed(make_returns):
    returns = make_returns(50, 6)
    returns.iloc[:10, 3] = np.nan
    rule = mc.MinVariance(bounds=(0, 0.4))
    strategies = {"plain": mc.Strategy(rule), "resampled": mc.Strategy(mc.Resampled(rule, 20))}
    first, again, other = (mc.backtest(returns, strategies, 30, seed=seed) for seed in (0, 0, 1))
    weights = first.weights("resampled", 30)
    assert weights.equals(again.weights("resampled", 30)) and not weights.equals(other.weights("resampled", 30))
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert weights.stack().between(0, 0.4 + 1e-12).all() and not weights["A3"].iloc[:5].any()
    assert (weights**2).sum().sum() < (first.weights("plain", 30) ** 2).sum().sum()


@pytest.mark.slow
def test_resampling_a_rule_that_reads_scenarios_redraws_them(make_returns):
    returns, rule = make_returns(40, 6), mc.MinCVaR(0.9, bounds=(0, None))
    plain, resampled = (mc.allocate(returns, mc.Strategy(each)) for each in (rule, mc.Resampled(rule, 50)))
    assert resampled.sum() == pytest.approx(1) and np.count_nonzero(resampled) > np.count_nonzero(plain)


def test_resampling_a_shrunk_estimate_needs_more_rows_than_assets(make_returns):
    with pytest.raises(mc.EstimationError, match="more observations than it was given"):
        mc.allocate(make_returns(6, 6), mc.Strategy(mc.Resampled(mc.MinVariance(), 3), mc.LedoitWolf(0.5)))


class Tangency(mc.AbstractRule):
    masks = True

    def allocate(self, moments):
        return moments.covariance.solve(moments.mean) / 3


def test_resampling_averages_over_the_sampling_distribution(x64, make_returns):
    """E[S⁻¹x̄] = T/(T − N − 2) Σ⁻¹μ, where N counts only the listed assets."""
    rows, n_draws = make_returns(16, 6).to_numpy() + 0.02, 40_000
    mean, cov = rows[:, LISTED].mean(axis=0), np.cov(rows[:, LISTED].T, ddof=0)
    weights, status = jax.jit(lambda x: decide(mc.Resampled(Tangency(), n_draws), x, 1.0 * LISTED))(rows)
    draws = reference.resampled_draws(
        mean, cov, 16, lambda m, s: np.linalg.solve(s, m[..., None])[..., 0] / 3, 4000, np.random.default_rng(0)
    )
    errors = weights[LISTED] - 16 / (16 - 4 - 2) * np.linalg.solve(cov, mean) / 3
    assert status == 0 and not weights[~LISTED].any()
    assert (np.abs(errors) < 4.5 * draws.std(axis=0) / n_draws**0.5).all()


def test_resampling_traces_one_copy_of_the_rule(x64, make_returns):
    rows = make_returns(16, 6).to_numpy()
    few, many = (
        str(jax.make_jaxpr(lambda x, n=n: decide(mc.Resampled(mc.MinVariance(), n), x, np.ones(6)))(rows))
        for n in (2, 500)
    )
    assert few.count(" = ") == many.count(" = ")


@pytest.mark.slow
def test_gradients_pass_through_resampling(x64, make_returns):
    rows, direction = (make_returns(16, 6, seed).to_numpy() for seed in (0, 1))
    rule = mc.Resampled(mc.MeanVariance(3), 5)
    compiled = jax.jit(jax.value_and_grad(lambda x: decide(rule, x, 1.0 * LISTED)[0][0]))
    slope = (compiled(rows + 1e-6 * direction)[0] - compiled(rows - 1e-6 * direction)[0]) / 2e-6
    assert (compiled(rows)[1] * direction).sum() == pytest.approx(float(slope), rel=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.KanZhou(0), "above 0"),
        (lambda: mc.KanZhou(3, funds=4), "funds must be 2 or 3"),
        (lambda: mc.TuZhou(-1), "above 0"),
        (lambda: mc.Resampled(mc.MinVariance), "the class MinVariance"),
        (lambda: mc.Resampled(mc.MinVariance(), n_draws=0), "at least 1"),
        (lambda: mc.Resampled(mc.MinVariance(), n_draws=10**9), "over the limit"),
        (lambda: mc.optimise(mc.GaussianMarket.equicorrelated(3), mc.KanZhou(3)), "needs returns"),
        (lambda: mc.Strategy(mc.Resampled(mc.MinVariance()))(np.eye(5, 2)), "key="),
    ],
)
def test_bad_use_is_refused(build, message):
    with pytest.raises(mc.InputError, match=message):
        build()
