"""Reading the forms in which a rule's bounds, budget and shares may be written."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcalloc.core.arrays import Parameter
from mcalloc.core.labels import Dated, bare
from mcalloc.core.settings import array_setting, is_known, scalar_setting
from mcalloc.errors import InputError


def shares_setting(value: Any, name: str, *, signed: bool = False) -> Parameter:
    """Amounts by asset whose proportions alone matter. An asset that is left out has none."""
    stored = array_setting(value, name, default=0.0)
    values = stored.frame.fillna(0).to_numpy() if isinstance(stored, Dated) else bare(stored)
    if len(bare(stored).shape) != 1:
        raise InputError(f"{name} must give one number for each asset")
    if is_known(values):
        if not np.isfinite(values).all() or (not signed and (values < 0).any()):
            raise InputError(f"{name} must be finite{'' if signed else ' and not negative'}")
        if not (values.sum(axis=-1) > 0).any():
            raise InputError(f"{name} must have a positive sum")
    return stored


def not_negative(value: Any, name: str) -> Parameter:
    return None if value is None else scalar_setting(value, name, within=(0, np.inf))


def budget_range(budget: Any) -> tuple[Parameter, Parameter]:
    sides = tuple(budget) if isinstance(budget, tuple | list) or np.ndim(budget) == 1 else (budget, budget)
    if len(sides) != 2:
        raise InputError("budget must be a number, a range (lower, upper) or None", option="budget")
    low, high = (
        np.float64(unlimited) if side is None else scalar_setting(side, "budget")
        for side, unlimited in zip(sides, (-np.inf, np.inf), strict=True)
    )
    if is_known((low, high)) and low > high:
        raise InputError(f"the budget's lower end, {low:g}, is above its upper end, {high:g}", option="budget")
    return low, high


def bound_sides(bounds: Any, noun: str) -> tuple[Parameter, Parameter]:
    if bounds is None:
        return None, None
    lower, upper = _split(bounds, noun.replace(" ", "_") + "s")
    return _limit(lower, f"the lower {noun}", -np.inf), _limit(upper, f"the upper {noun}", np.inf)


def _split(bounds: Any, name: str) -> tuple[Any, Any]:
    """Lower and upper limits from `(lower, upper)`, `{asset: pair}`, or a list of one pair for each asset."""
    forms = f"{name} must be (lower, upper), {{asset: (lower, upper)}} or a list with a pair for each asset"
    try:
        if isinstance(bounds, Mapping):
            lower, upper = zip(*bounds.values(), strict=True)
            return dict(zip(bounds, lower, strict=True)), dict(zip(bounds, upper, strict=True))
        if len(bounds) != 2 or (isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds)):
            lower, upper = zip(*bounds, strict=True)
            return lower, upper
    except (TypeError, ValueError):
        raise InputError(forms) from None
    if not isinstance(bounds, tuple) and any(np.ndim(side) for side in bounds):
        raise InputError(f"2 × 2 {name} could be read either way: pass the tuple (lower, upper)")
    lower, upper = bounds
    return lower, upper


def _limit(value: Any, name: str, unlimited: float) -> Parameter:
    if isinstance(value, Mapping):
        value = {asset: unlimited if limit is None else limit for asset, limit in value.items()}
    elif isinstance(value, tuple | list):
        value = [unlimited if limit is None else limit for limit in value]
    return array_setting(unlimited if value is None else value, name, default=unlimited)
