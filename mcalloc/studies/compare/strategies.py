"""Strategies from short names, such as "max-sharpe+bayes-stein+ledoit-wolf"."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import mcalloc as mc
from mcalloc.errors import InputError, option
from mcalloc.studies.compare import names
from mcalloc.studies.compare.inputs import is_series, is_weights
from mcalloc.studies.compare.names import EQUAL_WEIGHT, TERMS
from mcalloc.studies.compare.options import Options, require_known

_BENCHMARK = "benchmark"


def build_strategies(options: Options, limits: dict[str, Any], start: pd.Index) -> tuple[dict[str, Any], str]:
    """The strategies that the options name, and the benchmark's label. It is among them if it is a strategy.

    `start` holds the first date, from which fixed weights stand.
    """
    given = options.benchmark
    label = given if isinstance(given, str) else str((is_series(given) and given.name) or _BENCHMARK)
    if label in options.strategies and not isinstance(given, str):
        raise InputError(f"the name {label} is kept for the benchmark")
    built = {name: _strategy(name, recipe, options, limits, start) for name, recipe in options.strategies.items()}
    if not built.keys() - {label}:
        raise InputError(f"{option('strategies')} needs one to compare with {label}", option="strategies")
    if label in built:
        built[label] = built.pop(label)
    elif not is_series(given) and not is_weights(given):
        built[label] = _strategy(label, given, options, limits if isinstance(given, str) else {}, start)
    return built, label


def _strategy(name: Any, recipe: Any, options: Options, limits: dict[str, Any], start: pd.Index) -> Any:
    if not isinstance(name, str):
        raise InputError('strategies= takes short names like "ledoit-wolf", or a dict with a name for each strategy')
    if isinstance(recipe, str) and recipe == EQUAL_WEIGHT:
        return mc.Strategy(mc.EqualWeight())
    if name == EQUAL_WEIGHT:
        if not isinstance(getattr(recipe, "rule", None), mc.EqualWeight):
            raise InputError(f"the name {EQUAL_WEIGHT} is kept for equal weights")
        return recipe
    if isinstance(recipe, Mapping | pd.Series):
        return pd.DataFrame([dict(recipe)], start)
    if isinstance(recipe, mc.Dated):
        return recipe.frame
    if isinstance(recipe, pd.DataFrame | mc.External):
        return recipe
    if isinstance(recipe, mc.Strategy):
        if limits:
            raise InputError(
                f"strategy {name!r} is already built, so the constraints cannot reach it: pass its estimator alone"
            )
        return recipe
    if not isinstance(recipe, str | mc.AbstractEstimator):
        raise InputError(
            f"strategy {name!r} must be short names, an estimator, a Strategy, target weights or an External, "
            f"not {type(recipe).__name__}"
        )
    try:
        if isinstance(recipe, str):
            return _from_names(recipe, options, limits)
        return mc.Strategy(mc.MinVariance(**limits), recipe)
    except InputError as error:
        raise InputError(f"strategy {name!r}: {error}", option=error.option) from None


def _from_names(recipe: str, options: Options, limits: dict[str, Any]) -> mc.Strategy:
    chosen = _parsed(recipe)

    def part(role: str, inner: Any = None) -> Any:
        """The block named for this role, around `inner` if it wraps another. If none is named, `inner` itself."""
        if role not in chosen:
            return inner
        name, values = chosen[role]
        term = TERMS[name]
        # A value stands in for the first of the options.
        keywords = {key: getattr(options, source) for key, source in list(term.options.items())[len(values) :]}
        if missing := [term.options[key] for key, value in keywords.items() if value is None]:
            raise InputError(f"{name} needs {option(missing[0])}", option=missing[0])
        keywords |= {**term.fixed, **(limits if term.constrained else {})}
        keywords |= {key: limits[key] for key in term.limits if key in limits}
        if term.wraps:
            return getattr(mc, term.block)(**dict(zip(term.wraps, [inner, *values], strict=False)), **keywords)
        return getattr(mc, term.block)(*values, **keywords)

    covariance = part(names.DYNAMICS, part(names.COVARIANCE))
    estimator = part(names.ESTIMATOR) or mc.PlugIn(part(names.MEAN), covariance)
    rule = part(names.BLEND, part(names.SCALING, part(names.RESAMPLING, part(names.RULE))))
    return mc.Strategy(rule, part(names.WEIGHTING, estimator))


def _parsed(recipe: str) -> dict[str, tuple[str, list[Any]]]:
    """For each role, its name and the value after it, if any."""
    chosen = {}
    for text in recipe.split("+"):
        name, *values = text.strip().lower().replace("_", "-").split("=")
        require_known([name], TERMS, "name")
        term = TERMS[name]
        if len(values) > bool(term.value) or (not values and term.value.startswith("=")):
            raise InputError(f"{name} takes one value: {name}{term.value}" if term.value else f"{name} takes no value")
        if term.role in chosen:
            raise InputError(f"it names more than one {term.role}")
        chosen[term.role] = name, values if "|" in term.value else list(map(_number, values))
    if names.ESTIMATOR in chosen and chosen.keys() & {names.MEAN, names.COVARIANCE, names.DYNAMICS}:
        name = chosen[names.ESTIMATOR][0]
        raise InputError(f"{name} estimates both the mean and the covariance, so it takes no other estimator")
    return {names.RULE: ("min-variance", [])} | chosen


def _number(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{text!r} is not a number") from None
