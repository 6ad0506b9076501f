"""Checking the arguments that host functions share."""

import functools
import weakref
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mcalloc import engine
from mcalloc.core.rng import CounterRng
from mcalloc.core.settings import require_kind, whole_number
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.io.frames import MAX_PERIODS
from mcalloc.markets.audit import require_truthful, shocks_of
from mcalloc.markets.base import AbstractMarket, overridden
from mcalloc.strategy import Strategy

MAX_REPETITIONS = 10**12

# By identity, so that a series of studies on one market checks it once.
_audited: weakref.WeakValueDictionary[int, AbstractMarket] = weakref.WeakValueDictionary()


def named_strategies(strategies: Any, assets: list[Hashable]) -> dict[Hashable, Strategy]:
    return _named(strategies, Strategy, "strategy", "Strategy(MinVariance())", assets)


def named_estimators(estimators: Any, assets: list[Hashable]) -> dict[Hashable, AbstractEstimator]:
    return _named(estimators, AbstractEstimator, "estimator", "LedoitWolf()", assets)


def _named(blocks: Any, kind: type, noun: str, example: str, assets: list[Hashable]) -> dict[Hashable, Any]:
    """Blocks by name, bound to the assets. One block alone needs no name."""
    blocks = {noun: blocks} if isinstance(blocks, kind) else blocks
    if not isinstance(blocks, Mapping) or not blocks:
        raise InputError(f'expected a dict with at least one {noun}, like {{"name": {example}}}')
    bound = {}
    for name, block in blocks.items():
        require_kind(block, kind, f"{noun} {name!r}", example)
        try:
            bound[name] = block.bind(assets).require_undated()
        except InputError as error:
            raise InputError(f"{noun} {name!r}: {error}") from None
    return bound


def as_list(values: Any, name: str) -> list[Any]:
    """One value or several, without repeats."""
    single = isinstance(values, str) or not np.iterable(values)
    result = list(dict.fromkeys([values] if single else values))
    if not result:
        raise InputError(f"{name} is empty")
    return result


def assets_of(market: Any) -> list[Hashable]:
    """A study's first look at its market. One of the user's own must draw rows that fit its truth."""
    assets = list(require_kind(market, AbstractMarket, "market", "GaussianMarket.fit(returns)").assets)
    if overridden(type(market), "init", "step", "truth") and id(market) not in _audited:
        require_truthful(engine.call(shocks_of, market._arrays_only(), rng_from(0)), type(market).__name__, assets)
        _audited[id(market)] = market
    return assets


def sample_sizes(n_obs: Any, market: AbstractMarket) -> list[int]:
    sizes = [whole_number(size, "n_obs", least=2, most=MAX_PERIODS) for size in as_list(n_obs, "n_obs")]
    for size in sizes:
        market.require_size(size)
    return sizes


def rng_from(seed: Any, stream: int = 0) -> CounterRng:
    return _rng(whole_number(seed, "seed", least=0), stream, engine.current_settings().precision)


@functools.lru_cache(maxsize=16)
def _rng(seed: int, stream: int, precision: str) -> CounterRng:
    return CounterRng(np.random.SeedSequence(seed).generate_state(stream + 1, np.uint64)[stream], np.dtype(precision))


def repetitions(n_reps: Any) -> int:
    return whole_number(n_reps, "n_reps", most=MAX_REPETITIONS)


def key_of(name: Hashable, known: Any, role: str) -> Hashable:
    if not isinstance(name, Hashable) or name not in known:
        raise InputError(f"{role} must be one of {list(known)}, not {name!r}")
    return name


def one_of(name: Hashable, known: Any, role: str) -> Any:
    """As `key_of`, but `None` stands for the only one."""
    return next(iter(known)) if name is None and len(known) == 1 else key_of(name, known, role)
