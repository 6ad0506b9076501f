import jax
import numpy as np
import pytest
from scipy import stats

import mcalloc as mc
from benchmarks.reference import bayes as reference_bayes
from benchmarks.reference.core import Sample

SCALES = np.array([0.001, 0.01, 0.02, 0.04, 0.05, 0.08])
COV = (0.7 + 0.3 * np.eye(6)) * np.outer(SCALES, SCALES)


def student_rows(n_periods, cov, dof, seed=0):
    return stats.multivariate_t(np.full(len(cov), 0.002), cov * (dof - 2) / dof, dof).rvs(n_periods, random_state=seed)


def volatilities(cov):
    return np.sqrt(np.diag(cov))


@pytest.fixture(scope="module")
def real(shared_panels, shared_table):
    workbook = shared_panels / "../user_files/multi_asset_etf_data.xlsx"
    if not workbook.exists():
        pytest.skip("the multi-asset workbook is not beside the study panels")
    return {
        "workbook": mc.read_returns(workbook, sheet="total returns").to_numpy(),
        "25 portfolios": shared_table("ff25_size_bm_monthly.csv", index_col=0).to_numpy()[-240:] / 100,
    }


def test_the_posterior_scales_with_each_asset_and_keeps_its_volatility():
    rows = student_rows(120, COV, 8)
    mean, cov = mc.posterior(rows).predictive()
    np.testing.assert_allclose(mean, rows.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(volatilities(cov), rows.std(axis=0, ddof=1), rtol=1e-3)
    np.testing.assert_allclose(mc.posterior(rows / SCALES).predictive().cov * np.outer(SCALES, SCALES), cov)
    twin = reference_bayes.posterior(Sample(rows), reference_bayes.inference_prior(Sample(rows)))
    np.testing.assert_allclose(cov, reference_bayes.predictive(twin).cov)
    np.testing.assert_allclose(mc.PosteriorMarket.fit(rows).cov, cov)


def test_the_shrinkage_estimators_prior_can_be_asked_for():
    rows = student_rows(120, COV, 8)
    expected = reference_bayes.bayes(Sample(rows), centred=False)
    np.testing.assert_allclose(mc.posterior(rows, mc.Bayes(centred=False)).predictive().cov, expected.cov)


@pytest.mark.parametrize("function", [mc.posterior, mc.student_t_gibbs])
def test_an_asset_that_never_moves_is_named(function):
    rows = student_rows(120, COV, 8)
    rows[:, 2] = 0.001
    with pytest.raises(mc.EstimationError, match="asset 2 never moves"):
        function(rows)


def coverage(cov, n_samples):
    """Of the true minimum-variance weights and variances, by 90% intervals at T = 120."""

    def figures(covs):
        direction = np.linalg.solve(covs, np.ones(len(cov)))
        return np.stack([direction / direction.sum(axis=-1, keepdims=True), np.diagonal(covs, 0, -2, -1)])

    rng, hits = np.random.default_rng(0), []
    for seed in range(n_samples):
        draws = mc.sample_posterior(rng.multivariate_normal(np.zeros(len(cov)), cov, 120), n_draws=400, seed=seed)
        low, high = np.quantile(figures(draws.cov), [0.05, 0.95], axis=1)
        hits.append((low < figures(cov)) & (figures(cov) < high))
    return np.mean(hits, axis=(0, 2))


@pytest.mark.slow
def test_intervals_cover_the_truth_beside_a_quiet_asset():
    assert (np.abs(coverage(COV, 300) - 0.89) < 0.06).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["workbook", "25 portfolios"])
def test_intervals_cover_the_truth_with_real_moments(real, name):
    assert (coverage(np.cov(real[name].T), 200) > 0.8).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["workbook", "25 portfolios"])
def test_the_student_t_model_is_near_maximum_likelihood_on_real_data(real, name):
    """Which gives 7.3 degrees of freedom, and volatilities about 0.98 of the sample's."""
    rows = real[name]
    draws, estimate = mc.student_t_gibbs(rows, n_draws=500, n_burn=100), mc.StudentT()(rows, jax.random.key(0))
    for dof, cov in ((draws.dof.mean(), draws.predictive().cov), (estimate.diagnostics["dof"], estimate.cov)):
        assert dof == pytest.approx(7.3, abs=0.8)
        assert np.mean(volatilities(cov) / rows.std(axis=0)) == pytest.approx(0.98, abs=0.03)


@pytest.mark.slow
def test_many_loosely_related_assets_do_not_drag_the_degrees_of_freedom_down():
    gaussian, heavy = (student_rows(120, np.eye(30) * 0.04**2, dof) for dof in (1e6, 7))
    assert mc.student_t_gibbs(gaussian, n_draws=200, n_burn=100).dof.mean() > 40
    assert 4.5 < mc.student_t_gibbs(heavy, n_draws=200, n_burn=100).dof.mean() < 11


@pytest.mark.slow
def test_degrees_of_freedom_piled_on_the_edge_fail_the_checks():
    rows = stats.multivariate_t(np.zeros(6), COV / 100, 1.5).rvs(120, random_state=0)
    draws = mc.student_t_gibbs(rows, n_draws=400, n_burn=100)
    assert "piled on the edge" in draws.caption
    with pytest.raises(mc.EstimationError, match="piled on the edge"):
        draws.predictive()
    assert mc.student_t_gibbs(student_rows(120, COV, 1e6), n_draws=1000, n_burn=100).caption == ""
