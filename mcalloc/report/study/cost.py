"""Sections on what estimation error costs an investor, in a market whose truth is known."""

import functools
from typing import Any

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.report.cells import shown
from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.report.study.setting import EQUAL, LEAST_REPETITIONS, RISK_AVERSION, SAMPLE, Setting
from mcalloc.studies import charts
from mcalloc.studies.words import in_words

_N_ASSETS, _FRONTIER_ROWS, _PRIOR_STRENGTH = 8, 24, 20
_SIZES = (16, 24, 40, 80, 160, 320)
_SIZES_WITH_CASH = (24, 40, 80, 320)
# Resampling solves this many problems a repetition, so its section takes a share of the repetitions.
_RESAMPLES, _SHARE_OF_REPETITIONS = 25, 0.2


def _market() -> mc.GaussianMarket:
    return mc.GaussianMarket.equicorrelated(_N_ASSETS, correlation=0.5, volatility=(1, 4), mean_scale=0.6)


def _bayes(market: mc.GaussianMarket) -> mc.Bayes:
    prior_cov = np.diag(market.cov).mean() * np.eye(_N_ASSETS)
    return mc.Bayes(mc.NIW(np.zeros(_N_ASSETS), _PRIOR_STRENGTH, prior_cov, _PRIOR_STRENGTH))


