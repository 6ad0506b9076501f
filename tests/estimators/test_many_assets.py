"""With far more assets than rows, the spectral estimators work from the T × T Gram matrix."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcalloc as mc
from benchmarks.reference import estimators as reference
from benchmarks.reference.core import Sample
from benchmarks.reference.rules import min_variance
from mcalloc.linalg.lanczos import lanczos, leading_eigh
from mcalloc.linalg.low_rank import LowRankPlusDiagonal
from mcalloc.sample import RunningGram, Window

N_ASSETS, N_ROWS, SLOTS = 170, 110, 128
ESTIMATORS = {
    "quadratic inverse": (mc.QuadraticInverse(), reference.quadratic_inverse),
    "factor model": (mc.FactorModel(2), functools.partial(reference.statistical_factors, n_factors=2)),
}


def from_gram(estimator, panel, ones):
    window = Window(panel, jnp.int32(0), jnp.int32(N_ROWS))
    return estimator.checked_estimate(RunningGram.of(window, ones, SLOTS).sample(window, ones))


def figures(form, vectors):
    shrunk = form.shrunk(jnp.float64(0.5), jnp.float64(1e-3))
    scalars = form.trace(), form.squared_norm(), form.variance_of(vectors[0]), form.is_singular(), shrunk.trace()
    return form.dense().matrix, form.solve(vectors), *scalars


def assert_figures(actual, cov, vectors, listed):
    solutions = np.zeros_like(vectors)
    solutions[:, listed] = np.linalg.solve(cov[np.ix_(listed, listed)], vectors[:, listed].T).T
    scalars = cov.trace(), (cov**2).sum(), vectors[0] @ cov @ vectors[0], 0, cov.trace() / 2 + 1e-3 * listed.sum()
    for ours, expected in zip(actual, (cov, solutions, *scalars), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_gram_form_equals_a_full_decomposition(x64, make_returns, name):
    estimator, formula = ESTIMATORS[name]
    panel = make_returns(SLOTS, N_ASSETS).to_numpy()
    compiled = jax.jit(lambda ones, vectors: figures(from_gram(estimator, panel, ones).covariance, vectors))
    for n_listed in (N_ASSETS, 140, 40):
        listed = np.random.default_rng(0).permutation(N_ASSETS) < n_listed
        cov, vectors = np.zeros((N_ASSETS, N_ASSETS)), panel[:2] * listed
        cov[np.ix_(listed, listed)] = formula(Sample(panel[:N_ROWS, listed])).cov
        assert_figures(compiled(1.0 * listed, vectors), cov, vectors, listed)


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_gradients_pass_through_the_gram_form(x64, make_returns, name):
    estimator, formula = ESTIMATORS[name]
    panel, direction = (make_returns(SLOTS, N_ASSETS, seed).to_numpy() for seed in (0, 1))
    ones = np.ones(N_ASSETS)
    gradient = jax.jit(jax.grad(lambda rows: from_gram(estimator, rows, ones).covariance.solve(ones).sum()))(panel)
    up, down = (np.linalg.inv(formula(Sample((panel + t * direction)[:N_ROWS])).cov).sum() for t in (1e-6, -1e-6))
    assert (gradient * direction).sum() == pytest.approx((up - down) / 2e-6, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_backtest_of_real_stocks(shared_table, name):
    estimator, formula = ESTIMATORS[name]
    prices = shared_table("sp500_survivors_2015_2024_daily_prices.csv", index_col=0, parse_dates=True).dropna(axis=1)
    returns = prices.pct_change().iloc[1:231, :430]
    weights = mc.backtest(returns, {name: mc.Strategy(mc.MinVariance(), estimator)}, 200).weights(name, 200)
    for start in (0, 29):
        held = weights.iloc[start][lambda row: row != 0]  # a stock whose price has stopped moving is left out
        expected = min_variance(*formula(Sample(returns[held.index].to_numpy()[start : start + 200])))
        assert len(held) > 425
        np.testing.assert_allclose(held, expected, rtol=0, atol=1e-11)


def test_an_asset_with_no_specific_risk_is_still_solved(x64):
    rng = np.random.default_rng(0)
    loadings, vectors, specific = rng.normal(size=(2, 6)), rng.normal(size=(2, 6)), np.array([0.0, 1, 2, 3, 4, 5])
    compiled = jax.jit(lambda specific: figures(LowRankPlusDiagonal(loadings, specific, jnp.ones(6)), vectors))
    assert_figures(compiled(specific), loadings.T @ loadings + np.diag(specific), vectors, np.ones(6, bool))
    assert compiled(specific * (specific > 2))[5]


def test_leading_eigenvalues_are_proved_or_recomputed(x64):
    rng = np.random.default_rng(0)
    compiled = jax.jit(lambda matrix: (leading_eigh(matrix, 2), lanczos(matrix, 2)[1]))
    noise = np.sort(rng.uniform(0, 1, SLOTS - 3))
    spectra = {
        "strong factors": ([*noise, 2, 5, 50], True),
        "weak factors": ([*noise, 1.05, 1.1, 1.2], True),
        "repeated": ([*noise, 5, 9, 9], None),
        "crowded": (1 - np.linspace(1, 0, SLOTS) ** 3, False),
        "rank one": ([0] * (SLOTS - 1) + [1], None),
        "zero": ([0] * SLOTS, False),
    }
    for name, (spectrum, proved) in spectra.items():
        rotation = np.linalg.qr(rng.normal(size=(SLOTS, SLOTS)))[0]
        matrix = (rotation * spectrum) @ rotation.T
        (values, vectors), was_proved = compiled(matrix)
        assert proved in (None, was_proved), name
        np.testing.assert_allclose(values, spectrum[-2:], atol=1e-12, err_msg=name)
        np.testing.assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-12, err_msg=name)
        np.testing.assert_allclose(vectors @ vectors.T, np.eye(2), atol=1e-12, err_msg=name)
