"""Strategies from short names, such as "max-sharpe+bayes-stein+ledoit-wolf"."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import mcalloc as mc
from mcalloc.errors import InputError, option
from mcalloc.studies.arguments import as_list
from mcalloc.studies.compare import names
from mcalloc.studies.compare.limits import constraint_keywords
from mcalloc.studies.compare.names import EQUAL_WEIGHT, TERMS
from mcalloc.studies.compare.options import Options, require_known


def build_strategies(options: Options, assets: Sequence[Hashable]) -> dict[str, mc.Strategy]:
    """The strategies that the options name, and 1/N."""
    given = options.strategies
    named = given if isinstance(given, Mapping) else {name: name for name in as_list(given, "strategies")}
    limits, built = constraint_keywords(options, assets), {}
    for name, recipe in named.items():
        if not isinstance(name, str) or not isinstance(recipe, str | mc.Strategy | mc.AbstractEstimator):
            raise InputError(
                'strategies= takes short names like "ledoit-wolf", or a dict of names, estimators or Strategy objects'
            )
        if recipe == EQUAL_WEIGHT or (name == EQUAL_WEIGHT and isinstance(getattr(recipe, "rule", 0), mc.EqualWeight)):
            continue
        if name == EQUAL_WEIGHT:
            raise InputError(f"the name {EQUAL_WEIGHT} is kept for equal weights")
        if limits and isinstance(recipe, mc.Strategy):
            raise InputError(
                f"strategy {name!r} is already built, so the constraints cannot reach it: pass its estimator alone"
            )
        if isinstance(recipe, mc.AbstractEstimator):
            recipe = mc.Strategy(mc.MinVariance(**limits), recipe)
        try:
            built[name] = _from_names(recipe, options, limits) if isinstance(recipe, str) else recipe
        except InputError as error:
            raise InputError(f"strategy {name!r}: {error}") from None
    if not built:
        raise InputError(f"{option('strategies')} needs one to compare with {EQUAL_WEIGHT}")
    return built | {EQUAL_WEIGHT: mc.Strategy(mc.EqualWeight())}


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
        keywords |= limits if term.constrained else {}
        if term.wraps:
            return getattr(mc, term.block)(**{term.wraps[0]: inner}, **dict(zip(term.wraps[1:], values, strict=False)))
        return getattr(mc, term.block)(*values, **keywords)

    estimator = part(names.ESTIMATOR) or mc.PlugIn(part(names.MEAN), part(names.COVARIANCE))
    return mc.Strategy(part(names.BLEND, part(names.RULE)), part(names.WEIGHTING, estimator))


def _parsed(recipe: str) -> dict[str, tuple[str, list[Any]]]:
    """For each role, its name and the value after it, if any."""
    chosen = {}
    for text in recipe.split("+"):
        name, *values = text.strip().lower().replace("_", "-").split("=")
        require_known([name], TERMS, "name")
        term = TERMS[name]
        if len(values) > bool(term.value) or (not values and term.value.startswith("=")):
            raise InputError(
                f"{name} takes one number: {name}{term.value}" if term.value else f"{name} takes no number"
            )
        if term.role in chosen:
            raise InputError(f"it names more than one {term.role}")
        chosen[term.role] = name, list(map(_number, values))
    if names.ESTIMATOR in chosen and chosen.keys() & {names.MEAN, names.COVARIANCE}:
        name = chosen[names.ESTIMATOR][0]
        raise InputError(f"{name} estimates both the mean and the covariance, so it takes no other estimator")
    return {names.RULE: ("min-variance", [])} | chosen


def _number(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{text!r} is not a number") from None
