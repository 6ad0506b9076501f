"""The NumPy reference against closed forms, other libraries, published figures and its own other form."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import digamma
from sklearn.covariance import ledoit_wolf, oas

from benchmarks.reference import bayes as bayes
from benchmarks.reference import estimators as estimators
from benchmarks.reference import markets as markets
from benchmarks.reference import questions as questions
from benchmarks.reference import rules as rules
from benchmarks.reference import studies as reference
from benchmarks.reference.core import Sample
from benchmarks.reference.rules import Strategy

TRUTH = markets.equicorrelated(8, 0.5, (1, 4), 0.6)
MARKET = markets.gaussian_market(*TRUTH)
PRIOR = bayes.NIW(np.zeros(8), 20, np.diag(TRUTH.cov).mean() * np.eye(8), 20)
MEAN_VARIANCE = partial(rules.mean_variance, risk_aversion=0.5)
PAIR = [Strategy(MEAN_VARIANCE), Strategy(MEAN_VARIANCE, partial(bayes.bayes, prior=PRIOR))]
STACK = MARKET.draw(np.random.default_rng(0), (2, 3), 40)[0]
ROWS = STACK[0, 0]
SMALL_ROWS, SMALL_PRIOR = ROWS[:, :3], bayes.NIW(np.full(3, -1.0), 10, 3 * np.eye(3), 10)
PICKS, VIEWS = np.array([[1.0, 0, 0, 0, 0, 0, 0, 0], [0, 1, -1, 0, 0, 0, 0, 0]]), np.array([0.5, 0.2])

ESTIMATORS = {
    "sample": estimators.sample_moments,
    "james_stein": estimators.james_stein,
    "bayes_stein": partial(estimators.bayes_stein, base=estimators.ledoit_wolf),
    "jorion": estimators.jorion,
    "bayes": bayes.bayes,
    "ledoit_wolf": estimators.ledoit_wolf,
    "constant_correlation": estimators.constant_correlation,
    "constant_correlation_simple": partial(estimators.constant_correlation, simple=True),
    "schafer_strimmer": estimators.schafer_strimmer,
    "single_factor": estimators.single_factor,
    "oas": estimators.oas,
    "quadratic_inverse": estimators.quadratic_inverse,
    "factors": partial(estimators.statistical_factors, n_factors=2),
    "exponential": partial(estimators.exponentially_weighted, halflife=10),
    "black_litterman": partial(
        estimators.black_litterman,
        market_weights=np.full(8, 1 / 8),
        risk_aversion=0.5,
        picks=PICKS,
        views=VIEWS,
    ),
}
RULES = {
    "equal_weight": rules.equal_weight,
    "min_variance": rules.min_variance,
    "mean_variance": MEAN_VARIANCE,
    "target_return": partial(rules.target_return, target=2.0),
    "max_sharpe": rules.max_sharpe,
    "inverse_volatility": rules.inverse_volatility,
    "equal_risk": rules.equal_risk_contribution,
    "bounded_min_variance": rules.bounded_min_variance,
    "bounded_mean_variance": partial(rules.bounded_mean_variance, risk_aversion=0.5),
}
both_forms = pytest.mark.parametrize("batched", [False, True], ids=["looped", "batched"])


@cache
def read_shared(relative_path):
    folder = os.environ.get("MCALLOC_DATA")
    if not folder or not (path := Path(folder) / relative_path).exists():
        pytest.skip(f"needs {relative_path} under MCALLOC_DATA, which is not distributed")
    return pd.read_csv(path)


def panel(name):
    return read_shared(f"{name}.csv").drop(columns=["date", "SPY", "T-bill"], errors="ignore")


def assert_within_errors(average, exact, slack=0.0):
    assert np.all(np.abs(average.mean - exact) <= 4 * average.std_error + slack)


def assert_draws_average_to(draws, exact):
    """Allows five standard errors of independent draws, since chains are slightly autocorrelated."""
    for values, expected in zip(draws, exact, strict=True):
        values = values.reshape(-1, *expected.shape)
        assert np.all(np.abs(values.mean(axis=0) - expected) < 5 * values.std(axis=0) / np.sqrt(len(values)))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_on_a_stack_equals_each_sample_alone(name):
    stacked = ESTIMATORS[name](Sample(STACK))
    for index in np.ndindex(STACK.shape[:2]):
        alone = ESTIMATORS[name](Sample(STACK[index]))
        assert_allclose(stacked.mean[index], alone.mean, rtol=1e-10)
        assert_allclose(stacked.cov[index], alone.cov, rtol=1e-10)


@pytest.mark.parametrize("name", RULES)
def test_rule_on_a_stack_equals_each_sample_alone(name):
    strategy = Strategy(RULES[name])
    alone = [[strategy(Sample(rows)) for rows in group] for group in STACK]
    assert_allclose(strategy(Sample(STACK)), alone, atol=1e-10)
    assert_allclose(np.sum(alone, axis=-1), 1)


@pytest.mark.parametrize("n_obs", [5, 40])
def test_shrinkage_equals_scikit_learn(n_obs):
    rows = ROWS[:n_obs]
    assert_allclose(estimators.ledoit_wolf(Sample(rows)).cov, ledoit_wolf(rows)[0], rtol=1e-10)
    assert_allclose(estimators.oas(Sample(rows)).cov, oas(rows)[0], rtol=1e-10)


def test_exponential_weights_equal_pandas():
    mean, cov = ESTIMATORS["exponential"](Sample(ROWS))
    weighted = pd.DataFrame(ROWS).ewm(halflife=10)
    assert_allclose(mean, weighted.mean().iloc[-1])
    assert_allclose(cov, weighted.cov(bias=True).iloc[-8:])


def test_factor_model_keeps_the_leading_components_and_the_variances():
    sample = Sample(ROWS)
    _, values, vectors = np.linalg.svd(sample.centred / np.sqrt(40))
    common = vectors[:2].T * values[:2] ** 2 @ vectors[:2]
    assert_allclose(ESTIMATORS["factors"](sample).cov, common + np.diag(np.diag(sample.cov - common)))


def test_black_litterman_equals_its_precision_form():
    mean, cov = ESTIMATORS["black_litterman"](Sample(ROWS))
    prior_precision = np.linalg.inv(0.05 * cov)
    confidence = PICKS.T / np.diag(0.05 * PICKS @ cov @ PICKS.T)
    evidence = prior_precision @ (0.5 * cov.mean(axis=1)) + confidence @ VIEWS
    assert_allclose((prior_precision + confidence @ PICKS) @ mean, evidence)


def test_centred_prior_expects_the_average_variance():
    expected = bayes.expected_moments(bayes.default_prior(Sample(ROWS)))
    assert_allclose(expected.cov, ROWS.var(axis=0).mean() * np.eye(8))


def test_rules_meet_their_optimality_conditions():
    mean, cov = estimators.sample_moments(Sample(ROWS))
    weights = {name: rule(mean, cov) for name, rule in RULES.items()}
    assert np.ptp(mean - 0.5 * cov @ weights["mean_variance"]) < 1e-12
    assert np.ptp(weights["equal_risk"] * (cov @ weights["equal_risk"])) < 1e-12
    assert np.ptp(weights["inverse_volatility"] * ROWS.std(axis=0)) < 1e-12
    assert weights["target_return"] @ mean == pytest.approx(2)
    for name, reward in [("bounded_min_variance", 0), ("bounded_mean_variance", mean)]:
        gradient, held = 0.5 * cov @ weights[name] - reward, weights[name] > 1e-9
        assert weights[name].min() > -1e-10
        assert not held.all()
        assert_allclose(gradient[held], gradient.min())


def test_simulations_agree_in_both_forms():
    studies = [
        partial(reference.opportunity_cost, MARKET, PAIR, [24, 40], 0.5, 30),
        partial(questions.cost_split, MARKET, [*PAIR, *map(Strategy, RULES.values())], [24], 0.5, 10),
        partial(reference.covariance_loss, MARKET, list(ESTIMATORS.values()), [24], 10),
        lambda batched: np.vstack(
            reference.frontier(MARKET, bayes.bayes, 24, np.array([1.0, 3.0]), 30, batched=batched)
        ),
    ]
    for study in studies:
        assert_allclose(study(batched=False), study(batched=True), rtol=1e-9, atol=1e-12)


def test_opportunity_cost_matches_the_exact_and_the_published_values():
    exact = reference.exact_sample_cost(TRUTH, [24, 40], 0.5)
    assert_allclose(exact, [3.165270, 0.954084], rtol=1e-6)
    costs = reference.opportunity_cost(MARKET, PAIR, [24, 40], 0.5, 5000)
    assert_within_errors(costs, [exact, [0.16561, 0.14512]], slack=0.0006)


def test_cost_of_the_mean_alone_is_exact():
    split = questions.cost_split(MARKET, PAIR[:1], [40], 0.5, 3000)
    assert_allclose(split.mean[0, 0], reference.opportunity_cost(MARKET, PAIR[:1], [40], 0.5, 3000).mean[0])
    assert abs(split.mean[0, 1, 0] - 7 / (2 * 0.5 * 40)) < 4 * split.std_error[0, 1, 0]


def test_sample_covariance_losses_match_wishart_moments():
    t, n = 30, 8
    frobenius = (1 + (t - 1) * (1 + np.trace(TRUTH.cov) ** 2 / np.sum(TRUTH.cov**2))) / t**2
    stein = -n / t - np.sum(digamma((t - 1 - np.arange(n)) / 2) + np.log(2 / t))
    losses = reference.covariance_loss(MARKET, [estimators.sample_moments], [t], 4000)
    assert_within_errors(losses, np.array([[frobenius], [stein], [(t - 2) / (t - n - 1)]]))


def test_frontier_averages_the_target_return_portfolios():
    result = reference.frontier(MARKET, estimators.sample_moments, 40, np.array([2.0]), 6)
    sample = Sample(STACK.reshape(6, 40, 8))  # the same seed, so the same draws
    weights, best = RULES["target_return"](sample.mean, sample.cov), RULES["target_return"](*TRUTH)
    assert_allclose(result.true_volatility, np.sqrt(best @ TRUTH.cov @ best))
    assert_allclose(result.claimed_volatility.mean, (sample.rows @ weights[..., None]).std(axis=1).mean())
    assert_allclose(result.delivered_volatility.mean, np.sqrt(np.diag(weights @ TRUTH.cov @ weights.T)).mean())
    assert_allclose(result.delivered_mean.mean, (weights @ TRUTH.mean).mean())


def test_break_even_finds_the_root_of_the_exact_cost():
    naive = Strategy(rules.equal_weight)
    naive_cost = reference.opportunity_cost(MARKET, [naive], [10], 0.5, 2).mean.item()
    root = brentq(lambda t: reference.exact_sample_cost(TRUTH, t, 0.5) - naive_cost, 12, 1e5)
    assert questions.break_even(MARKET, PAIR[0], naive, 0.5, 100) == pytest.approx(root, rel=0.25)
    assert questions.break_even(MARKET, PAIR[0], naive, 0.5, 100, max_obs=30) is None


def test_tuning_recovers_the_prior_that_made_the_market():
    market = markets.posterior_market(PRIOR)
    best, costs = questions.tune_prior(market, PRIOR, [2, 20, 200], [20, 400], 24, 0.5, 1000)
    assert (best.mean_strength, best.cov_strength) == (20, 20)
    assert costs[1, 0] == costs.min()


@pytest.mark.parametrize(
    "market",
    [
        MARKET,
        markets.student_t_market(*TRUTH, 8),
        markets.bootstrap_market(ROWS, 4),
        markets.posterior_market(PRIOR),
    ],
    ids=["gaussian", "student_t", "bootstrap", "posterior"],
)
def test_market_has_its_stated_moments(market):
    rng = np.random.default_rng(1)
    assert market.draw(rng, (), 5)[0].shape == (5, 8)
    rows, truth = market.draw(rng, (10_000,), 3)
    residuals = rows[:, -1] - truth.mean
    assert_draws_average_to([rows[:, -1], residuals[:, :, None] * residuals[:, None]], market.truth)


def test_bootstrap_blocks_have_their_mean_length():
    rows, _ = markets.bootstrap_market(np.arange(1000.0)[:, None], 5).draw(np.random.default_rng(0), (200,), 100)
    assert np.mean(np.diff(rows[..., 0]) % 1000 != 1) == pytest.approx(1 / 5, abs=0.01)


@both_forms
def test_samplers_match_the_analytic_posterior(batched):
    posterior = bayes.posterior(Sample(SMALL_ROWS), SMALL_PRIOR)
    exact = bayes.expected_moments(posterior)
    for draws in [
        bayes.sample_niw(posterior, 2000, batched=batched),
        bayes.gibbs(SMALL_ROWS, SMALL_PRIOR, 500, 20, 4, batched=batched),
        bayes.student_t_gibbs(SMALL_ROWS, SMALL_PRIOR, 1e8, 300, 5, 4, batched=batched),
    ]:
        assert_draws_average_to(draws, exact)
        assert_allclose(draws[0].var(axis=tuple(range(draws[0].ndim - 1))), np.diag(exact.cov) / 50, rtol=0.15)


@both_forms
def test_posterior_weights_apply_the_rule_to_each_draw(batched):
    weights = bayes.posterior_weights(PRIOR, MEAN_VARIANCE, 20, batched=batched)
    assert_allclose(weights, MEAN_VARIANCE(*bayes.sample_niw(PRIOR, 20, batched=batched)))


def test_student_t_sampler_recovers_a_market_with_gaps():
    truth = markets.equicorrelated(3, 0.7, (1, 2), 0.5)
    rows, _ = markets.student_t_market(*truth, 5).draw(np.random.default_rng(2), (), 4000)
    # Gaps that depend on another asset bias the observed moments, and the sampler must undo that.
    rows[rows[:, 2] > truth.mean[2] + 1, 0] = rows[:500, 1] = rows[-1] = np.nan
    prior = bayes.NIW(np.zeros(3), 1, np.eye(3), 5)
    mean, cov = bayes.student_t_predictive(bayes.student_t_gibbs(rows, prior, 5, 80, 30, 2), 5)
    assert_allclose(mean, truth.mean, atol=0.08)
    assert_allclose(cov, truth.cov, rtol=0.12)


@both_forms
def test_backtest_drifts_aligns_and_ends_at_ruin(batched):
    returns = np.array([[0, 0], [0, 0], [0.5, -0.5], [0.1, 0.1], [-1.5, -1], [0, 0]])
    naive = Strategy(rules.equal_weight)
    sweep = partial(reference.window_sweep, returns, {"1/N": naive}, [1, 2], batched=batched)
    assert_allclose(sweep()["1/N", 1].returns, [0, 0.1, -1.25])
    assert sweep()["1/N", 1].turnover == pytest.approx(0.25)
    undrifted = sweep(drift=False, align=False)["1/N", 1]
    assert_allclose(undrifted.returns, returns[1:].mean(axis=1))
    assert undrifted.turnover == 0


def test_backtest_agrees_in_both_forms():
    run = partial(reference.backtest, ROWS / 100, Strategy(rules.min_variance, estimators.ledoit_wolf), 12)
    for looped, batched in zip(run(batched=False), run(batched=True), strict=True):
        assert_allclose(looped, batched, atol=1e-12)


@cache
def study_backtest(name, rule, method, window):
    if method == "1/N":
        strategy = Strategy(rules.equal_weight)
    else:
        estimator = partial(bayes.bayes, centred=False) if method == "bayes" else ESTIMATORS[method]
        strategy = Strategy(RULES[rule], estimator)
    return reference.backtest(panel(name).to_numpy(), strategy, window, drift=False)


def study_figure(name, quantity, method, window):
    frame = panel(name)
    sample = Sample(frame.to_numpy()[:window])
    if quantity == "condition_number":
        return np.linalg.cond(ESTIMATORS[method](sample).cov)
    if quantity == "intensity":
        on_correlations, on_variances = estimators.schafer_strimmer_intensities(sample)
        return {
            "ledoit_wolf": estimators.ledoit_wolf_intensity(sample),
            "james_stein": estimators.james_stein_intensity(estimators.sample_moments(sample), window),
            "schafer_strimmer_correlation": on_correlations,
            "schafer_strimmer_variance": on_variances,
        }[method]
    first, second, rest = quantity.split("_", 2)
    if first in ("posterior", "predictive"):
        mean, cov = bayes.bayes(sample, centred=False)
        return (mean if second == "mean" else np.diag(cov))[frame.columns.get_loc(rest)]
    earned, turnover, _ = study_backtest(name, f"{first}_{second}", method, window)
    volatility, annual = earned.std(ddof=1), np.sqrt(52 if name.endswith("weekly") else 12)
    return {
        "turnover": turnover,
        "volatility_per_period": volatility,
        "volatility_annual": volatility * annual,
        "sharpe_annual": earned.mean() / volatility * annual,
    }[rest]


def test_every_expected_study_figure():
    for *key, value in read_shared("../../expected/study.csv").itertuples(index=False):
        assert study_figure(*key) == pytest.approx(value, rel=1e-8), key


def test_every_expected_estimator_figure():
    for name, method, first, stop, *values in read_shared("../../expected/estimators.csv").itertuples(index=False):
        cov = ESTIMATORS[method](Sample(panel(name).to_numpy()[first:stop])).cov
        figures = [np.trace(cov), cov[0, 1], np.linalg.cond(cov), 1 / np.linalg.inv(cov).sum()]
        assert_allclose(figures, values, rtol=1e-8, err_msg=f"{method} on {stop} rows")


@pytest.mark.parametrize(
    ("strategy", "published"),
    [
        (Strategy(rules.equal_weight), (0.1876, 0.0069)),
        (Strategy(rules.max_sharpe), (0.0794, 0.0031)),
        (Strategy(rules.max_sharpe, estimators.jorion), (0.0811, 0.0030)),
        (Strategy(rules.min_variance), (0.0820, 0.0024)),
        (Strategy(rules.bounded_min_variance), (0.0834, 0.0024)),
        (Strategy(partial(rules.bounded_min_variance, bounds=(1 / 22, 1))), (0.1371, 0.0044)),
    ],
)
def test_demiguel_garlappi_uppal_sharpe_and_certainty_equivalent(strategy, published):
    earned = reference.backtest(panel("dgu_sp_sectors_monthly").to_numpy() / 100, strategy, 120, drift=False).returns
    figures = earned.mean() / earned.std(ddof=1), earned.mean() - earned.var(ddof=1) / 2
    assert_allclose(figures, published, atol=5e-5)
