"""Sections that try the estimators on real returns, out of sample."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.io import Panel
from mcalloc.report.cells import shown
from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.report.study.setting import COVARIANCES, EQUAL, LEDOIT_WOLF, RISK_AVERSION, SAMPLE, Setting
from mcalloc.studies import charts
from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.words import in_words

Strategies = Mapping[str, mc.Strategy]

_SWEEP = (13, 16, 20, 26, 40, 52, 78, 104)
_WINDOW, _STOCKS_WINDOW = 60, 104
_ALSO_LONG_ONLY = (SAMPLE, LEDOIT_WOLF, "single factor")
# Bounds that never bind. They put a free portfolio on the kernel that the long-only ones need anyway.
_FREE = (-np.inf, np.inf)
_SIGNIFICANCE = 0.05
_MEASURES = ["volatility", "turnover", "sharpe", "ruined", "failures"]
_RISK_COLUMNS = ["panel", "window", "strategy", "volatility", "turnover", "notebook_volatility", "notebook_turnover"]
_CONVENTIONS = "Annualised, with turnover per rebalance. Columns marked notebook take the notebooks' short cuts."


class _Outcome(NamedTuple):
    backtest: Backtest
    table: pd.DataFrame


def _backtest(
    setting: Setting, returns: pd.DataFrame, strategies: Strategies, windows: Sequence[int], **options: Any
) -> Backtest:
    """With columns that are never listed, up to the study's width."""
    spare = [f"padding {number}" for number in range(returns.shape[1], setting.width)]
    return mc.backtest(returns.reindex(columns=[*returns.columns, *spare]), strategies, windows, **options)


def _both_ways(
    setting: Setting,
    panel: Panel,
    strategies: Strategies,
    windows: Sequence[int],
    in_notebook: Strategies | None = None,
) -> _Outcome:
    """The right backtest, and a table of it beside the notebooks' convention."""
    run = functools.partial(_backtest, setting, windows=windows, periods_per_year=panel.periods_per_year)
    right = run(panel.simple, strategies)
    notebook = run(panel.returns, in_notebook or strategies, drift=False, align=False).summary()[_MEASURES]
    notebook["volatility_per_period"] = notebook["volatility"] / np.sqrt(panel.periods_per_year)
    table = right.summary()[["window", "strategy", *_MEASURES]].join(notebook.add_prefix("notebook_"))
    table.insert(0, "panel", panel.name)
    return _Outcome(right, table.sort_values("window", kind="stable"))


def _least_variance(covariances: Mapping[str, mc.AbstractCovariance], *, long_only: bool = False) -> Strategies:
    rule, suffix = mc.MinVariance((0, None) if long_only else _FREE), " (long only)" * long_only
    return {name + suffix: mc.Strategy(rule, mc.PlugIn(cov=cov)) for name, cov in covariances.items()}


def _against(outcome: _Outcome, name: str, benchmark: Hashable, window: int, measure: str, seed: int) -> str:
    """Two strategies' figures, and whether chance could explain the gap."""
    values = outcome.table.set_index(["strategy", "window"])[measure]
    figures = in_words(
        f"{shown(values[who, window], '{:.2f}' if measure == 'sharpe' else '{:.1%}')} for {who}"
        if np.isfinite(values[who, window])
        else f"undefined for {who}, which was ruined or could not invest"
        for who in (name, benchmark)
    )
    p = outcome.backtest.compare(benchmark, seed).set_index(["strategy", "window"])[f"{measure}_p_adjusted"]
    if np.isnan(chance := p[name, window]):
        return figures
    return f"{figures}, a gap that {'is beyond' if chance <= _SIGNIFICANCE else 'could be'} chance (p = {chance:.3f})"


