"""What theory says of the tails of a strategy's weights, which draws show only by luck.

A tail index is the α in P(|x| > t) ∝ t^−α. A mean exists for α > 1, and a variance for α > 2.
"""

import math

import numpy as np

from mcalloc.core.component import is_built_in
from mcalloc.core.requirements import methods_in
from mcalloc.estimators.bayes_stein import BayesStein
from mcalloc.estimators.james_stein import JamesStein
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.estimators.sample_moments import SampleCovariance, SampleMean
from mcalloc.metrics.base import AbstractMetric
from mcalloc.rules.equal_risk import EqualRiskContribution
from mcalloc.rules.heuristics import Blend, EqualWeight, InverseVolatility
from mcalloc.rules.optimisers import MaxSharpe, MeanVariance, MinVariance, TargetReturn
from mcalloc.strategy import Strategy

_ON_SAMPLE_MOMENTS = {PlugIn, SampleMean, SampleCovariance, JamesStein, BayesStein}
_OPTIMISERS = (MinVariance, MeanVariance, TargetReturn, MaxSharpe)


def tail_of_metric(metric: AbstractMetric, of_weights: float) -> float:
    """A metric's tail index, given that of the weights. NaN if theory does not say."""
    return math.nan if metric.degree is None else of_weights / metric.degree if metric.degree else math.inf


def tail_of_weights(strategy: Strategy, n_assets: int, n_obs: int, *, gaussian: bool) -> float:
    """The tail index of the size of a bound strategy's weights. NaN if theory does not say."""
    rule = strategy.rule
    while type(rule) is Blend:
        rule = rule.rule if rule.weight > 0 else EqualWeight()
    if type(rule) in (EqualWeight, InverseVolatility, EqualRiskContribution):
        return math.inf
    if not isinstance(rule, _OPTIMISERS) or type(rule) not in _OPTIMISERS or n_assets == 1:
        return math.nan
    if (limits := rule.constraints) is not None:
        return math.inf if np.isfinite(limits.lower).all() or limits.max_leverage is not None else math.nan
    if type(rule) is MaxSharpe:
        # The weights are divided by 1'Σ⁻¹μ, whose density is positive at zero if μ comes from the sample.
        estimators = {type(method) for method in methods_in(strategy.estimator)}
        fixed_mean = any(kind.__name__ in ("Forecast", "BlackLitterman") for kind in estimators)
        return math.nan if fixed_mean or not all(map(is_built_in, estimators)) else 1.0
    if not gaussian or n_obs <= n_assets or {type(m) for m in methods_in(strategy.estimator)} - _ON_SAMPLE_MOMENTS:
        return math.nan
    # On the N − 1 directions that keep the budget, the sample covariance's least eigenvalue λ has
    # P(λ < x) ∝ x^((T − N + 1)/2). Minimum-variance weights grow as 1/√λ, and mean-variance ones as 1/λ.
    spare = n_obs - n_assets + 1
    return {MinVariance: spare, MeanVariance: spare / 2}.get(type(rule), math.nan)
