"""Sections on the posterior distribution of the mean and covariance."""

import functools

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.io import Panel
from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.report.study.setting import Setting
from mcalloc.studies import charts

_MEAN_STRENGTH = 5
_DRAWS, _CHAINS, _BURN_IN = 8_000, 4, 1_500
_AGREEMENT = 4  # standard errors


def posterior_moments(setting: Setting) -> Section:
    sectors = setting.panels.sectors
    table = pd.concat(map(_moments, setting.all_panels), ignore_index=True)
    excerpt = table[table["panel"] == sectors.name]
    by_asset = excerpt.set_index("asset").rename(columns=lambda name: name.replace("_", " "))
    panes = [
        functools.partial(charts.bars, by_asset[["sample mean", "posterior mean"]], axis_label="mean per period (%)"),
        functools.partial(
            charts.bars, by_asset[["sample variance", "predictive variance"]], axis_label="variance per period (%²)"
        ),
    ]
    share = _MEAN_STRENGTH / (_MEAN_STRENGTH + len(sectors.returns))
    return Section(
        "A Bayesian estimate allows for its own error",
        [
            "A Bayesian starts from a prior belief and lets the data move it, to the posterior. This prior, a "
            f"Normal-Inverse-Wishart, says that the means are zero, with the force of {_MEAN_STRENGTH} observations, "
            "and that the assets are uncorrelated and equally risky, with the force of N + 4 for N assets. The "
            "predictive variance is that of the next return, with the doubt about the parameters included. "
            "Inflation is its ratio to the sample variance.",
            Figure("posterior", f"Sample and Bayesian moments on {sectors.name}.", panes, height=4.2),
            ReportTable("posterior", "Moments per period, in percent. The file has every panel.", table, excerpt),
        ],
        f"On {sectors.name} the prior takes {share:.1%} off each mean, and predictive variances are "
        f"{excerpt['inflation'].min():.3f} to {excerpt['inflation'].max():.3f} times the sample's.",
    )


def _moments(panel: Panel) -> pd.DataFrame:
    percent = 100 * panel.returns
    n_assets, variances = percent.shape[1], percent.var(ddof=0).to_numpy()
    prior = mc.NIW(np.zeros(n_assets), _MEAN_STRENGTH, variances.mean() * np.eye(n_assets), n_assets + 4)
    mean, cov = mc.posterior(percent.to_numpy(), prior).predictive()
    return pd.DataFrame(
        {
            "panel": panel.name,
            "asset": percent.columns,
            "sample_mean": percent.mean().to_numpy(),
            "posterior_mean": mean,
            "sample_variance": variances,
            "predictive_variance": np.diag(cov),
            "inflation": np.diag(cov) / variances,
        }
    )


def gibbs_check(setting: Setting) -> Section:
    rows = np.random.default_rng(setting.seed).multivariate_normal([1, 0.7], [[4, 1.2], [1.2, 2]], 52)
    returns, prior = pd.DataFrame(rows, columns=["A", "B"]), mc.NIW(np.zeros(2), 10, 3 * np.eye(2), 10)
    mean, cov = map(np.asarray, mc.posterior(returns, prior).moments())
    routes = {
        "direct draws": mc.sample_posterior(returns, prior, _DRAWS, setting.seed),
        "Gibbs sampler": mc.gibbs(returns, prior, _DRAWS // _CHAINS, _BURN_IN, _CHAINS, setting.seed + 1),
    }
    direct, chains = (draws.summary() for draws in routes.values())
    table = pd.DataFrame(
        {
            "parameter": direct["parameter"],
            "exact": np.r_[mean, cov[np.triu_indices(2)]],
            "direct": direct["mean"],
            "direct_std_error": direct["sd"] / np.sqrt(_DRAWS),
            "gibbs": chains["mean"],
            "gibbs_std_error": chains["sd"] / np.sqrt(chains["ess"]),
            "r_hat": chains["r_hat"],
            "effective_draws": chains["ess"],
        }
    )
    miss = max(((table[x] - table["exact"]).abs() / table[f"{x}_std_error"]).max() for x in ("direct", "gibbs"))
    panes = [
        functools.partial(charts.histograms, {k: x.mean[..., 0].ravel() for k, x in routes.items()}, "mean of A"),
        functools.partial(charts.histograms, {k: x.cov[..., 0, 1].ravel() for k, x in routes.items()}, "covariance"),
    ]
    source = f"{_DRAWS:,} draws by each route, given {len(returns)} simulated periods of two assets"
    return Section(
        "Two routes to the same posterior",
        [
            "This posterior has a formula, so it can be drawn from directly. A Gibbs sampler needs no such formula: "
            "it draws the mean given the covariance, then the covariance given the mean, over and over. Each route "
            f"checks the other. R-hat near 1 says that the {_CHAINS} Gibbs chains have forgotten where they started.",
            Figure("gibbs", f"Posterior distributions from {source}.", panes),
            ReportTable("gibbs", f"Posterior means from {source}.", table),
        ],
        f"The samplers {'agree' if miss < _AGREEMENT else 'do not agree'} with the formula: the largest gap is "
        f"{miss:.1f} standard errors, and the largest R-hat is {table['r_hat'].max():.3f}.",
    )