def window_sweep(setting: Setting) -> Section:
    panel = setting.panels.sectors
    windows = [window for window in _SWEEP if window <= len(panel.returns) // 2] or [_SWEEP[0]]
    outcome = _both_ways(setting, panel, _least_variance(COVARIANCES), windows)
    table = outcome.table

    def figure(prefix: str, caption: str) -> Figure:
        rows = table.assign(risk=100 * table[f"{prefix}volatility"], trades=table[f"{prefix}turnover"])
        panes = [
            functools.partial(charts.lines, rows, "window", y, "strategy", log="xy", labels=("window (periods)", label))
            for y, label in (("risk", "volatility (% a year)"), ("trades", "turnover per rebalance"))
        ]
        return Figure(f"{prefix}window_sweep", f"Minimum variance on {panel.name}, {caption}.", panes)

    turnover = table.pivot(index="window", columns="strategy", values="turnover")
    calmer = (turnover.drop(columns=SAMPLE).max(axis="columns") < turnover[SAMPLE]).sum()
    shortest, longest = (
        f"With {window} periods of {panel.name}, volatility is "
        f"{_against(outcome, LEDOIT_WOLF, SAMPLE, window, 'volatility', setting.seed)}."
        for window in (windows[0], windows[-1])
    )
    return Section(
        "Minimum variance on real returns, by length of history",
        [
            "A backtest estimates from a window of past returns, holds the portfolio for one period, and moves on. "
            "The minimum-variance portfolio uses only the covariance, so the volatility that it goes on to have is a "
            "score for the estimator. Turnover is the share of wealth traded. A p-value is the chance of so large a "
            "gap between equally good strategies, allowing for the number compared.",
            "Each backtest is run twice. The plain columns use simple returns, let holdings drift between trades, "
            "and score all windows on the same dates. The notebook columns take the short cuts of the R notebooks: "
            "log returns treated as simple, no drift, and each window on its own dates.",
            figure("", "with every window scored on the same dates"),
            figure("notebook_", "by the notebooks' convention, where each window covers different dates"),
            f"Every shrinkage estimator trades less than the sample at {calmer} of {len(windows)} windows. {longest}",
            ReportTable("window_sweep", f"Minimum variance. {_CONVENTIONS}", table, table[_RISK_COLUMNS]),
        ],
        shortest,
    )


def many_assets(setting: Setting) -> Section:
    tables, findings = [], []
    for panel, window in ((setting.panels.stocks, _STOCKS_WINDOW), (setting.panels.industries, _WINDOW)):
        outcome = _both_ways(setting, panel, _least_variance(COVARIANCES), [window])
        tables.append(outcome.table)
        gap = _against(outcome, LEDOIT_WOLF, SAMPLE, window, "volatility", setting.seed)
        findings.append(f"On {panel.name}, volatility is {gap}.")
    table = pd.concat(tables)
    return Section(
        "Minimum variance with many assets",
        [
            "The number of covariances grows with the square of the number of assets, so a window that is ample "
            "for a few assets is short for many. Here is the same backtest on the two wider panels.",
            ReportTable("many_assets", f"Minimum variance. {_CONVENTIONS}", table, table[_RISK_COLUMNS]),
        ],
        " ".join(findings),
    )


def mean_variance(setting: Setting) -> Section:
    def strategies(prior: mc.Bayes) -> Strategies:
        rule = mc.MeanVariance(100 * RISK_AVERSION, _FREE)
        return {SAMPLE: mc.Strategy(rule), "Bayes": mc.Strategy(rule, prior), EQUAL: mc.Strategy(mc.EqualWeight())}

    tables, findings = [], []
    for panel in setting.all_panels[1:]:
        outcome = _both_ways(setting, panel, strategies(mc.Bayes()), [_WINDOW], strategies(mc.Bayes(centred=False)))
        tables.append(outcome.table)
        gap = _against(outcome, "Bayes", EQUAL, _WINDOW, "sharpe", setting.seed)
        findings.append(f"On {panel.name}, the Sharpe ratio is {gap}.")
    table = pd.concat(tables)
    columns = [*_RISK_COLUMNS[:3], "sharpe", "volatility", "ruined", "notebook_sharpe", "notebook_volatility"]
    return Section(
        "Sample, Bayes and 1/N on real returns",
        [
            "The mean-variance investor now meets real returns. The rival is 1/N, which holds every asset equally "
            "and so has nothing to estimate. The Sharpe ratio is mean return over volatility, here with no "
            "risk-free rate taken off. A strategy that loses everything in one period is ruined and has no score, "
            "though the notebook columns carry on past ruin. They also use a prior that overstates variances.",
            ReportTable("mean_variance", f"Mean-variance portfolios. {_CONVENTIONS}", table, table[columns]),
        ],
        " ".join(findings),
    )


def newer_estimators(setting: Setting) -> Section:
    panel = setting.panels.industries
    covariances = COVARIANCES | {"single factor": mc.SingleFactor(), "quadratic inverse": mc.QuadraticInverse()}
    free = _least_variance(covariances)
    held = _least_variance({name: covariances[name] for name in _ALSO_LONG_ONLY}, long_only=True)
    backtest = _backtest(
        setting,
        panel.simple,
        {**free, **held, EQUAL: mc.Strategy(mc.EqualWeight())},
        [_WINDOW],
        periods_per_year=panel.periods_per_year,
    )
    table = backtest.summary()[["window", "strategy", "volatility", "turnover", "sharpe", "leverage", "ruined"]]
    ranking = backtest.ranking("volatility", seed=setting.seed)
    table = table.merge(ranking[["strategy", "p_against_best"]], how="left").sort_values("volatility")
    table.insert(0, "panel", panel.name)
    ranges = ranking.assign(**{name: 100 * ranking[name] for name in ("volatility", "low", "high")})
    chart = functools.partial(
        charts.intervals, ranges, "strategy", "volatility", "low", "high", axis_label="volatility (% a year)"
    )
    best, *tied = ranking.loc[ranking["tied_with_best"], "strategy"]
    volatility = table.set_index("strategy")["volatility"].map("{:.1%}".format)
    return Section(
        "Newer estimators, with and without short sales",
        [
            "Single-factor shrinkage aims at a market model. Quadratic-inverse shrinkage corrects each eigenvalue "
            "by its own amount. Forbidding short sales is a third remedy, since it rules out the large offsetting "
            f"bets that errors invite: it takes the sample portfolio's volatility from {volatility[SAMPLE]} to "
            f"{volatility[f'{SAMPLE} (long only)']}. Leverage is the sum of the weights' sizes.",
            Figure("newer_estimators", f"Minimum variance and 1/N on {panel.name}, with 95% intervals.", [chart]),
            ReportTable(
                "newer_estimators", "Annualised. Paired tests can part strategies whose intervals overlap.", table
            ),
        ],
        f"On {panel.name}, {best} has the lowest volatility, {volatility[best]} against {volatility[EQUAL]} for 1/N. "
        + (f"It cannot be told from {in_words(tied)}." if tied else "Its lead over every other is beyond chance."),
    )
