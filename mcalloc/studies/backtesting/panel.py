"""A history made ready for trading: its returns, rates, costs and investable assets."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.labels import ByName, Dated
from mcalloc.core.rng import Rng
from mcalloc.core.settings import array_setting, check_length, scalar_setting, whole_number
from mcalloc.errors import InputError
from mcalloc.io.calendar import infer_periods_per_year
from mcalloc.io.frames import ReturnsData, as_dates, as_table, require_fractions
from mcalloc.sample.plan import SLOT_STEP
from mcalloc.studies.arguments import rng_from
from mcalloc.studies.backtesting.dated import standing
from mcalloc.studies.backtesting.eligibility import Barred, Records
from mcalloc.studies.backtesting.rates import Rates, risk_free_rates
from mcalloc.studies.backtesting.timetable import Timetable
from mcalloc.trading.ledger import Accounts, Ledger
from mcalloc.trading.schedule import Schedule

_BASIS_POINTS = 10_000


def padded_length(n_rows: int, n_assets: int) -> int:
    """A length that many panels share, and that is cheap to pad to."""
    return max(1 << (n_rows - 1).bit_length(), 1024 if n_assets <= 64 else 128)


def padded_width(n_assets: int) -> int:
    """Unlisted assets fill a panel out, so that one asset more or fewer seldom compiles again."""
    step = 4 if n_assets <= 64 else 8
    return -(-n_assets // step) * step


def as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Rising row numbers as a slice if they have no gaps, which NumPy copies ten times as fast."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] == len(rows) - 1 else rows


@dataclasses.dataclass(frozen=True, eq=False)
class Panel:
    table: ReturnsData
    rates: Rates
    periods_per_year: float | None
    universe: Dated | None
    rng: Rng
    lag: int
    drift: bool
    delisting_return: float
    cost_bps: Any

    @classmethod
    def of(
        cls,
        returns: Any,
        *,
        risk_free: Any = 0,
        universe: Any = None,
        seed: int = 0,
        periods_per_year: float | None = None,
        lag: int = 0,
        drift: bool = True,
        delisting_return: float = 0,
        cost_bps: Any = 0,
    ) -> "Panel":
        table = as_table(returns, gaps=True)
        if periods_per_year is not None:
            periods_per_year = float(scalar_setting(periods_per_year, "periods_per_year", above=0))
        elif (dates := as_dates(table.dates)) is not None:
            periods_per_year = infer_periods_per_year(dates)
        require_fractions(table, periods_per_year)
        return cls(
            table,
            risk_free_rates(risk_free, table, periods_per_year),
            periods_per_year,
            None if universe is None else _membership(universe, table),
            rng_from(seed),
            whole_number(lag, "lag", least=0),
            bool(drift),
            float(scalar_setting(delisting_return, "delisting_return", within=(-1, 10))),
            costs_by_asset(cost_bps, table.names),
        )

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        """Padded."""
        n_periods, n_assets = self.table.values.shape
        return padded_length(n_periods + SLOT_STEP, padded_width(n_assets)), padded_width(n_assets)

    def padded(self, values: np.ndarray) -> np.ndarray:
        result = engine.aligned_zeros(self.shape[: values.ndim], values.dtype)
        result[tuple(map(slice, values.shape))] = values
        return result

    def _by_asset(self, values: Any, dtype: Any) -> np.ndarray:
        result = np.zeros(self.shape[1], dtype)
        result[: len(self.table.assets)] = values
        return result

    @functools.cached_property
    def excess(self) -> np.ndarray:
        """Padded. An asset with no price stands still."""
        if not len(self._records.flawed) and not self.rates.known.any():
            return self._returns
        return self.padded(np.nan_to_num(self.table.values) - self.rates.known[:, None])

    @functools.cached_property
    def _returns(self) -> np.ndarray:
        return self.padded(self.table.values)

    @functools.cached_property
    def _records(self) -> Records:
        return Records.of(self.table.values)

    def schedule(self, timetable: Timetable) -> tuple[Schedule, np.ndarray]:
        """What each decision sees, and why each asset is barred from it, if it is."""
        stops, length, expanding = timetable
        members = None if self.universe is None else standing(self.universe, self.table, stops) != 0
        starts, barred = self._records.judge(stops, length, expanding=expanding, members=members)
        return Schedule(starts, stops, barred == Barred.NO), barred

    def ledger(self, first_trade: int) -> Ledger:
        """Padded."""
        values, costs = self.table.values, self.cost_bps
        if isinstance(costs, Dated):
            costs = standing(costs, self.table, np.arange(first_trade, len(values) + 1))
            costs = self.padded(np.pad(costs, ((first_trade, 0), (0, 0))))
        else:
            costs = self._by_asset(costs, float)[None]
        last_priced, ended = self._by_asset(len(values) - 1, np.int32), np.flatnonzero(np.isnan(values[-1]))
        if len(ended):
            last_priced[ended] = np.where(np.isnan(values[:, ended]), -1, np.arange(len(values))[:, None]).max(axis=0)
        return Ledger(
            self._returns,
            self.padded(self.rates.earned),
            costs / _BASIS_POINTS,
            last_priced,
            np.float64(self.delisting_return),
            np.bool_(self.drift),
        )

    def orders(self, rows: np.ndarray, targets: np.ndarray, first: int) -> tuple[Any, ...]:
        """The arguments of `Ledger.accounts`, for targets that are bought at the start of `rows`."""
        by_period, trades = engine.aligned_zeros(self.shape), np.zeros(self.shape[0], bool)
        by_period[as_slice(rows), : targets.shape[1]], trades[rows] = targets, True
        return by_period, trades, np.int32(first), np.int32(len(self.table.dates))

    def accounts(self, ledger: Ledger, rows: np.ndarray, targets: np.ndarray, first: int) -> tuple[Accounts, Any]:
        """From period `first` on, and the last holdings."""
        book, holdings = engine.call(Ledger.accounts, ledger, *self.orders(rows, targets, first))
        n_periods, n_assets = self.table.values.shape
        return Accounts(*book[first:n_periods].T.astype(float, order="C")), holdings[:n_assets]


def costs_by_asset(cost_bps: Any, assets: list[Any]) -> Any:
    """A number, a number for each asset, or a `Dated` frame of them."""
    costs = array_setting(cost_bps, "cost_bps")
    try:
        costs = costs.ordered(assets) if isinstance(costs, ByName | Dated) else costs
    except InputError as error:
        raise InputError(f"cost_bps: {str(error).removeprefix('cost_bps: ')}", option="cost_bps") from None
    check_length(costs, "cost_bps", assets)
    if isinstance(costs, Dated):
        # An asset's last cost stands through a blank. Before its first, it is charged that date's highest.
        frame = costs.frame.ffill()
        costs = dataclasses.replace(costs, frame=frame.mask(frame.isna(), frame.max(axis=1), axis=0))
    values = costs.frame.to_numpy() if isinstance(costs, Dated) else costs
    if not np.all((values >= 0) & (values <= _BASIS_POINTS)):
        raise InputError(f"cost_bps must be between 0 and {_BASIS_POINTS:,}", option="cost_bps")
    return costs


def _membership(universe: Any, table: ReturnsData) -> Dated:
    frame = universe.frame if isinstance(universe, Dated) else universe
    if not isinstance(frame, pd.DataFrame):
        raise InputError("universe must be a dates × assets frame, true where an asset may be held", option="universe")
    return Dated(frame, name="universe", default=0.0).ordered(table.names)
