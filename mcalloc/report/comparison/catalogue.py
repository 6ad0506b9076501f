"""Strategies from short names, such as "max-sharpe+bayes-stein+ledoit-wolf"."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import mcalloc as mc
from mcalloc.errors import InputError
from mcalloc.report.comparison.options import Options, require_known
from mcalloc.studies.arguments import as_list

BENCHMARK = "1/N"


class _Term(NamedTuple):
    role: str
    make: Callable[..., Any]
    n_numbers: tuple[int, ...] = (0,)  # how many may follow "="


TERMS = {
    "min-variance": _Term("rule", mc.MinVariance),
    "mean-variance": _Term("rule", mc.MeanVariance, (0, 1)),
    "target-return": _Term("rule", mc.TargetReturn, (1,)),
    "max-sharpe": _Term("rule", mc.MaxSharpe),
    "inverse-volatility": _Term("rule", mc.InverseVolatility),
    "equal-risk": _Term("rule", mc.EqualRiskContribution),
    "equal-weight": _Term("rule", mc.EqualWeight),
    "sample": _Term("covariance", mc.SampleCovariance),
    "ledoit-wolf": _Term("covariance", mc.LedoitWolf, (0, 1)),
    "constant-correlation": _Term("covariance", mc.ConstantCorrelation, (0, 1)),
    "schafer-strimmer": _Term("covariance", mc.SchaferStrimmer),
    "single-factor": _Term("covariance", mc.SingleFactor),
    "oas": _Term("covariance", mc.OAS),
    "quadratic-inverse": _Term("covariance", mc.QuadraticInverse),
    "factor-model": _Term("covariance", mc.FactorModel, (0, 1)),
    "james-stein": _Term("mean", mc.JamesStein),
    "bayes-stein": _Term("mean", mc.BayesStein),
    "black-litterman": _Term("mean", mc.BlackLitterman),
    "bayes": _Term("estimator", mc.Bayes),
    "jorion": _Term("estimator", mc.Jorion),
    "exponential": _Term("half-life", float, (1,)),
    "blend": _Term("blend", lambda share=0.5: share, (0, 1)),
}
OPTIMISERS = (mc.MinVariance, mc.MeanVariance, mc.TargetReturn, mc.MaxSharpe)


def build_strategies(options: Options, assets: Sequence[Hashable]) -> dict[str, mc.Strategy]:
    """The strategies that the options name, and 1/N."""
    given = options.strategies
    named = given if isinstance(given, Mapping) else {name: name for name in as_list(given, "strategies")}
    limits, built = _limits(options, assets), {}
    for name, recipe in named.items():
        if not isinstance(name, str) or not isinstance(recipe, str | mc.Strategy | mc.AbstractEstimator):
            raise InputError(
                'strategies= takes short names like "ledoit-wolf", or a dict of names, estimators or Strategy objects'
            )
        if recipe == BENCHMARK or (name == BENCHMARK and isinstance(getattr(recipe, "rule", 0), mc.EqualWeight)):
            continue
        if name == BENCHMARK:
            raise InputError(f"the name {BENCHMARK} is kept for equal weights")
        if limits and isinstance(recipe, mc.Strategy):
            raise InputError(
                f"strategy {name!r} is already built, so the constraints cannot reach it: pass its estimator alone"
            )
        if isinstance(recipe, mc.AbstractEstimator):
            recipe = mc.Strategy(mc.MinVariance(**limits), recipe)
        try:
            built[name] = _strategy(recipe, options, limits) if isinstance(recipe, str) else recipe
        except InputError as error:
            raise InputError(f"strategy {name!r}: {error}") from None
    if not built:
        raise InputError(f"strategies= needs one to compare with {BENCHMARK}")
    return built | {BENCHMARK: mc.Strategy(mc.EqualWeight())}


def _strategy(recipe: str, options: Options, limits: dict[str, Any]) -> mc.Strategy:
    parts: dict[str, Any] = {}
    for text in recipe.split("+"):
        role, part = _part(text, options, limits)
        if role in parts:
            raise InputError(f"it names more than one {role}")
        parts[role] = part
    if "estimator" in parts and parts.keys() & {"mean", "covariance"}:
        raise InputError("bayes and jorion estimate both the mean and the covariance, so they take no other estimator")
    estimator = parts["estimator"] if "estimator" in parts else mc.PlugIn(parts.get("mean"), parts.get("covariance"))
    if "half-life" in parts:
        estimator = mc.Exponential(parts["half-life"], estimator)
    strategy = mc.Strategy(parts["rule"] if "rule" in parts else mc.MinVariance(**limits), estimator)
    return strategy.blend(parts["blend"]) if "blend" in parts else strategy


def _part(text: str, options: Options, limits: dict[str, Any]) -> tuple[str, Any]:
    name, *values = text.strip().lower().replace("_", "-").split("=")
    require_known([name], TERMS, "name")
    role, make, n_numbers = TERMS[name]
    if len(values) not in n_numbers:
        raise InputError(f"{name} takes one number, as in {name}=1" if 1 in n_numbers else f"{name} takes no number")
    try:
        numbers = [int(value) if value.isdecimal() else float(value) for value in values]
    except ValueError:
        raise InputError(f"{values[0]!r} is not a number") from None
    if make is mc.BlackLitterman:
        if options.market_weights is None:
            raise InputError("black-litterman needs market_weights")
        return role, make(options.market_weights, options.views)
    if make is mc.MeanVariance:
        numbers = numbers or [options.risk_aversion]
    return role, make(*numbers, **(limits if make in OPTIMISERS else {}))


def _limits(options: Options, assets: Sequence[Hashable]) -> dict[str, Any]:
    """The keywords of an optimising rule. An asset's own bounds replace the common ones."""
    limits = options.constraints()
    long_only, by_asset = limits.pop("long_only", False), limits.pop("asset_bounds", {})
    if long_only or by_asset or options.bounds is not None:
        common = _pair((None, None) if options.bounds is None else options.bounds, long_only)
        own = {name: _pair(pair, long_only) for name, pair in by_asset.items()}
        limits["bounds"] = dict.fromkeys(assets, common) | own if own else common
    return limits


def _pair(bounds: Any, long_only: bool) -> tuple[float, float]:
    try:
        low, high = bounds
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        raise InputError(f"{bounds!r} is not a lower and an upper bound; asset_bounds takes them by name") from None
    return max(low, 0.0) if long_only else low, high
