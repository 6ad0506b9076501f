"""The short names of which strategies are made. The builder and the command's help both read this one table."""

import textwrap
from collections.abc import Mapping
from typing import NamedTuple

RULE, COVARIANCE, MEAN, ESTIMATOR = "rule", "covariance", "mean", "mean and covariance"
WEIGHTING, BLEND = "weighting", "mix with 1/N"
EQUAL_WEIGHT = "1/N"


class Term(NamedTuple):
    """`block` is the export that it builds. `value` shows what may follow the name, in brackets if it is optional."""

    role: str
    block: str
    value: str = ""
    options: Mapping[str, str] = {}  # the block's keywords, each with the option of `compare` that fills it
    wraps: tuple[str, ...] = ()  # a wrapper's keywords: for the block inside it, then for the value
    constrained: bool = False
    seeks_least_risk: bool = False


_AVERSION = {"risk_aversion": "risk_aversion"}
TERMS = {
    "min-variance": Term(RULE, "MinVariance", constrained=True, seeks_least_risk=True),
    "mean-variance": Term(RULE, "MeanVariance", "[=AVERSION]", _AVERSION, constrained=True),
    "target-return": Term(RULE, "TargetReturn", "=MEAN", constrained=True),
    "max-sharpe": Term(RULE, "MaxSharpe", constrained=True),
    "inverse-volatility": Term(RULE, "InverseVolatility"),
    "equal-risk": Term(RULE, "EqualRiskContribution"),
    "equal-weight": Term(RULE, "EqualWeight"),
    "sample": Term(COVARIANCE, "SampleCovariance"),
    "ledoit-wolf": Term(COVARIANCE, "LedoitWolf", "[=INTENSITY]"),
    "constant-correlation": Term(COVARIANCE, "ConstantCorrelation", "[=INTENSITY]"),
    "schafer-strimmer": Term(COVARIANCE, "SchaferStrimmer"),
    "single-factor": Term(COVARIANCE, "SingleFactor"),
    "oas": Term(COVARIANCE, "OAS"),
    "quadratic-inverse": Term(COVARIANCE, "QuadraticInverse"),
    "factor-model": Term(COVARIANCE, "FactorModel", "[=FACTORS]"),
    "james-stein": Term(MEAN, "JamesStein"),
    "bayes-stein": Term(MEAN, "BayesStein"),
    "black-litterman": Term(MEAN, "BlackLitterman", options={"market_weights": "market_weights", "views": "views"}),
    "bayes": Term(ESTIMATOR, "Bayes"),
    "jorion": Term(ESTIMATOR, "Jorion"),
    "exponential": Term(WEIGHTING, "Exponential", "=HALFLIFE", wraps=("estimator", "halflife")),
    "blend": Term(BLEND, "Blend", "[=SHARE]", wraps=("rule", "weight")),
}


def names_help(width: int = 100) -> str:
    lines = [
        "A strategy is short names joined by +, at most one of each kind: max-sharpe+bayes-stein+ledoit-wolf.",
        "What is left out is min-variance, on the sample's mean and covariance.",
    ]
    for role in dict.fromkeys(term.role for term in TERMS.values()):
        names = ", ".join(name + term.value for name, term in TERMS.items() if term.role == role)
        lines += textwrap.wrap(
            names, width, initial_indent=f"  {role:<21}", subsequent_indent=" " * 23, break_on_hyphens=False
        )
    return "\n".join(lines)
