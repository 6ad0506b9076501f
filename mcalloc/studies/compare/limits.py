"""The user's constraints, as the optimisers take them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mcalloc.errors import InputError, option
from mcalloc.studies.compare.options import LIMITS, Options


def constraint_keywords(options: Options, assets: Sequence[Hashable]) -> dict[str, Any]:
    """The keywords of an optimising rule. An asset's own bounds replace the common ones."""
    limits = options.given(LIMITS)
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
        raise InputError(
            f"{bounds!r} is not a lower and an upper bound; {option('asset_bounds')} takes them by name"
        ) from None
    return max(low, 0.0) if long_only else low, high
