import tracemalloc

import numpy as np
import pytest
from scipy import stats

from mcalloc.studies.backtesting import inference
from mcalloc.studies.backtesting.inference import Estimates, intervals

# GARCH's two coefficients, the shocks' correlation and their degrees of freedom.
MILD, DAILY = (0.08, 0.82, 0.5, 6), (0.1, 0.877, 0.75, 9)


def clustered(n_periods, n_samples, n_series, process=MILD, seed=0):
    """Identically distributed, correlated GARCH(1, 1) series of unit variance, with Student-t shocks."""
    (reaction, memory, correlation, dof), rng = process, np.random.default_rng(seed)
    shape = (n_periods + 300, n_samples)
    shocks = correlation**0.5 * rng.normal(size=(*shape, 1))
    shocks = shocks + (1 - correlation) ** 0.5 * rng.normal(size=(*shape, n_series))
    shocks *= np.sqrt((dof - 2) / rng.chisquare(dof, (*shape, 1)))
    variance = np.ones((n_samples, n_series))
    for row in shocks:
        row *= np.sqrt(variance)
        variance = 1 - reaction - memory + reaction * row**2 + memory * variance
    return shocks[300:]


def rejections(samples, measure):
    """The share of (periods, samples, 2) pairs that a 5% test parts."""
    estimates = Estimates.of(samples.reshape(len(samples), -1), measure)
    first = 2 * np.arange(samples.shape[1])
    return np.mean(estimates.p_values(estimates.t_ratios(first, first + 1)) <= 0.05)


def coverage(series, measure, truth):
    low, high = Estimates.of(series, measure).values + intervals(series, measure, 0.95)
    return np.mean((low < truth) & (truth < high))


@pytest.mark.parametrize("measure", ["sharpe", "volatility"])
def test_a_five_percent_test_rejects_about_five_percent(measure):
    assert 0.03 <= rejections(0.15 + clustered(240, 8000, 2), measure) <= 0.07


def test_two_years_of_daily_returns_keep_the_stated_levels():
    samples = 0.04 + clustered(504, 10_000, 2, DAILY)
    assert rejections(samples, "volatility") <= 0.085  # about 7.6%, with a standard error of 0.3
    assert rejections(samples, "sharpe") <= 0.07
    assert 0.92 <= coverage(samples[..., 0], "volatility", 0) <= 0.98
    assert 0.92 <= coverage(samples[..., 0], "sharpe", 0.04) <= 0.98


def test_equal_volatilities_with_unequal_tails_are_not_parted():
    rng = np.random.default_rng(0)
    samples = np.stack([rng.normal(size=(600, 4000)), rng.standard_t(6, (600, 4000)) / 1.5**0.5], axis=-1)
    assert rejections(samples, "volatility") <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("measure", ["sharpe", "volatility"])
def test_the_family_holds_the_chance_of_any_false_finding(measure, monkeypatch):
    monkeypatch.setattr(inference, "_MOST_DRAWS", 199)
    each, least = np.arange(7), []
    for seed, series in enumerate(0.15 + clustered(240, 1500, 7).swapaxes(0, 1)):
        estimates = Estimates.of(series, measure)
        largest = estimates.t_ratios(each[:, None], each).max()
        least.append([estimates.p_values(largest), estimates.family(seed).p_values(largest)])
    alone, together = np.mean(np.array(least) <= 0.05, axis=0)
    assert alone > 0.3
    assert 0.025 <= together <= 0.08


def test_the_critical_value_is_near_tukeys_for_independent_series():
    estimates = Estimates.of(np.random.default_rng(0).normal(size=(4000, 6)), "sharpe")
    tukey = stats.studentized_range.ppf(0.95, 6, estimates.dof) / 2**0.5
    assert estimates.family(0).critical_value(0.95) == pytest.approx(tukey, rel=0.06)


def test_copies_cost_no_power_and_tiles_change_nothing(monkeypatch):
    series = np.random.default_rng(0).normal(size=(500, 2))
    estimates = Estimates.of(np.tile(series, 10), "volatility")
    family = estimates.family(0)
    assert family.critical_value(0.9) == pytest.approx(stats.t(estimates.dof).ppf(0.95), rel=0.12)
    monkeypatch.setattr(inference, "_TILE", 7)
    np.testing.assert_allclose(estimates.family(0).largest, family.largest, rtol=1e-6)


def test_errors_match_the_gaussian_formulas():
    series = np.random.default_rng(0).multivariate_normal([0.5, 0.5], [[1, 0.6], [0.6, 1]], (2500, 400))
    first = 2 * np.arange(400)
    for measure, paired, alone in (("sharpe", 0.8 + 0.25 * 0.64, 1 + 0.25 / 2), ("volatility", 0.64, 0.5)):
        estimates = Estimates.of(series.reshape(2500, -1), measure)
        assert 2500 * np.mean(estimates.errors(first, first + 1) ** 2) == pytest.approx(paired, rel=0.08)
        assert 2500 * np.mean(np.sum(estimates.waves**2, axis=0)) == pytest.approx(alone, rel=0.08)


def test_shared_spells_of_volatility_widen_intervals_but_not_paired_tests():
    rng = np.random.default_rng(0)
    spells = np.repeat(rng.choice([1.0, 2.0], (20, 200)), 100, axis=0)
    series = spells * rng.normal(size=spells.shape)
    widths = np.median(np.abs(intervals(series, "volatility", 0.95)), axis=1)
    assert 0.13 < widths[0] < widths[1] < 0.5  # knowing that there are 20 spells would give about 0.13
    estimates = Estimates.of(np.c_[series, series / 2 + 0.2 * rng.normal(size=spells.shape)], "volatility")
    assert estimates.p_values(estimates.t_ratios(np.arange(200), np.arange(200, 400))).max() < 0.001


@pytest.mark.slow
def test_five_thousand_series_need_little_memory(monkeypatch):
    monkeypatch.setattr(inference, "_LEAST_DRAWS", 19)
    series = np.random.default_rng(0).normal(size=(600, 5000))
    tracemalloc.start()
    try:
        family = Estimates.of(series, "volatility").family(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(family.largest) == 19
    assert peak < 200e6
