"""GARCH and DCC: against `arch`, against NumPy recursions, and on known parameters."""

import jax
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from benchmarks.reference import markets as reference
from mcalloc import engine
from mcalloc.estimators.garch import fit_garch
from mcalloc.sample import Rows, sample_of

VOLATILITIES = np.linspace(0.008, 0.02, 4)
KNOWN = {
    "mean": np.full(4, 3e-4),
    "cov": np.outer(VOLATILITIES, VOLATILITIES) * (0.4 + 0.6 * np.eye(4)),
    "alpha": np.array([0.05, 0.08, 0.1, 0.06]),
    "beta": np.array([0.92, 0.88, 0.85, 0.9]),
    "a": 0.04,
    "b": 0.93,
    "dof": 8.0,
}


def history(n_periods=1000, seed=0):
    rows, _ = reference.garch_market(**KNOWN).draw(np.random.default_rng(seed), (), n_periods)
    return pd.DataFrame(rows, columns=list("wxyz"))


def likelihoods_from_arch(errors):
    model = pytest.importorskip("arch").arch_model
    return np.array([model(column, mean="Zero", rescale=False).fit(disp="off").loglikelihood for column in errors.T])


@pytest.fixture
def etfs(shared_table):
    return shared_table("sector_etf_daily_prices.csv", index_col=0).drop(columns="SPY").pct_change().iloc[1:]


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_matches_arch(seed):
    errors = 100 * (history(seed=seed) - KNOWN["mean"]).to_numpy()
    fit = engine.call(fit_garch, errors)
    assert fit.converged.all()
    assert fit.steps < 25
    np.testing.assert_allclose(fit.log_likelihood, likelihoods_from_arch(errors), atol=1e-3)


@pytest.mark.slow
def test_the_likelihood_matches_arch_on_the_industries(shared_table):
    returns = shared_table("ff_industries_monthly.csv", index_col=0).to_numpy()
    errors = returns - returns.mean(axis=0)
    np.testing.assert_allclose(engine.call(fit_garch, errors).log_likelihood, likelihoods_from_arch(errors), atol=1e-3)


def test_short_and_awkward_series_converge():
    rng = np.random.default_rng(0)
    errors = np.hstack([rng.standard_t(dof, (40, 100)) for dof in (1, 3, 100)])
    errors[rng.random(errors.shape) < np.linspace(0, 0.6, 300)] = 0
    fit = engine.call(fit_garch, errors - errors.mean(axis=0))
    assert fit.converged.all()
    assert np.all((fit.alpha >= 0) & (fit.beta >= 0) & (fit.alpha + fit.beta <= 1 + 1e-12) & (fit.forecast > 0))


def fitted(model, rows, ones):
    sample = sample_of(Rows(rows), ones)
    moments = model.checked_estimate(sample)
    return model.fit(sample), moments.cov, moments.status


@pytest.mark.slow
def test_the_forecast_follows_the_recursions_whatever_the_order_and_the_unlisted_assets():
    rows, model = history(300).to_numpy(), mc.DCC(target=mc.SampleCovariance())
    padded = np.insert(rows, 1, 7 * rows[::-1, 0], axis=1)
    listed = np.array([1.0, 0, 1, 1, 1])
    fit, cov, status = engine.call(fitted, model, padded, listed)
    assert status == 0
    assert not cov[1].any()

    keep, errors = listed > 0, rows - rows.mean(axis=0)
    omega, alpha, beta = (x[keep] for x in fit.garch[:3])
    backcast = np.average(errors[:75] ** 2, axis=0, weights=0.94 ** np.arange(75))
    variances = reference.garch_variances(errors, omega, alpha, beta, omega + (alpha + beta) * backcast)
    residuals = errors / np.sqrt(variances[:-1])
    residuals /= np.sqrt((residuals**2).mean(axis=0))
    correlation = reference.dcc_correlation(residuals, np.corrcoef(residuals.T), fit.a, fit.b)
    expected = correlation * np.sqrt(np.outer(variances[-1], variances[-1]))
    np.testing.assert_allclose(cov[np.ix_(keep, keep)], expected, rtol=1e-9)
    np.testing.assert_allclose(mc.estimate(rows[:, ::-1], model).cov[::-1, ::-1], expected, rtol=1e-6)


