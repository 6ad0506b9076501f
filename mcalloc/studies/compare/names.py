"""The short names of which strategies are made. The builder and the command's help both read this one table."""

import os
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

RULE, COVARIANCE, MEAN, ESTIMATOR = "rule", "covariance", "mean", "mean and covariance"
WEIGHTING, DYNAMICS = "weighting", "moving risk"
RESAMPLING, SCALING, BLEND = "resampling", "scaling", "mix with 1/N"
EQUAL_WEIGHT = "1/N"


class Term(NamedTuple):
    """`block` is the export that it builds. `value` shows what may follow the name, in brackets if it is optional."""

    role: str
    block: str
    value: str = ""
    options: Mapping[str, str] = {}  # the block's keywords, each with the option of `compare` that fills it
    wraps: tuple[str, ...] = ()  # a wrapper's keywords: for the block inside it, then for the value
    fixed: Mapping[str, Any] = {}
    constrained: bool = False
    limits: tuple[str, ...] = ()  # the constraints that it takes, if not all


_AVERSION = {"risk_aversion": "risk_aversion"}
TERMS = {
    "min-variance": Term(RULE, "MinVariance", constrained=True),
    "mean-variance": Term(RULE, "MeanVariance", "[=AVERSION]", _AVERSION, constrained=True),
    "target-return": Term(RULE, "TargetReturn", "=MEAN", constrained=True),
    "max-sharpe": Term(RULE, "MaxSharpe", constrained=True),
    "target-risk": Term(RULE, "TargetRisk", "=VOLATILITY", constrained=True),
    "min-cvar": Term(RULE, "MinCVaR", "[=LEVEL]", constrained=True),
    "max-diversification": Term(RULE, "MaxDiversification", constrained=True),
    "hierarchical-risk-parity": Term(RULE, "HierarchicalRiskParity", "[=single|ward]"),
    "kan-zhou": Term(RULE, "KanZhou", "[=AVERSION]", _AVERSION),
    "kan-zhou-two-fund": Term(RULE, "KanZhou", "[=AVERSION]", _AVERSION, fixed={"funds": 2}),
    "tu-zhou": Term(RULE, "TuZhou", "[=AVERSION]", _AVERSION),
    "inverse-volatility": Term(RULE, "InverseVolatility"),
    "equal-risk": Term(RULE, "EqualRiskContribution"),
    "risk-budgets": Term(RULE, "EqualRiskContribution", options={"budgets": "risk_budgets"}),
    "equal-weight": Term(RULE, "EqualWeight"),
    "sample": Term(COVARIANCE, "SampleCovariance"),
    "ledoit-wolf": Term(COVARIANCE, "LedoitWolf", "[=INTENSITY]"),
    "constant-correlation": Term(COVARIANCE, "ConstantCorrelation", "[=INTENSITY]"),
    "schafer-strimmer": Term(COVARIANCE, "SchaferStrimmer"),
    "single-factor": Term(COVARIANCE, "SingleFactor"),
    "oas": Term(COVARIANCE, "OAS"),
    "quadratic-inverse": Term(COVARIANCE, "QuadraticInverse"),
    "factor-model": Term(COVARIANCE, "FactorModel", "[=FACTORS]"),
    "observed-factors": Term(COVARIANCE, "FactorModel", options={"factors": "factors"}),
    "james-stein": Term(MEAN, "JamesStein"),
    "bayes-stein": Term(MEAN, "BayesStein"),
    "black-litterman": Term(MEAN, "BlackLitterman", options={"market_weights": "market_weights", "views": "views"}),
    "forecast": Term(MEAN, "Forecast", options={"values": "forecasts"}),
    "bayes": Term(ESTIMATOR, "Bayes"),
    "jorion": Term(ESTIMATOR, "Jorion"),
    "student-t": Term(ESTIMATOR, "StudentT"),
    "dcc": Term(DYNAMICS, "DCC", wraps=("target",)),
    "exponential": Term(WEIGHTING, "Exponential", "=HALFLIFE", wraps=("estimator", "halflife")),
    "resampled": Term(RESAMPLING, "Resampled", "[=DRAWS]", wraps=("rule", "n_draws")),
    "volatility-target": Term(
        SCALING, "VolatilityTarget", "=VOLATILITY", wraps=("rule", "volatility"), limits=("max_leverage",)
    ),
    "blend": Term(BLEND, "Blend", "[=SHARE]", wraps=("rule", "weight")),
}


def is_recipe(text: str) -> bool:
    """Whether text is short names as the table writes them, and so not a ticker such as OAS."""
    return all(part.partition("=")[0].strip() in TERMS for part in text.split("+"))


def is_weights_file(strategy: Any) -> bool:
    suffixes = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet")
    return isinstance(strategy, os.PathLike) or (isinstance(strategy, str) and strategy.lower().endswith(suffixes))


def names_help(width: int = 100) -> str:
    lines = [
        "A strategy is short names joined by +, at most one of each kind: max-sharpe+bayes-stein+ledoit-wolf.",
        "What is left out is min-variance, on the sample's mean and covariance. Means and volatilities",
        "are per period. The name of a file, with dates down and assets across, gives target weights.",
    ]
    for role in dict.fromkeys(term.role for term in TERMS.values()):
        names = ", ".join(name + term.value for name, term in TERMS.items() if term.role == role)
        lines += textwrap.wrap(
            names, width, initial_indent=f"  {role:<21}", subsequent_indent=" " * 23, break_on_hyphens=False
        )
    return "\n".join(lines)