def frontier(setting: Setting) -> Section:
    market = _market()
    targets = np.linspace(np.min(market.mean) - 0.2, 1.6 * np.max(market.mean), 25)
    result = mc.frontier_study(market, mc.PlugIn(), _FRONTIER_ROWS, targets, setting.n_reps, setting.seed)
    table = result.summary()
    names = {f"{kind}_volatility": f"{kind}_risk" for kind in ("true", "claimed", "delivered")}
    excerpt = table[["target", *names, "delivered_mean", "delivered_mean_std_error"]].rename(columns=names)[::4]
    middle = table.iloc[len(table) // 2]
    caption = f"Averages over {setting.n_reps:,} samples of {_FRONTIER_ROWS} periods, in percent. {result.caption}"
    return Section(
        "The frontier that a sample promises",
        [
            "The efficient frontier is the least risk, measured as volatility, at which each mean return can be had. "
            "The true frontier needs the true means and covariance. The claimed one is what an investor computes "
            "from a sample. The delivered one is what those same portfolios really earn and risk.",
            Figure("frontier", caption, [result.plot], height=4.2),
            ReportTable("frontier", "Points on the frontiers, in percent. The file has them all.", table, excerpt),
        ],
        f"A portfolio that claims a mean of {middle['target']:.2f}% at a volatility of "
        f"{middle['claimed_volatility']:.2f}% delivers {middle['delivered_mean']:.2f}% at "
        f"{middle['delivered_volatility']:.2f}%.",
    )


def opportunity_cost(setting: Setting) -> Section:
    # With the budget as a range, these strategies run on the kernel that `allowing_for_error` has compiled.
    market, rule = _market(), mc.MeanVariance(RISK_AVERSION, budget=(1, 1))
    strategies = {SAMPLE: mc.Strategy(rule), "Bayes": mc.Strategy(rule, _bayes(market))}
    result = mc.opportunity_cost(market, strategies, _SIZES, RISK_AVERSION, setting.n_reps, setting.seed)
    summary = result.summary()
    by_size = summary.set_index(["strategy", "n_obs"])[["cost", "std_error", "median"]]
    table = pd.concat([by_size.loc[name].add_prefix(f"{name.lower()}_") for name in strategies], axis="columns")
    table = table.assign(
        reduction=1 - table["bayes_cost"] / table["sample_cost"],
        paired_std_error=result.compare(SAMPLE)["std_error"].to_numpy(),
    ).reset_index()
    weights = mc.optimise(market, rule)
    ideal = weights @ market.mean - RISK_AVERSION / 2 * weights @ market.cov @ weights

    def costs(ax: Any) -> None:
        result.plot(ax).axhline(ideal, color="0.4", linestyle=":")
        ax.annotate("the ideal investor's whole gain", (_SIZES[-1], 1.1 * ideal), ha="right", fontsize="small")
        ax.set(xlabel="periods", ylabel="opportunity cost (% per period)")

    savings = table.assign(percent=100 * table["reduction"], line="")
    labels = ("periods", "cost that Bayes saves (%)")
    saved = functools.partial(charts.lines, savings, "n_obs", "percent", "line", log="x", labels=labels)
    caption = f"Opportunity cost in percent per period, over {setting.n_reps:,} samples. {result.caption}"
    notes = [f"{row.strategy} at {row.n_obs} periods: {row.note}." for row in summary.itertuples() if row.note]
    return Section(
        "What estimation error costs",
        [
            "A portfolio's certainty equivalent is the sure return that an investor would swap it for: its mean, "
            f"less a charge for its variance. Knowing the truth, this investor gets {ideal:.2f}% a period. The "
            "opportunity cost is how much less an investor gets who must estimate. One takes the sample moments as "
            f"true; the other uses predictive moments, from a prior worth {_PRIOR_STRENGTH} observations.",
            Figure("opportunity_cost", caption, [costs, saved]),
            ReportTable(
                "opportunity_cost", "Percent per period. The paired error is that of the gap between the two.", table
            ),
            *([notes] if notes else []),
        ],
        " ".join(
            f"With {row['n_obs']} periods, estimating costs {shown(row['sample_cost'])}% a period with the sample "
            f"and {shown(row['bayes_cost'])}% with Bayes."
            for row in table.dropna(subset="reduction").to_dict("records")[1::4]
        ),
    )


def allowing_for_error(setting: Setting) -> Section:
    market, rule = _market(), mc.MeanVariance(RISK_AVERSION, budget=None)
    strategies = {
        SAMPLE: mc.Strategy(rule),
        "resampled": mc.Strategy(mc.Resampled(rule, _RESAMPLES)),
        "Kan-Zhou": mc.Strategy(mc.KanZhou(RISK_AVERSION)),
        "Tu-Zhou": mc.Strategy(mc.TuZhou(RISK_AVERSION)),
        "Bayes": mc.Strategy(rule, _bayes(market)),
        EQUAL: mc.Strategy(mc.EqualWeight()),
    }
    n_reps = max(round(_SHARE_OF_REPETITIONS * setting.n_reps), LEAST_REPETITIONS)
    result = mc.opportunity_cost(market, strategies, _SIZES_WITH_CASH, RISK_AVERSION, n_reps, setting.seed, cash=True)
    summary = result.summary()
    gaps = result.compare(SAMPLE).rename(columns={"cost_diff": "less_sample", "std_error": "paired_std_error"})
    table = summary[["n_obs", "strategy", "cost", "std_error", "median"]].sort_values("n_obs", kind="stable")
    table = table.merge(gaps[["n_obs", "strategy", "less_sample", "paired_std_error"]], how="left")
    shortest = table[table["n_obs"] == _SIZES_WITH_CASH[0]].dropna(subset="cost").sort_values("cost")
    caption = f"Opportunity cost in percent per period, over {n_reps:,} samples. {result.caption}"
    notes = [f"{row.strategy} at {row.n_obs} periods: {row.note}." for row in summary.itertuples() if row.note]
    return Section(
        "Rules that allow for estimation error",
        [
            "The same market's returns are now read as excess returns, and every investor may hold cash. Kan and "
            "Zhou scale the sample portfolio down, and lean it towards minimum variance, by as much as the length of "
            "the sample warrants. Tu and Zhou mix it with 1/N. Resampling averages the sample rule over "
            f"{_RESAMPLES} samples drawn from the estimate. With no limits on the weights, as here, that only "
            "magnifies them: it smooths a portfolio when bounds bind. This market's assets are alike, so 1/N is "
            "close to ideal and hard to beat.",
            Figure("rules_for_error", caption, [result.plot], height=4.2),
            ReportTable(
                "rules_for_error", "Percent per period, with gaps to the sample rule on the same draws.", table
            ),
            *([notes] if notes else []),
        ],
        f"With {_SIZES_WITH_CASH[0]} periods and cash allowed, estimating costs "
        + in_words(f"{shown(row.cost)}% a period for {row.strategy}" for row in shortest.itertuples())
        + ".",
    )
