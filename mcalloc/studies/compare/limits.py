"""The user's constraints: as the optimisers take them, in words, and whether other rules kept to them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.labels import Dated
from mcalloc.errors import InputError, option
from mcalloc.rules.constraints import Constraints, Group
from mcalloc.studies.backtesting.dated import standing
from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.compare.inputs import is_weights
from mcalloc.studies.compare.options import LIMITS, Options
from mcalloc.studies.words import in_words

_SLACK = 1e-6


def constraint_keywords(options: Options, assets: Sequence[Hashable]) -> dict[str, Any]:
    """The keywords of an optimising rule. An asset's own bounds replace the common ones."""
    limits = options.given(LIMITS)
    long_only, by_asset = limits.pop("long_only", False), limits.pop("asset_bounds", {})
    if long_only or by_asset or options.bounds is not None:
        common = _pair((None, None) if options.bounds is None else options.bounds, long_only)
        own = {name: _pair(pair, long_only) for name, pair in by_asset.items()}
        limits["bounds"] = dict.fromkeys(assets, common) | own if own else common
    if "budget" in limits:
        limits["budget"] = _budget(limits["budget"])
    if "active_bounds" in limits:
        limits["active_bounds"] = _active_pair(limits["active_bounds"])
    if limits.pop("active", False) or "active_bounds" in limits:
        if not is_weights(options.benchmark):
            name = "active" if options.active else "active_bounds"
            raise InputError(f"{option(name)} needs weights by asset as {option('benchmark')}", option="benchmark")
        limits["benchmark"] = options.benchmark
    return limits


class Mandate:
    """The constraints on these assets. Optimisers keep to them, and every other strategy is checked against them."""

    def __init__(self, limits: dict[str, Any], assets: Sequence[Hashable], strategies: Mapping[str, Any]) -> None:
        """`strategies` are those that were built under `limits`."""
        self._limits = limits
        self._constraints = Constraints(**{"budget": None} | limits).bind(assets)
        rules = {name: getattr(strategy, "rule", None) for name, strategy in strategies.items()}
        self._bound = {name for name, rule in rules.items() if getattr(rule, "constraints", None) is not None}

    def ignored_by(self, name: str) -> bool:
        return bool(self._limits) and name not in self._bound

    def exposures(self, backtest: Backtest, name: str, window: Any) -> pd.DataFrame:
        """The summed weight of each group at each rebalance, a column each."""
        weights, groups = backtest.weights(name, window), self._groups()
        sums = {key: (weights.to_numpy() * _at(g.members, backtest, window)).sum(axis=1) for key, g in groups.items()}
        return pd.DataFrame(sums, weights.index)

    def breaches(self, backtest: Backtest, name: str, window: Any) -> str:
        """The limits that a cell's target weights broke, each with its worst value."""
        if not self.ignored_by(name):
            return ""
        rules, path, listed = self._constraints, backtest._path(name, window), backtest._schedules[window].listed
        weights = path.decisions.weights
        held = np.where(listed | (weights != 0), weights, np.nan)
        traded = path.accounts.traded[path.rebalances[path.decisions.status == 0][1:] - path.first]
        checks = [
            ("a weight", held, rules.lower, rules.upper),
            ("a total weight", weights.sum(axis=1), *rules.budget),
            ("a leverage", np.abs(weights).sum(axis=1), None, rules.max_leverage),
            ("a turnover", traded, None, rules.max_turnover),
        ]
        if rules.benchmark is not None:
            shares = np.nan_to_num(_at(rules.benchmark, backtest, window)) * listed
            active = held - shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
            checks.append(("an active weight", active, rules.active_lower, rules.active_upper))
        exposures = self.exposures(backtest, name, window)
        checks += [(f"an exposure to {key}", exposures[key], g.lower, g.upper) for key, g in self._groups().items()]
        found = []
        for what, values, *ends in checks:
            low, high = (np.nan if end is None else _at(end, backtest, window) for end in ends)
            values = np.asarray(values)
            excess = np.nan_to_num(np.fmax(low - values, values - high))
            if excess.size and excess.max() > _SLACK:
                found.append(f"{what} of {values.flat[excess.argmax()]:.1%}")
        return in_words(found) if found else ""

    def _groups(self) -> dict[Hashable, Group]:
        return dict(zip(self._constraints.group_names, self._constraints.groups, strict=True))


def _at(setting: Any, backtest: Backtest, window: Any) -> Any:
    """A setting as each decision saw it."""
    if isinstance(setting, Dated):
        return standing(setting, backtest._panel.table, backtest._schedules[window].stops)
    return setting


def limits_in_words(options: Options) -> str:
    return "; ".join(_in_short(name, value) for name, value in options.given(LIMITS).items())


def _in_short(name: str, value: Any) -> str:
    if name == "bounds":
        return f"each weight {_between(*value)}"
    if name == "active_bounds":
        return f"each active weight {_between(*_active_pair(value))}"
    if name == "asset_bounds":
        return "; ".join(f"{asset} {_between(*pair)}" for asset, pair in value.items())
    if name == "groups":
        if not isinstance(value, Mapping):
            return "limits on groups"
        return "; ".join(f"group {key} {_between(g.lower, g.upper)}" for key, g in value.items())
    if name == "budget":
        budget = _budget(value)
        return f"total weight {'free' if budget is None else _between(*np.broadcast_to(budget, 2))}"
    return name.replace("_", " ") + ("" if value is True else f" {value:g}")


def _between(low: Any, high: Any) -> str:
    stated = [
        f"{words} {'as dated' if isinstance(end, Dated) else format(end, 'g')}"
        for words, end in ({"at least": low, "at most": high} if low != high else {"exactly": low}).items()
        if isinstance(end, Dated) or (end is not None and np.isfinite(end))
    ]
    return " and ".join(stated) or "free"


def _pair(bounds: Any, long_only: bool) -> tuple[Any, Any]:
    try:
        low, high = (
            end if isinstance(end, Dated) else float(free if end is None else end)
            for end, free in zip(bounds, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise InputError(
            f"{bounds!r} is not a lower and an upper bound; {option('asset_bounds')} takes them by name"
        ) from None
    if long_only:
        low = Dated(low.frame.fillna(0).clip(lower=0)) if isinstance(low, Dated) else max(low, 0.0)
    return low, high


def _active_pair(given: Any) -> tuple[Any, Any]:
    """One number limits both sides, as in a rule. A flag gives it in a list."""
    limit = given[0] if isinstance(given, list) and len(given) == 1 else given
    return _pair((-limit, limit) if isinstance(limit, int | float) else given, long_only=False)


def _budget(given: Any) -> Any:
    """A flag gives a list even of one value, and neither a flag nor TOML can say `None`."""
    values = list(given) if isinstance(given, list | tuple) else [given]
    if values in ([None], ["free"]):
        return None
    if len(values) not in (1, 2) or not all(isinstance(value, int | float) for value in values):
        raise InputError(f"{option('budget')} takes a number, a lower and an upper limit, or 'free'", option="budget")
    return values[0] if len(values) == 1 else tuple(values)
