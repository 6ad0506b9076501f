"""Strategies of every kind that a real history can run: compiled ones, frames of weights, and external functions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.labels import Dated
from mcalloc.errors import InputError
from mcalloc.strategy import Strategy
from mcalloc.studies.backtesting.decisions import decide_all
from mcalloc.studies.backtesting.outside import External, Targets
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.stretches import Decided
from mcalloc.trading.ledger import Ledger
from mcalloc.trading.schedule import Schedule

AnyStrategy = Strategy | External | Targets


def bound_strategies(strategies: Any, assets: list[Hashable]) -> dict[Hashable, AnyStrategy]:
    """By name. One strategy alone needs no name."""
    alone = isinstance(strategies, Strategy | External | pd.DataFrame | Dated)
    named = {"strategy": strategies} if alone else strategies
    if not isinstance(named, Mapping) or not named:
        raise InputError('expected a dict with at least one strategy, like {"name": Strategy(MinVariance())}')
    return {name: bound_strategy(strategy, f"strategy {name!r}", assets) for name, strategy in named.items()}


def bound_strategy(strategy: Any, name: str, assets: list[Hashable]) -> AnyStrategy:
    if isinstance(strategy, pd.DataFrame | Dated):
        return Targets.of(strategy, name, assets)
    if not isinstance(strategy, Strategy | External):
        given = f"the class {strategy.__name__}" if isinstance(strategy, type) else type(strategy).__name__
        raise InputError(
            f"{name} must be something like Strategy(MinVariance()), External(function) "
            f"or a frame of weights, not {given}"
        )
    try:
        return strategy if isinstance(strategy, External) else strategy.bind(assets)
    except InputError as error:
        raise InputError(f"{name}: {error}", option=error.option) from None


def decide(
    cells: Sequence[tuple[AnyStrategy, Schedule]],
    panel: Panel,
    ledger: Ledger,
    holdings: np.ndarray | None = None,
    meanwhile: Sequence[Callable[[], Any]] = (),
) -> list[Decided]:
    compiled = [(strategy, schedule) for strategy, schedule in cells if isinstance(strategy, Strategy)]
    results = iter(decide_all(compiled, panel, ledger, holdings, meanwhile))
    return [next(results) if isinstance(each, Strategy) else each.decide(panel, schedule) for each, schedule in cells]
