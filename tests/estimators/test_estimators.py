"""Every estimator against the NumPy reference, and the properties that it should have."""

import functools

import jax
import numpy as np
import pytest

import mcalloc as mc
from benchmarks.reference import bayes as reference_bayes
from benchmarks.reference import estimators as reference
from benchmarks.reference.core import Sample
from mcalloc.sample import Rows, sample_of

ESTIMATORS = {
    "sample": (mc.PlugIn(), reference.sample_moments),
    "James-Stein": (mc.JamesStein(), reference.james_stein),
    "Bayes-Stein": (mc.BayesStein(), reference.bayes_stein),
    "Jorion": (mc.Jorion(), reference.jorion),
    "exponential": (mc.Exponential(7), functools.partial(reference.exponentially_weighted, halflife=7)),
    "Ledoit-Wolf": (mc.LedoitWolf(), reference.ledoit_wolf),
    "OAS": (mc.OAS(), reference.oas),
    "constant correlation": (mc.ConstantCorrelation(), reference.constant_correlation),
    "simple": (mc.ConstantCorrelation("simple"), functools.partial(reference.constant_correlation, simple=True)),
    "single factor": (mc.SingleFactor(), reference.single_factor),
    "Schäfer-Strimmer": (mc.SchaferStrimmer(), reference.schafer_strimmer),
    "quadratic inverse": (mc.QuadraticInverse(), reference.quadratic_inverse),
    "factor model": (mc.FactorModel(2), functools.partial(reference.statistical_factors, n_factors=2)),
    "Bayes": (mc.Bayes(), reference_bayes.bayes),
    "Bayes, not centred": (mc.Bayes(centred=False), functools.partial(reference_bayes.bayes, centred=False)),
}
NEED_MORE_PERIODS_THAN_ASSETS = ["sample", "James-Stein", "Bayes-Stein", "Jorion", "exponential"]
N_ASSETS = 9


def assert_close(actual, expected, tolerance=1e-10):
    for ours, theirs in zip((actual.mean, actual.cov), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_values_and_equivariance(make_returns, name):
    estimator, formula = ESTIMATORS[name]
    lengths = [40] if name == "Jorion" else [40, N_ASSETS + 1]
    lengths += [] if name in NEED_MORE_PERIODS_THAN_ASSETS else [N_ASSETS, N_ASSETS - 1, 5]
    order = np.random.default_rng(0).permutation(N_ASSETS)
    for n_periods in lengths:
        rows = make_returns(n_periods, N_ASSETS).to_numpy()
        mean, cov = formula(Sample(rows))
        for scale in (1, 1e-8, 1e4):
            assert_close(mc.estimate(rows * scale, estimator), (mean * scale, cov * scale**2))
        assert_close(mc.estimate(rows[:, order], estimator), (mean[order], cov[order][:, order]))
        if not isinstance(estimator, mc.Bayes):  # whose prior is centred on zero
            assert_close(mc.estimate(rows + 100, estimator), (mean + 100, cov))


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_unlisted_assets_are_ignored_in_values_and_gradients(x64, make_returns, name):
    estimator, formula = ESTIMATORS[name]
    n_periods = 20 if name in NEED_MORE_PERIODS_THAN_ASSETS else 6
    rows, direction = (make_returns(n_periods, N_ASSETS, seed).to_numpy() for seed in (0, 1))
    listed, step = ~np.isin(np.arange(N_ASSETS), [0, 4]), 1e-6
    probe = np.random.default_rng(0).normal(size=(N_ASSETS + 1, N_ASSETS))

    def probed(rows, ones):
        moments = estimator.checked_estimate(sample_of(Rows(rows), ones))
        return moments.mean @ probe[0] + 100 * (moments.cov * probe[1:]).sum(), moments

    def expected(t):
        mean, cov = np.zeros(N_ASSETS), np.zeros((N_ASSETS, N_ASSETS))
        mean[listed], cov[np.ix_(listed, listed)] = formula(Sample((rows + t * direction)[:, listed]))
        return mean @ probe[0] + 100 * (cov * probe[1:]).sum(), (mean, cov)

    compiled = jax.jit(jax.grad(probed, has_aux=True))
    gradient, moments = compiled(rows, 1.0 * listed)
    assert moments.status == mc.Status.OK
    assert_close(moments, expected(0)[1])
    slope = (expected(step)[0] - expected(-step)[0]) / (2 * step)
    assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-6)

    for n_listed in (1, 2):
        gradient, moments = compiled(rows, 1.0 * (np.arange(N_ASSETS) < n_listed))
        assert moments.status == mc.Status.OK and np.isfinite(gradient).all()
        assert 0.5 < np.trace(moments.cov) / rows[:, :n_listed].var(axis=0).sum() < 1.5
    mean, cov = formula(Sample(rows[:, :2]))
    assert_close(moments, (np.pad(mean, (0, N_ASSETS - 2)), np.pad(cov, (0, N_ASSETS - 2))))


def test_unlisted_assets_do_not_change_the_bayes_intensity(x64, make_returns):
    rows = make_returns(20, 5).to_numpy()
    masked = jax.jit(lambda x: mc.Bayes().checked_estimate(sample_of(Rows(x), np.array([1.0, 1, 1, 0, 0]))))(rows)
    assert masked.diagnostics["intensity"] == pytest.approx(11 / 31)