@pytest.mark.slow
def test_the_fit_recovers_known_parameters():
    market = mc.GarchMarket.fit(history(20_000))
    for name, allowed in {"alpha": 0.025, "beta": 0.04, "a": 0.01, "b": 0.02, "dof": 0.8}.items():
        np.testing.assert_allclose(getattr(market, name), KNOWN[name], atol=allowed, err_msg=name)
    np.testing.assert_allclose(market.cov, KNOWN["cov"], rtol=0.3)
    assert (market.assets, market.fit_size, list(market.omega.index)) == (list("wxyz"), 20_000, list("wxyz"))


@pytest.mark.slow
def test_a_variance_that_explodes_is_an_error_and_one_at_the_boundary_is_not():
    rows = history()
    with pytest.raises(mc.EstimationError, match="variance of x grows without limit"):
        mc.GarchMarket.fit(rows.assign(x=rows["x"] * np.exp(np.arange(1000) / 120)))
    with pytest.raises(mc.EstimationError, match="constant"):
        mc.GarchMarket.fit(rows.assign(x=0.001))
    market = mc.GarchMarket.fit(rows.assign(x=rows["x"] * np.where(np.arange(1000) < 600, 0.02, 1)))
    assert "persistence held at 0.995 for x" in market.description
    assert (market.alpha + market.beta).max() == pytest.approx(0.995)


@pytest.mark.slow
def test_real_daily_data_with_a_bill_fund_give_a_usable_market(etfs):
    # A bill's return is its rate, which sat at zero for two of these years, and a little noise.
    rates = np.interp(np.arange(len(etfs)), [0, 280, 300, 800, 1150], [0.024, 0.015, 0, 0, 0.053])
    returns = etfs.assign(bill=rates / 252 + np.random.default_rng(0).normal(0, 5e-5, len(etfs)))
    market = mc.GarchMarket.fit(returns)
    np.testing.assert_allclose(np.diag(market.cov), returns.var(ddof=0))
    ratios = np.asarray(market.sample(jax.random.key(0), 30_000)).std(axis=0) / returns.std()
    assert ratios.between(0.4, 2.5).all()


@pytest.mark.slow
def test_simulated_rows_have_the_stated_truth_and_the_reference_law():
    market = mc.GarchMarket(**KNOWN)

    def whitened(key):
        state = market.init(jax.random.fold_in(key, 0))
        mean, cov = market.truth(state)
        row = market.step(jax.random.fold_in(key, 1), state)[1]
        return mc.linalg.solve_lower(mc.linalg.cholesky(cov), (row - mean)[:, None])[:, 0], cov

    shocks, covs = map(np.asarray, jax.jit(jax.vmap(whitened))(jax.random.split(jax.random.key(0), 4000)))
    np.testing.assert_allclose(shocks.T @ shocks / len(shocks), np.eye(4), atol=0.15)
    theirs = reference.garch_market(**KNOWN).draw(np.random.default_rng(0), (4000,), 1)[1].cov
    for row, column in [(0, 0), (2, 2), (1, 3)]:
        quantiles = [np.quantile(each[:, row, column], [0.25, 0.5, 0.75]) for each in (covs, theirs)]
        np.testing.assert_allclose(*quantiles, rtol=0.12)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"beta": 0.95}, r"alpha \+ beta must be under 1"),
        ({"b": 0.96}, r"a \+ b must be under 1"),
        ({"alpha": -0.1}, "must not be negative"),
        ({"alpha": [0.1, 0.1]}, "there are 4 assets"),
        ({"dof": 2}, "dof must be above 2"),
    ],
)
def test_impossible_parameters_are_refused(changes, cause):
    with pytest.raises(mc.InputError, match=cause):
        mc.GarchMarket(**KNOWN | changes)


def test_too_short_a_history_is_refused():
    with pytest.raises(mc.InputError, match="at least 20 periods"):
        mc.GarchMarket.fit(history(10))
