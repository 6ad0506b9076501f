import jax
import numpy as np
import pytest
from scipy import stats

import mcalloc as mc

MEAN, COV = np.array([0.01, 0.0, 0.02]), np.array([[4.0, 1, -1], [1, 2, 0.5], [-1, 0.5, 3]]) * 1e-3
PRIOR = mc.NIW(MEAN, 8, COV, 12)


def log_density(niw, mean, cov):
    wishart = stats.invwishart(float(niw.cov_strength), niw.cov_strength * niw.cov)
    return wishart.logpdf(cov) + stats.multivariate_normal(niw.mean, cov / niw.mean_strength).logpdf(mean)


def test_the_posterior_is_prior_times_likelihood(make_returns):
    rows = make_returns(15, 3).to_numpy()
    posterior, rng = mc.posterior(rows, PRIOR), np.random.default_rng(0)
    points = [(rng.normal(0, 0.02, 3), stats.wishart(9, COV / 9).rvs(random_state=rng)) for _ in range(12)]
    evidence = [
        log_density(PRIOR, *point)
        + stats.multivariate_normal(*point).logpdf(rows).sum()
        - log_density(posterior, *point)
        for point in points
    ]
    assert np.ptp(evidence) < 1e-9


def test_moments_and_predictive(make_returns):
    expected = stats.invwishart(12, 12 * COV).mean()
    np.testing.assert_allclose(PRIOR.moments().cov, expected, rtol=1e-14)
    np.testing.assert_allclose(PRIOR.predictive().cov, expected * (1 + 1 / 8), rtol=1e-14)
    rows = make_returns(2, 3).to_numpy()
    estimate, predictive = mc.estimate(rows, mc.Bayes(PRIOR)), mc.posterior(rows, PRIOR).predictive()
    np.testing.assert_allclose(estimate.mean, 0.8 * MEAN + 0.2 * rows.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(estimate.cov, predictive.cov, rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("wide", [False, True])
def test_draws_have_the_exact_marginals(wide):
    with jax.enable_x64(wide):
        means, covs = map(np.asarray, jax.vmap(PRIOR.sample)(jax.random.split(jax.random.key(0), 20_000)))
    assert covs.dtype == means.dtype == (np.float64 if wide else np.float32)
    for weights in np.array([[1.0, 0, 0], [0, 0, 1], [1, -2, 1]]):
        scale, dof = 12 * weights @ COV @ weights, 12 - 3 + 1
        assert stats.kstest(scale / (covs @ weights @ weights), stats.chi2(dof).cdf).pvalue > 1e-3
        assert stats.kstest((means - MEAN) @ weights / np.sqrt(scale / (8 * dof)), stats.t(dof).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.NIW(MEAN, 0, COV, 12), "improper.*mean_strength"),
        (lambda: mc.NIW(MEAN, 8, COV, 2), "improper.*cov_strength must be above 2"),
        (lambda: mc.NIW(MEAN, 8, np.ones((3, 3)), 12), "improper.*positive definite"),
        (lambda: mc.NIW(MEAN[:2], 8, COV, 12), r"must be \(N,\)"),
        (lambda: mc.NIW(MEAN, 8, COV, 4).predictive(), "no finite mean"),
        (lambda: mc.Bayes(mean_strength=-1), "improper"),
        (lambda: mc.Bayes(PRIOR, mean_strength=3), "leave them out"),
        (lambda: mc.estimate(np.arange(24.0).reshape(6, 4) % 5 - 2, mc.Bayes(PRIOR)), "there are 4 assets"),
    ],
)
def test_improper_priors_are_refused(build, message):
    with pytest.raises(mc.InputError, match=message):
        build()