@pytest.mark.slow
def test_float32_under_a_users_transforms_with_strict_promotion(make_returns):
    stack = make_returns(60, 5).to_numpy(np.float32).reshape(2, 30, 5)
    views = mc.BlackLitterman(np.ones(5), [mc.View({0: 1, 1: -1}, 0.01)])
    with jax.enable_x64(True), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        for estimator, formula in ESTIMATORS.values():
            moments = jax.vmap(jax.jit(estimator))(stack)
            ours = moments.mean, moments.covariance.matrix
            for actual, expected in zip(ours, formula(Sample(stack.astype(float))), strict=True):
                assert actual.dtype == np.float32
                np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())
        assert jax.eval_shape(jax.grad(lambda x: mc.Bayes(centre=views)(x).mean[0]), stack[0]).dtype == np.float32


@pytest.mark.slow
def test_published_implementations(shared_table):
    panel = shared_table("ff_industries_monthly.csv", index_col=0)
    for row in shared_table("../../expected/estimators.csv").itertuples():
        estimator, _ = ESTIMATORS["OAS" if row.method == "oas" else row.method.replace("_", " ")]
        cov = mc.estimate(panel.to_numpy()[row.first_row : row.stop_row], estimator).cov
        figures = np.trace(cov), cov[0, 1], np.linalg.cond(cov), 1 / np.linalg.inv(cov).sum()
        np.testing.assert_allclose(figures, (row.trace, row.entry_0_1, row.condition_number, row.min_variance), 1e-8)


@pytest.mark.parametrize("name", ["LedoitWolf", "OAS"])
@pytest.mark.parametrize("n_periods", [4, 200])
def test_scikit_learn(make_returns, name, n_periods):
    rows = make_returns(n_periods, N_ASSETS).to_numpy()
    theirs = getattr(pytest.importorskip("sklearn.covariance"), name)().fit(rows)
    ours = mc.estimate(rows, getattr(mc, name)())
    assert_close(ours, (theirs.location_, theirs.covariance_), 1e-13)
    assert ours.diagnostics["intensity"] == pytest.approx(theirs.shrinkage_, rel=1e-12)


def test_two_exponential_weightings_multiply(make_returns):
    rows = make_returns(50, 4)
    twice, once = (mc.estimate(rows, each) for each in (mc.Exponential(10, mc.Exponential(15)), mc.Exponential(6)))
    np.testing.assert_allclose(twice.cov, once.cov, rtol=1e-12)


def test_exponential_weighting_gives_its_effective_size_to_the_inner_estimator(make_returns):
    rows = make_returns(40, N_ASSETS).to_numpy()
    weights = 0.5 ** (np.arange(40) / 7)
    size = weights.sum() ** 2 / (weights**2).sum()
    _, cov = reference.exponentially_weighted(Sample(rows), 7)
    norm, trace = (cov**2).sum(), np.trace(cov)
    intensity = (norm + trace**2) / ((size + 1) * (norm - trace**2 / N_ASSETS))
    diagnostics = mc.estimate(rows, mc.Exponential(7, mc.OAS())).diagnostics
    assert diagnostics == pytest.approx({"effective_size": size, "intensity": intensity}, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("sample", lambda x: x[:N_ASSETS], "singular.*T = 9 and N = 9"),
        ("sample", lambda x: x.assign(A2=0.1), "'A2' is constant"),
        ("sample", lambda x: x.assign(A5=x["A1"]), "'A5' duplicates"),
        ("sample", lambda x: x.assign(A5=x["A1"] / 3 - x["A2"]), "singular"),
        ("James-Stein", lambda x: x[:N_ASSETS], "singular"),
        ("Bayes-Stein", lambda x: x.assign(A2=0.1), "'A2' is constant"),
        ("Jorion", lambda x: x[: N_ASSETS + 2], "more observations"),
        ("exponential", lambda x: x[:N_ASSETS], "singular"),
        ("Ledoit-Wolf", lambda x: x[:2], "singular"),
        ("Ledoit-Wolf", lambda x: 0 * x, "constant"),
        ("constant correlation", lambda x: x.assign(A2=0.1), "'A2' is constant"),
        ("single factor", lambda x: x.assign(A2=0.1), "'A2' is constant"),
        ("Schäfer-Strimmer", lambda x: x[:2], "singular"),
        ("quadratic inverse", lambda x: x.assign(A5=x["A1"]), "'A5' duplicates"),
        ("factor model", lambda x: x[:3], "more observations"),
        ("factor model", lambda x: x.assign(A2=0.1), "'A2' is constant"),
        ("Bayes", lambda x: 0 * x, "constant"),
    ],
)
def test_a_sample_with_no_answer_names_the_cause(make_returns, name, spoil, message):
    with pytest.raises(mc.EstimationError, match=message):
        mc.estimate(spoil(make_returns(40, N_ASSETS)), ESTIMATORS[name][0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.LedoitWolf(1.5), "between 0 and 1"),
        (lambda: mc.ConstantCorrelation("best"), "published"),
        (lambda: mc.FactorModel(0), "at least 1"),
        (lambda: mc.Exponential(0), "above 0"),
        (lambda: mc.PlugIn(mc.LedoitWolf()), "JamesStein"),
        (lambda: mc.Strategy(mc.MinVariance), "the class MinVariance"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(mc.InputError, match=message):
        build()
