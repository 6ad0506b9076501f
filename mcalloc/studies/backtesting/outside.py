"""Strategies that are not compiled: any Python function, and frames of target weights."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.labels import ByName, Dated
from mcalloc.core.settings import array_setting, check_length
from mcalloc.core.status import Status
from mcalloc.errors import InputError
from mcalloc.studies.backtesting.dated import label, standing
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.stretches import Decided
from mcalloc.trading.schedule import Schedule
from mcalloc.trading.walk import Decisions

# More than this on one date is percent or money, not a share of wealth.
_MOST_NET_EXPOSURE = 20


@dataclasses.dataclass(frozen=True)
class External:
    """Any Python function as a strategy in `backtest`, `rebalance` or `compare`. It is not compiled.

    An exception, or an answer that is not weights, is a counted failure whose reason quotes it.

    Args:
        function: from a window to weights. The window is a DataFrame of the investable assets' excess returns.
            The weights are a Series or dict by asset, or a sequence in the order of the columns.

    Example:
        `External(lambda window: (1 / window.std()) / (1 / window.std()).sum())`
    """

    function: Callable[[pd.DataFrame], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"External takes a function from a window to weights, not {type(self.function).__name__}")

    def decide(self, panel: Panel, schedule: Schedule) -> Decided:
        table, count = panel.table, len(schedule.stops)
        weights, status, detail = np.zeros(schedule.listed.shape), np.zeros(count, np.int32), ""
        with engine.Progress(count, "calling the external function") as progress:
            for k, (start, stop, listed) in enumerate(zip(*schedule, strict=True)):
                progress.advance(1)
                if not listed.any():
                    status[k] = Status.NO_ASSETS
                    continue
                if not k or (listed != schedule.listed[k - 1]).any():
                    columns, assets = np.flatnonzero(listed), table.assets[listed]
                rows = panel.excess[start:stop].take(columns, axis=1)
                try:
                    window = pd.DataFrame(rows, table.dates[start:stop], assets.view(), copy=False)
                    weights[k, columns] = _as_weights(self.function(window), assets)
                except Exception as error:
                    status[k] = Status.EXTERNAL_ERROR
                    detail = detail or f"first after {label(table.dates, stop - 1)}, {type(error).__name__}: {error}"
        return _decided(weights, status, panel, schedule, detail)


def _as_weights(answer: Any, assets: pd.Index) -> np.ndarray:
    if isinstance(answer, pd.Series) and answer.index.equals(assets) and not answer.hasnans:
        answer = answer.to_numpy()
    weights = array_setting(answer, "the weights", default=0.0)
    weights = weights.ordered(assets.tolist()) if isinstance(weights, ByName) else weights
    if weights.shape != assets.shape or not np.isfinite(weights).all():
        raise InputError(f"the weights must be {len(assets)} finite numbers, not an array of shape {weights.shape}")
    if abs(weights.sum()) > _MOST_NET_EXPOSURE:
        raise InputError(f"the weights sum to {weights.sum():g}: give them as fractions of wealth")
    return weights


@dataclasses.dataclass(frozen=True)
class Targets:
    """Weights that are given, by date or once for all. A row with no value at all leaves the holdings alone."""

    weights: Any
    # A benchmark's weights are shares, so they are rescaled over the assets that have a price.
    rescaled: bool = False

    @classmethod
    def of(cls, weights: Any, name: str, assets: list[Any], *, rescaled: bool = False) -> "Targets":
        if isinstance(weights, pd.DataFrame | Dated):
            frame = weights.frame if isinstance(weights, Dated) else weights
            ordered = Dated(frame, name=name, default=0.0).ordered(assets).frame
            ordered.loc[frame.isna().all(axis=1).to_numpy()] = np.nan
            if not rescaled and (largest := ordered.sum(axis=1).abs().median()) > _MOST_NET_EXPOSURE:
                raise InputError(f"the rows of {name} sum to about {largest:g}: give weights as fractions of wealth")
            return cls(Dated(ordered, name=name), rescaled)
        weights = array_setting(weights, name, default=0.0 if isinstance(weights, Mapping | pd.Series) else None)
        weights = weights.ordered(assets) if isinstance(weights, ByName) else weights
        check_length(weights, name, assets)
        return cls(weights, rescaled)

    def decide(self, panel: Panel, schedule: Schedule) -> Decided:
        given = standing(self.weights, panel.table, schedule.stops) if isinstance(self.weights, Dated) else self.weights
        weights = np.broadcast_to(given, schedule.listed.shape).copy()
        priced = ~np.isnan(panel.table.values)
        if self.rescaled:
            weights *= priced[schedule.stops - 1] | schedule.listed
            weights /= np.where((totals := weights.sum(axis=1, keepdims=True)) > 0, totals, np.nan)
        # An asset's first price is one period before its first return.
        first = np.where(priced.any(axis=0), priced.argmax(axis=0), len(priced) + 1)
        unborn = ((weights != 0) & (first > schedule.stops[:, None])).any(axis=1)
        status = np.select([~np.isfinite(weights).all(axis=1), unborn], [Status.NOT_FINITE, Status.HOLDS_UNLISTED])
        return _decided(weights, status.astype(np.int32), panel, schedule)


def _decided(weights: np.ndarray, status: np.ndarray, panel: Panel, schedule: Schedule, detail: str = "") -> Decided:
    """They have no covariance of their own, so risk is shared out by the last window's."""
    weights[status != 0] = np.nan
    rows = panel.excess[schedule.starts[-1] : schedule.stops[-1], : weights.shape[1]]
    rows = rows - rows.mean(axis=0)
    return Decided(Decisions(weights, np.full(len(status), np.nan), status), rows @ weights[-1] @ rows, detail)
