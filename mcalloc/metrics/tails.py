"""What theory says of the tails of a strategy's weights, which draws show only by luck.

A tail index is the α in P(|x| > t) ∝ t^−α. A mean exists for α > 1, and a variance for α > 2.
"""

import math

import numpy as np

from mcalloc.core.component import is_built_in
from mcalloc.core.requirements import methods_in
from mcalloc.estimators.bayes_stein import BayesStein
from mcalloc.estimators.black_litterman import BlackLitterman
from mcalloc.estimators.forecast import Forecast
from mcalloc.estimators.james_stein import JamesStein
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.estimators.sample_moments import SampleCovariance, SampleMean
from mcalloc.metrics.base import AbstractMetric
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.equal_risk import EqualRiskContribution
from mcalloc.rules.heuristics import Blend, EqualWeight, InverseVolatility
from mcalloc.rules.hierarchical import HierarchicalRiskParity
from mcalloc.rules.optimisers import AbstractOptimiser, MaxSharpe, MeanVariance, MinVariance
from mcalloc.strategy import Strategy

_ON_SAMPLE_MOMENTS = {PlugIn, SampleMean, SampleCovariance, JamesStein, BayesStein}
_LONG_ONLY = (EqualWeight, InverseVolatility, EqualRiskContribution, HierarchicalRiskParity)


def tail_of_metric(metric: AbstractMetric, of_weights: float) -> float:
    """A metric's tail index, given that of the weights. NaN if theory does not say."""
    return math.nan if metric.degree is None else of_weights / metric.degree if metric.degree else math.inf


def tail_of_weights(strategy: Strategy, n_assets: int, n_obs: int, *, gaussian: bool) -> float:
    """The tail index of the size of a bound strategy's weights. NaN if theory does not say."""
    rule = strategy.rule
    while type(rule) is Blend:
        rule = rule.rule if rule.weight > 0 else EqualWeight()
    if type(rule) in _LONG_ONLY:
        return math.inf
    if not isinstance(rule, AbstractOptimiser) or not is_built_in(type(rule)) or n_assets == 1:
        return math.nan
    if rule.constraints is not None and not rule.has_closed_form:
        return math.inf if _is_bounded(rule.constraints) else math.nan
    estimators = {type(method) for method in methods_in(strategy.estimator)}
    if type(rule) is MaxSharpe and rule.constraints is None:
        # The weights are divided by 1'Σ⁻¹μ, whose density is positive at zero if μ comes from the sample.
        estimated_mean = all(map(is_built_in, estimators)) and not estimators & {Forecast, BlackLitterman}
        return 1.0 if estimated_mean else math.nan
    if not gaussian or n_obs <= n_assets or estimators - _ON_SAMPLE_MOMENTS:
        return math.nan
    # On the d directions that the budget leaves free, the sample covariance's least eigenvalue λ has
    # P(λ < x) ∝ x^((T − d)/2). Minimum-variance weights grow as 1/√λ, and mean-variance ones as 1/λ.
    spare = n_obs - n_assets + int(np.isfinite(rule.active_budget).all())
    if type(rule) is MeanVariance:
        return spare / 2
    return spare if type(rule) is MinVariance and rule.constraints is None else math.nan


def _is_bounded(limits: Constraints) -> bool:
    floor, ceiling = (
        any(side is not None and np.isfinite(side).all() for side in sides)
        for sides in ((limits.lower, limits.active_lower), (limits.upper, limits.active_upper))
    )
    least, most = np.isfinite(limits.budget)
    return bool(limits.max_leverage is not None or (floor and (ceiling or most)) or (ceiling and least))
