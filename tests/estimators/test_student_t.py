import numpy as np
import pytest
from scipy import stats

import mcalloc as mc
from mcalloc import engine
from mcalloc.core.status import Status
from mcalloc.linalg import Dense
from mcalloc.sample import Rows, Sample
from mcalloc.studies.arguments import rng_from

SCALES = np.array([0.001, 0.01, 0.02, 0.04, 0.05, 0.08])
COV = (0.7 + 0.3 * np.eye(6)) * np.outer(SCALES, SCALES)
ROWS = stats.multivariate_t(SCALES / 5, COV, 5).rvs(120, random_state=0)


def _estimate(estimator, rows, ones, rng):
    centred = (rows - rows.mean(axis=0)) * ones
    cov = Dense.of(centred.T @ centred / len(rows), ones)
    moments = estimator.checked_estimate(
        Sample(0 * ones[0] + len(rows), rows.mean(axis=0) * ones, cov, Rows(rows), rng)
    )
    return moments.mean, moments.cov, moments.diagnostics["dof"], moments.status


def estimate(estimator, rows, ones=None, seed=0):
    return engine.call(_estimate, estimator, rows, np.ones(rows.shape[1]) if ones is None else ones, rng_from(seed))


@pytest.mark.slow
def test_it_gives_the_samplers_predictive_moments():
    mean, cov, dof, status = estimate(mc.StudentT(n_draws=8000), ROWS)
    draws = mc.student_t_gibbs(ROWS, n_draws=2000, n_burn=100)
    assert status == 0
    assert dof == pytest.approx(draws.dof.mean(), rel=0.03)
    np.testing.assert_allclose(mean / SCALES, draws.predictive().mean / SCALES, atol=0.01)
    np.testing.assert_allclose(cov, draws.predictive().cov, rtol=0.03)


@pytest.mark.slow
def test_it_is_the_conjugate_model_when_the_tails_are_gaussian():
    mean, cov, _, _ = estimate(mc.StudentT(np.inf), ROWS)
    expected = mc.posterior(ROWS).predictive()
    np.testing.assert_allclose(mean, expected.mean, rtol=1e-4)
    np.testing.assert_allclose(cov, expected.cov, rtol=1e-4)


@pytest.mark.slow
def test_unlisted_assets_change_nothing():
    ones = np.array([0, 1, 1, 0, 1, 1, 1, 1, 0.0])
    padded = np.full((120, 9), 0.3)
    padded[:, ones > 0] = ROWS
    mean, cov, dof, _ = estimate(mc.StudentT(), padded, ones)
    expected = estimate(mc.StudentT(), ROWS)
    np.testing.assert_allclose(mean[ones > 0], expected[0], rtol=1e-8)
    np.testing.assert_allclose(cov[np.ix_(ones > 0, ones > 0)], expected[1], rtol=1e-8)
    assert dof == pytest.approx(expected[2])
    assert not mean[ones == 0].any()
    assert not cov[ones == 0].any()


@pytest.mark.slow
def test_one_wild_period_counts_for_far_less_than_in_the_sample():
    wild = ROWS.copy()
    wild[7] = 40 * SCALES * [1, -1, 1, -1, 1, -1]
    assert (wild.var(axis=0) > 5 * ROWS.var(axis=0)).all()
    assert (np.diag(estimate(mc.StudentT(5), wild)[1]) < 1.6 * np.diag(estimate(mc.StudentT(5), ROWS)[1])).all()


@pytest.mark.slow
def test_tails_too_heavy_for_a_covariance_are_a_failure():
    rows = stats.multivariate_t(np.zeros(6), COV, 1.5).rvs(120, random_state=0)
    assert estimate(mc.StudentT(), rows)[3] == Status.TAILS_TOO_HEAVY


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mc.StudentT(2), "dof must be above 2"),
        (lambda: mc.StudentT(n_draws=0), "n_draws"),
        (lambda: mc.StudentT(prior="weak"), "prior must be"),
        (lambda: mc.StudentT()(ROWS), "key="),
    ],
)
def test_bad_requests_are_named(call, cause):
    with pytest.raises(mc.InputError, match=cause):
        call()
