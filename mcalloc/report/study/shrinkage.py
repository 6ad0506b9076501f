"""Sections on what shrinkage does to an estimate."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc import engine
from mcalloc.core.arrays import Integer, Returns, Vector
from mcalloc.report.cells import shown
from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.report.study.setting import COVARIANCES, LEDOIT_WOLF, SAMPLE, SCHAFER_STRIMMER, Setting
from mcalloc.sample import Window, sample_of
from mcalloc.studies import charts
from mcalloc.studies.estimation import Estimate
from mcalloc.studies.words import in_words

_SPECTRUM_SAMPLES, _SPECTRUM_ROWS = 1_000, 30
_LOSS_SIZES = (20, 40, 80)
_LOSSES = {"frobenius": "Frobenius loss", "stein": "Stein loss", "min_variance": "portfolio variance over the best"}


def _market() -> mc.GaussianMarket:
    return mc.GaussianMarket.equicorrelated(10, correlation=0.6, volatility=(0.1, 0.4), mean_scale=0.5)


def _estimates(setting: Setting, rows: pd.DataFrame, estimators: dict[str, Any]) -> dict[str, Estimate]:
    """`mc.estimate` with each estimator, but in one kernel for all of them and for every panel."""
    n_rows, n_assets = rows.shape
    padded = np.zeros((max(len(panel.returns) for panel in setting.all_panels), setting.width))
    padded[:n_rows, :n_assets] = rows
    ones = 1.0 * (np.arange(setting.width) < n_assets)
    found = engine.call(_estimated, tuple(estimators.values()), padded, np.int32(n_rows), ones)
    # Where one has no answer, the public function says why.
    return {
        name: mc.estimate(rows, estimators[name])
        if status
        else Estimate(mean[:n_assets], cov[:n_assets, :n_assets], jax.tree.map(float, figures))
        for name, (mean, cov, figures, status) in zip(estimators, found, strict=True)
    }


def _estimated(estimators: tuple[mc.AbstractEstimator, ...], rows: Returns, n_rows: Integer, ones: Vector) -> list[Any]:
    sample = sample_of(Window(rows, jnp.int32(0), n_rows), ones)
    estimates = [estimator.checked_estimate(sample) for estimator in estimators]
    return [(each.mean, each.cov, dict(each.diagnostics), each.status) for each in estimates]


def conditioning(setting: Setting) -> Section:
    sectors, stocks, industries = setting.all_panels
    # James-Stein keeps the sample covariance, so one estimate serves both.
    estimators: dict[str, mc.AbstractEstimator] = {**COVARIANCES, SAMPLE: mc.PlugIn(mc.JamesStein())}
    intensities, conditions = [], []
    for panel, windows in ((sectors, ()), (stocks, (104, 60)), (industries, (120, 60))):
        n_periods, n_assets = panel.returns.shape
        for window in (n_periods, *(window for window in windows if n_assets < window < n_periods)):
            fits = _estimates(setting, panel.returns.iloc[:window], estimators)
            conditions.append(
                {"panel": panel.name, "window": window, "assets_to_periods": n_assets / window}
                | {name: fit.condition_number for name, fit in fits.items()}
            )
            if window == n_periods:
                found = {name: fit.diagnostics["intensity"] for name, fit in fits.items() if name != SAMPLE}
                found[f"{SCHAFER_STRIMMER} variances"] = fits[SCHAFER_STRIMMER].diagnostics["variance_intensity"]
                found["James-Stein mean"] = fits[SAMPLE].diagnostics["mean_intensity"]
                intensities.append({"panel": panel.name, "window": window} | found)
    worst = max(conditions, key=lambda row: row[SAMPLE])
    return Section(
        "Shrinkage steadies the covariance",
        [
            "Shrinkage averages a noisy estimate with a simple target. Its intensity is the target's share, from 0 "
            "to 1, and each method works that out from the data. Ledoit-Wolf aims at equal variances with no "
            "correlation, Schäfer-Strimmer at no correlation and the median variance, and constant correlation at "
            "one correlation for all pairs. James-Stein pulls every mean towards the average mean.",
            ReportTable("intensities", "Shrinkage intensities on each whole panel.", pd.DataFrame(intensities)),
            f"On {sectors.name}, Ledoit-Wolf gives its target {intensities[0][LEDOIT_WOLF]:.1%} of the weight, and "
            f"James-Stein {intensities[0]['James-Stein mean']:.0%}. The higher the intensity, the more of the "
            "differences in the sample are put down to noise.",
            "An optimiser inverts the covariance. The condition number, its largest eigenvalue over its smallest, "
            "says by how much that can magnify an error.",
            ReportTable("conditioning", "Condition numbers on the first rows of each panel.", pd.DataFrame(conditions)),
        ],
        f"On {worst['window']} periods of {worst['panel']}, the condition number is {shown(worst[SAMPLE])} for the "
        f"sample covariance and {shown(worst[LEDOIT_WOLF])} for Ledoit-Wolf.",
    )


def spectrum(setting: Setting) -> Section:
    market, shape = _market(), (_SPECTRUM_SAMPLES, _SPECTRUM_ROWS)
    samples = np.random.default_rng(setting.seed).multivariate_normal(market.mean, market.cov, shape)
    centred = samples - samples.mean(axis=1, keepdims=True)
    spectra = {
        SAMPLE: np.linalg.svd(centred, compute_uv=False) ** 2 / _SPECTRUM_ROWS,
        LEDOIT_WOLF: mc.estimate(samples, COVARIANCES[LEDOIT_WOLF]).eigenvalues,
    }
    spectra["true"] = np.linalg.eigvalsh(market.cov)[None, ::-1]
    # One sample alone can be lucky, and show the opposite of what is usual.
    table = pd.DataFrame({name: np.median(values, axis=0) for name, values in spectra.items()})
    table.insert(0, "rank", table.index + 1)
    ratios = {name: shown(np.median(values[:, 0] / values[:, -1])) for name, values in spectra.items()}
    chart = functools.partial(
        charts.lines, table.melt("rank"), "rank", "value", "variable", log="y", labels=("rank", "eigenvalue")
    )
    caption = f"Median eigenvalues of {_SPECTRUM_SAMPLES:,} simulated samples of {_SPECTRUM_ROWS} periods."
    return Section(
        "A sample distorts the eigenvalues",
        [
            "Each eigenvalue is the variance of one mix of the assets. In a short sample some mixes look safer than "
            "they are, by luck, and those are the ones that an optimiser buys. A simulated market shows this, "
            "because its true covariance is known.",
            Figure("spectrum", f"{caption} Market: {market.description}.", [chart]),
            ReportTable("spectrum", caption, table),
        ],
        f"The true condition number is {ratios['true']}. The median sample puts it at {ratios[SAMPLE]}, and "
        f"Ledoit-Wolf at {ratios[LEDOIT_WOLF]}.",
    )


def covariance_loss(setting: Setting) -> Section:
    estimators = {name: COVARIANCES[name] for name in (SAMPLE, LEDOIT_WOLF, SCHAFER_STRIMMER)}
    result = mc.estimation_loss(_market(), estimators, _LOSS_SIZES, setting.n_reps, setting.seed)
    gaps = result.compare(SAMPLE).rename(columns={"value_diff": "less_sample", "std_error": "paired_std_error"})
    table = result.summary()[["estimator", "n_obs", "loss", "value", "std_error"]].merge(gaps, how="left")
    table = table.sort_values(["loss", "n_obs"], kind="stable")
    panes = [
        functools.partial(
            charts.lines, rows, "n_obs", "value", "estimator", error="std_error", log="x", labels=("periods", label)
        )
        for loss, label in _LOSSES.items()
        for rows in [table[table["loss"] == loss]]
    ]
    verdicts = {(name, loss): _verdict(rows) for (name, loss), rows in gaps.groupby(["estimator", "loss"])}
    caption = f"Average losses over {setting.n_reps:,} simulated samples. {result.caption}"
    return Section(
        "Is a shrunk covariance closer to the truth?",
        [
            "That depends on the measure. Frobenius loss adds up the squared errors of the entries, relative to "
            "their size. Stein loss punishes a variance that is too small. The third measure is the true variance "
            "of the minimum-variance portfolio built on the estimate, over the least possible. Lower is better in "
            "all three. Every estimator sees the same samples, and a gap counts if it exceeds two standard errors.",
            Figure("covariance_loss", caption, panes, height=3.3),
            [
                f"{name}, {label}: {verdicts[name, loss]}."
                for name in (LEDOIT_WOLF, SCHAFER_STRIMMER)
                for loss, label in _LOSSES.items()
            ],
            ReportTable("covariance_loss", "The losses, and their gaps to the sample's on the same draws.", table),
        ],
        f"For the portfolio's variance, Ledoit-Wolf is {verdicts[LEDOIT_WOLF, 'min_variance']}.",
    )


def _verdict(gaps: pd.DataFrame) -> str:
    clear = gaps["less_sample"].abs() > 2 * gaps["paired_std_error"]
    words = np.where(clear, np.where(gaps["less_sample"] < 0, "better than", "worse than"), "not clearly apart from")
    sizes = gaps["n_obs"].groupby(words, sort=False)
    return ", but ".join(f"{word} the sample at {in_words(group)} periods" for word, group in sizes)
