import jax
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import mcalloc as mc
from benchmarks.reference import bayes as reference_bayes
from mcalloc.bayes.convergence import diagnose
from mcalloc.bayes.student_t import DOF_GRID

BELIEF = (np.array([0.5, -0.5]), 3.0, np.array([[2.0, 0.5], [0.5, 1.0]]), 8.0)
PRIOR = mc.NIW(*BELIEF)
ROWS = np.random.default_rng(0).multivariate_normal([1, 0.7], [[4, 1.2], [1.2, 2]], 6)


def flat(draws):
    return np.column_stack([draws.mean.reshape(-1, 2), draws.cov.reshape(-1, 4)[:, [0, 1, 3]]])


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler",
    [
        lambda: mc.sample_posterior(ROWS, PRIOR, 40_000),
        lambda: mc.gibbs(ROWS, PRIOR, 40_000, 100, 4),
        lambda: mc.student_t_gibbs(ROWS, PRIOR, 6_000, 100, 4, dof=np.inf),
    ],
    ids=["direct", "gibbs", "student-t in the Gaussian limit"],
)
def test_samplers_draw_from_the_analytic_posterior(sampler):
    draws, posterior = sampler(), mc.posterior(ROWS, PRIOR)
    ours, (mean, cov) = flat(draws)[::4], posterior.moments()
    errors = ours.std(axis=0) / np.sqrt(len(ours))
    assert (np.abs(ours.mean(axis=0) - [*mean, *cov.ravel()[[0, 1, 3]]]) < 4 * errors).all()
    dof, scale = posterior.cov_strength - 1, posterior.cov_strength * posterior.cov[0, 0]
    # A right sampler fails this for one seed in 100,000. One degree of freedom too many fails it always.
    laws = stats.t(dof, mean[0], np.sqrt(scale / dof / posterior.mean_strength)), stats.invgamma(dof / 2, 0, scale / 2)
    for column, law in zip((0, 2), laws, strict=True):
        assert stats.kstest(ours[:, column], law.cdf).pvalue > 1e-5
    assert stats.kstest(ours[:, 2], stats.invgamma((dof + 1) / 2, 0, scale / 2).cdf).pvalue < 1e-5
    np.testing.assert_allclose(draws.predictive().cov, posterior.predictive().cov, rtol=0.04)


@pytest.mark.slow
def test_gibbs_has_the_memory_of_a_literal_gibbs_sampler():
    def memory(draws, order):
        spread = np.log(np.abs(draws.mean[:, ::order, 0] - draws.mean[..., 0].mean()))
        size = np.log(draws.cov[:, ::order, 0, 0])
        return [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in [(spread[:, :-1], size[:, 1:]), (spread, size)]]

    # The reference draws the mean first in each sweep, which is the same chain run backwards.
    ours = memory(mc.gibbs(ROWS, PRIOR, 40_000, 100, 4), 1)
    assert ours[0] > 0.1
    np.testing.assert_allclose(
        ours, memory(reference_bayes.gibbs(ROWS, reference_bayes.NIW(*BELIEF), 2000, 100, 64), -1), atol=0.015
    )


@pytest.mark.slow
def test_larger_draws_have_the_right_mean_and_shape(make_returns):
    returns = make_returns(80, 26)
    expected = mc.posterior(returns).moments()
    assert list(expected.cov.columns) == list(returns.columns)
    for draws, lead in (
        (mc.sample_posterior(returns, n_draws=3001), (3001,)),
        (mc.gibbs(returns, None, 1001, 20, 3), (3, 1001)),
    ):
        assert (draws.mean.shape, draws.cov.shape) == ((*lead, 26), (*lead, 26, 26))
        covs = draws.cov.reshape(-1, 26, 26)
        assert np.abs((covs.mean(axis=0) - expected.cov) / covs.std(axis=0)).to_numpy().max() < 5 / np.sqrt(3000)


def test_diagnostics_match_an_autoregression_and_catch_stuck_chains():
    shocks = np.random.default_rng(0).normal(size=(4, 20_000, 3))
    for step in range(1, 20_000):
        shocks[:, step, 0] += 0.8 * shocks[:, step - 1, 0]
    shocks[0, :, 1] += 2
    shocks[0, :, 2] *= 4
    r_hat, effective = diagnose(shocks)
    assert effective[0] == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert r_hat[0] < 1.005
    assert (r_hat[1:] > 1.1).all()


@pytest.mark.parametrize(("memory", "offset"), [(0.0, 0.0), (0.7, 0.0), (-0.4, 0.0), (0.5, 0.8)])
def test_diagnostics_agree_with_numpyro(memory, offset):
    """NumPyro takes the draws as they are, so it is given their normal scores."""
    peer = pytest.importorskip("numpyro.diagnostics")

    def scores(values):
        return stats.norm.ppf((stats.rankdata(values).reshape(values.shape) - 3 / 8) / (values.size + 1 / 4))

    chains = np.exp(signal.lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4, 1000))))
    chains[0] *= np.exp(offset)
    (r_hat,), (effective,) = diagnose(chains[..., None])
    folded = np.abs(chains - np.median(chains))
    assert r_hat == pytest.approx(max(peer.split_gelman_rubin(scores(x)) for x in (chains, folded)), rel=1e-6)
    assert effective == pytest.approx(peer.effective_sample_size(scores(chains).reshape(8, 500)), rel=1e-3)


