"""The data and the methods that benchmarks use. Each method is a pair: mcalloc's, and the reference's."""

import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.reference import bayes as bayes
from benchmarks.reference import estimators as estimators
from benchmarks.reference import markets as markets
from benchmarks.reference import rules as rules

RISK_AVERSION = 0.5
LONG_ONLY = (0, None)


class Pair(NamedTuple):
    ours: Any
    theirs: Any


ESTIMATORS = {
    "sample": Pair(mc.PlugIn(), estimators.sample_moments),
    "Ledoit-Wolf": Pair(mc.LedoitWolf(), estimators.ledoit_wolf),
    "Schäfer-Strimmer": Pair(mc.SchaferStrimmer(), estimators.schafer_strimmer),
    "constant correlation": Pair(mc.ConstantCorrelation(), estimators.constant_correlation),
    "simple constant correlation": Pair(
        mc.ConstantCorrelation("simple"), partial(estimators.constant_correlation, simple=True)
    ),
    "single factor": Pair(mc.SingleFactor(), estimators.single_factor),
    "OAS": Pair(mc.OAS(), estimators.oas),
    "quadratic inverse": Pair(mc.QuadraticInverse(), estimators.quadratic_inverse),
    "factor model": Pair(mc.FactorModel(3), partial(estimators.statistical_factors, n_factors=3)),
    "exponential": Pair(mc.Exponential(60), partial(estimators.exponentially_weighted, halflife=60)),
    "James-Stein": Pair(mc.JamesStein(), estimators.james_stein),
    "Bayes-Stein": Pair(mc.BayesStein(), estimators.bayes_stein),
    "Jorion": Pair(mc.Jorion(), estimators.jorion),
    "Bayes": Pair(mc.Bayes(), bayes.bayes),
}

RULES = {
    "1/N": Pair(mc.EqualWeight(), rules.equal_weight),
    "minimum variance": Pair(mc.MinVariance(), rules.min_variance),
    "mean-variance": Pair(mc.MeanVariance(RISK_AVERSION), partial(rules.mean_variance, risk_aversion=RISK_AVERSION)),
    "cautious mean-variance": Pair(mc.MeanVariance(500), partial(rules.mean_variance, risk_aversion=500)),
    "target return": Pair(mc.TargetReturn(0.01), partial(rules.target_return, target=0.01)),
    "maximum Sharpe": Pair(mc.MaxSharpe(), rules.max_sharpe),
    "inverse volatility": Pair(mc.InverseVolatility(), rules.inverse_volatility),
    "equal risk": Pair(mc.EqualRiskContribution(), rules.equal_risk_contribution),
    "long-only": Pair(mc.MinVariance(LONG_ONLY), rules.bounded_min_variance),
    "long-only mean-variance": Pair(
        mc.MeanVariance(RISK_AVERSION, LONG_ONLY), partial(rules.bounded_mean_variance, risk_aversion=RISK_AVERSION)
    ),
}


def strategy(rule: str, estimator: str | Pair) -> Pair:
    method = ESTIMATORS[estimator] if isinstance(estimator, str) else estimator
    return Pair(mc.Strategy(RULES[rule].ours, method.ours), rules.Strategy(RULES[rule].theirs, method.theirs))


def black_litterman(n_assets: int) -> Pair:
    weights, picks = np.full(n_assets, 1 / n_assets), np.eye(n_assets)[:2] - np.outer([0, 1], np.eye(n_assets)[2])
    ours = mc.BlackLitterman(weights, [mc.View(0, 0.01), mc.View(pd.Series({1: 1, 2: -1}), 0.002)], risk_aversion=2.5)
    settings = {"market_weights": weights, "risk_aversion": 2.5, "picks": picks, "views": np.array([0.01, 0.002])}
    return Pair(ours, partial(estimators.black_litterman, **settings))  # type: ignore[arg-type]


def gaussian(n_assets: int) -> Pair:
    market = mc.GaussianMarket.equicorrelated(n_assets)
    return Pair(market, markets.gaussian_market(market.mean, market.cov))


def prior_for(market: Pair) -> Pair:
    n = len(market.ours.mean)
    settings = np.zeros(n), 20.0, np.trace(market.ours.cov) / n * np.eye(n), max(20.0, n + 4)
    return Pair(mc.NIW(*settings), bayes.NIW(*settings))


def sample_and_bayes(market: Pair) -> list[Pair]:
    prior = prior_for(market)
    informed = Pair(mc.Bayes(prior.ours), partial(bayes.bayes, prior=prior.theirs))
    return [strategy("mean-variance", "sample"), strategy("mean-variance", informed)]


def synthetic(n_periods: int, n_assets: int) -> pd.DataFrame:
    """Seeded daily returns with three factors and fat tails."""
    rng = np.random.default_rng(n_periods + n_assets)
    loadings = rng.normal([[1.0], [0.0], [0.0]], 0.4, (3, n_assets))
    own = rng.standard_t(5, (n_periods, n_assets)) * rng.uniform(0.005, 0.015, n_assets)
    return pd.DataFrame(
        3e-4 + own + rng.normal(0, 0.008, (n_periods, 3)) @ loadings, pd.bdate_range("2000", periods=n_periods)
    )


def panel_file(name: str) -> Path | None:
    path = Path(os.environ.get("MCALLOC_DATA", "panels")) / name
    return path if path.exists() else None


def industries() -> pd.DataFrame:
    """French's 48 industries, or without `MCALLOC_DATA` synthetic returns of that shape."""
    path = panel_file("ff_industries_monthly.csv")
    return mc.read_returns(path, unit="percent") if path else synthetic(660, 48)


def stocks() -> pd.DataFrame:
    """Ten years of 452 stocks, or synthetic returns of that shape."""
    path = panel_file("sp500_survivors_2015_2024_daily_prices.csv")
    if not path:
        return synthetic(2516, 452)
    returns = mc.read_returns(path, kind="price").dropna(axis=1)
    # mcalloc does not buy a stock whose price stands still, and its rivals would. It gets another's returns, reversed.
    stale = returns.columns[(returns == 0).rolling(5).sum().max() == 5]
    return returns.assign(**{name: returns.iloc[::-1, k].to_numpy() for k, name in enumerate(stale)})