@pytest.mark.slow
def test_unmixed_chains_give_no_moments():
    draws = mc.gibbs(ROWS, PRIOR, 8, 0, 4)
    assert {"r_hat", "ess"} <= set(draws.summary())
    with pytest.raises(mc.EstimationError, match="have not mixed"):
        draws.predictive()


def with_gaps(rows):
    rows = rows.copy()
    rows[:6, 1] = rows[-2:, 0] = np.nan
    return rows


@pytest.mark.slow
def test_the_student_t_sampler_is_calibrated():
    """If the truth comes from the prior, its rank among posterior draws is uniform."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(250):
        scale, dof = stats.invwishart.rvs(BELIEF[3], BELIEF[3] * BELIEF[2], random_state=rng), rng.choice(DOF_GRID)
        location = rng.multivariate_normal(BELIEF[0], scale / BELIEF[1])
        rows = with_gaps(stats.multivariate_t(location, scale, dof).rvs(16, random_state=rng))
        draws = mc.student_t_gibbs(rows, PRIOR, 171, 29, 1, seed)
        truth = [*location, *(scale * dof / (dof - 2)).ravel()[[0, 1, 3]], dof + rng.uniform(-1e-6, 1e-6)]
        drawn = np.column_stack([flat(draws), draws.dof[0] + rng.uniform(-1e-6, 1e-6, 171)])
        ranks.append((drawn[::9] < truth).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_the_student_t_sampler_agrees_with_numpyro():
    numpyro = pytest.importorskip("numpyro")
    laws = numpyro.distributions
    rows = with_gaps(stats.multivariate_t([1, 0], [[2, 1], [1, 1.5]], 5).rvs(16, random_state=1))

    def model():
        root = numpyro.sample("root", laws.InverseWishartCholesky(BELIEF[3], scale_matrix=BELIEF[3] * BELIEF[2]))
        mean = numpyro.sample("mean", laws.MultivariateNormal(BELIEF[0], scale_tril=root / BELIEF[1] ** 0.5))
        scales = numpyro.deterministic("cov", root @ root.T * 5 / 3).diagonal() * 3 / 5
        numpyro.sample("both", laws.MultivariateStudentT(5, mean, root), obs=rows[6:-2])
        numpyro.sample("first", laws.StudentT(5, mean[0], scales[0] ** 0.5), obs=rows[:6, 0])
        numpyro.sample("second", laws.StudentT(5, mean[1], scales[1] ** 0.5), obs=rows[-2:, 1])

    sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=500, num_samples=8000, progress_bar=False)
    sampler.run(jax.random.key(0))
    theirs = flat(reference_bayes.Moments(*(np.asarray(sampler.get_samples()[name]) for name in ("mean", "cov"))))
    ours = flat(mc.student_t_gibbs(rows, PRIOR, 2000, 100, 4, dof=5))
    for level in (0.1, 0.5, 0.9):
        assert (
            np.abs(np.quantile(ours, level, axis=0) - np.quantile(theirs, level, axis=0)) < 0.15 * theirs.std(axis=0)
        ).all()


@pytest.mark.slow
def test_weight_intervals_and_frontier_bands_are_those_of_each_draw():
    returns = pd.DataFrame(ROWS, columns=["a", "b"])
    draws = mc.sample_posterior(returns, PRIOR, 2001)
    directions = np.linalg.solve(draws.cov, np.ones(2))
    expected = np.clip(directions[:, 0] / directions.sum(axis=1), 0, 0.5)
    intervals = draws.weights(mc.MinVariance((0, {"a": 0.5})), level=0.8)
    np.testing.assert_allclose(
        intervals.summary().loc[0, ["low", "median", "high"]].astype(float),
        np.quantile(expected, [0.1, 0.5, 0.9]),
        atol=1e-12,
    )
    assert intervals.resampled["a"] == pytest.approx(expected.mean())

    first = (1 - draws.mean[:, 1]) / (draws.mean[:, 0] - draws.mean[:, 1])
    weights = np.column_stack([first, 1 - first])
    volatility = np.sqrt(np.einsum("di,dij,dj->d", weights, draws.cov, weights))
    assert draws.frontier([1.0]).summary()["median"].item() == pytest.approx(np.median(volatility))
    with pytest.raises(mc.EstimationError, match="heavy-tailed"):
        _ = draws.weights(mc.MaxSharpe()).resampled
    assert mc.optimise(draws.predictive(), mc.MinVariance()).index.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mc.student_t_gibbs(ROWS, dof=2), "dof must be above 2"),
        (lambda: mc.student_t_gibbs(ROWS * [1, np.nan]), "asset 1 has no observations"),
        (lambda: mc.gibbs(ROWS * [1, np.nan]), "NaN at row 0, column 1"),
        (lambda: mc.sample_posterior(ROWS, n_draws=10**12), "GB of memory"),
        (lambda: mc.posterior(ROWS, mc.LedoitWolf()), "prior must be like NIW"),
        (lambda: mc.gibbs(ROWS, n_chains=0), "n_chains"),
        (lambda: mc.posterior(np.ones((6, 3)), PRIOR), "3 assets"),
    ],
)
def test_bad_requests_are_named(call, cause):
    with pytest.raises(mc.InputError, match=cause):
        call()
