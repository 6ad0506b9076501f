"""The `backtest` function."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.settings import scalar_setting
from mcalloc.errors import InputError
from mcalloc.io.calendar import infer_periods_per_year
from mcalloc.io.frames import ReturnsData, as_dates, as_table, require_fractions
from mcalloc.studies.arguments import named_strategies
from mcalloc.studies.backtesting.decisions import Decisions, decide_all
from mcalloc.studies.backtesting.ledger import Accounts, Ledger, Trades
from mcalloc.studies.backtesting.path import Path
from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.backtesting.schedule import Schedule, schedules
from mcalloc.studies.forms import rounded_up

_PERIOD_CODES = {52: "W", 12: "M", 4: "Q", 1: "Y"}
_HIGH_RATE = 0.2  # a year


def backtest(
    returns: Any,
    strategies: Any,
    windows: Any,
    rebalance: int | str = 1,
    cost_bps: float = 0,
    drift: bool = True,
    align: bool = True,
    risk_free: Any = 0,
    delisting_return: float = 0,
    periods_per_year: float | None = None,
    *,
    min_history: int | None = None,
) -> Backtest:
    """Run each strategy over each window on simple returns, given as fractions with NaN where missing.

    Args:
        returns: periods down, oldest first, and assets across.
        strategies: a `Strategy`, or a dict of them by name.
        windows: numbers of periods to estimate from, or "expanding".
        rebalance: every so many periods, or "weekly", "monthly", "quarterly" or "yearly".
        cost_bps: the cost of trading, in basis points of the amount traded.
        drift: whether holdings drift with returns between trades, or stay at their targets for free.
        align: whether all windows are scored on the same dates, or each from its own first.
        risk_free: the rate per period, as a number or a series. Rules see returns in excess of it.
        delisting_return: what a held asset earns in the period after its last return.
        periods_per_year: for annualising; by default inferred from the dates.
        min_history: periods before the first trade, if more than the window. An expanding window starts there.
    """
    table = as_table(returns, gaps=True)
    require_fractions(table)
    named = named_strategies(strategies, table.names)
    plans = schedules(table, windows, rebalance, align, min_history)
    cost = float(scalar_setting(cost_bps, "cost_bps", within=(0, 10_000))) / 10_000
    delisting = scalar_setting(delisting_return, "delisting_return", within=(-1, 10))
    inferred = None if (dates := as_dates(table.dates)) is None else infer_periods_per_year(dates)
    per_year = (
        inferred if periods_per_year is None else float(scalar_setting(periods_per_year, "periods_per_year", above=0))
    )
    rates = _risk_free_rates(risk_free, table, inferred)
    _require_rate_per_period(rates, table, per_year or 1)

    n_periods, n_assets = table.values.shape
    n_weights = len(named) * n_assets * sum(len(plan.stops) for plan in plans.values())
    workspace = 20 * n_assets**2 * engine.current_settings().n_threads
    engine.require_memory(2 * n_weights + workspace, "this backtest", "rebalance less often, or test fewer cells")
    # Spare rows let a slice run past the last date, and panels of other lengths use the same compilation.
    padded = np.zeros((rounded_up(n_periods + 32, n_assets), n_assets))
    padded[:n_periods] = table.values
    ledger = Ledger(padded, np.concatenate([rates, np.zeros(len(padded) - n_periods)]), np.bool_(drift))
    missing = np.isnan(padded)
    excess = np.where(missing, 0, padded - ledger.risk_free[:, None]) if rates.any() or missing.any() else padded
    last_seen = n_periods - 1 - np.argmin(missing[n_periods - 1 :: -1], axis=0)

    def settle(plan: Schedule, decisions: Decisions) -> Path:
        traded = decisions.status == 0
        trades = Trades.of(decisions.weights[traded], plan.stops[traded], n_periods, len(padded))
        book = engine.call(Ledger.accounts, ledger, trades, last_seen, delisting)[plan.stops[0] : n_periods]
        return Path.of(plan.stops, decisions, Accounts(*book.T.astype(float)), cost, bool(drift))

    cells = {(name, window): plan for name in named for window, plan in plans.items()}
    decided = decide_all(list(named.values()), list(plans.values()), excess, ledger)
    paths = engine.in_order(functools.partial(settle, *pair) for pair in zip(cells.values(), decided, strict=True))
    return Backtest(table.dates, table.assets, rates, per_year, dict(zip(cells, list(paths), strict=True)))


def _risk_free_rates(risk_free: Any, table: ReturnsData, per_year: int | None) -> np.ndarray:
    if isinstance(risk_free, pd.DataFrame) and risk_free.shape[1] == 1:
        risk_free = risk_free.iloc[:, 0]
    if isinstance(risk_free, pd.Series) and table.labelled:
        risk_free = _on_dates(risk_free, table, per_year)
    try:
        rates = np.broadcast_to(np.asarray(risk_free, dtype=float), len(table.dates))
    except (TypeError, ValueError):
        raise InputError(f"risk_free must be a number, or a series for the {len(table.dates)} periods") from None
    if not np.isfinite(rates).all():
        raise InputError(f"risk_free has no finite value for {table.dates[np.argmin(np.isfinite(rates))]}")
    return rates


def _require_rate_per_period(rates: np.ndarray, table: ReturnsData, per_year: float) -> None:
    """Refuse a yearly rate, or percent. Where inflation makes a rate really high, the assets earn as much."""
    rate = np.abs(rates).mean() * per_year
    if rate > 1 or (rate > _HIGH_RATE and rate > 2 * np.nanmean(table.values) * per_year):
        raise InputError(
            f"risk_free comes to {rate:.0%} a year: give it per period and as a fraction, like the returns. "
            "If it is right, pass excess returns instead"
        )


def _on_dates(rates: pd.Series, table: ReturnsData, per_year: int | None) -> pd.Series:
    """Match by calendar period where the frequency is the same, since sources date a month differently."""
    theirs, ours = as_dates(rates.index), as_dates(table.dates)
    if not rates.index.is_unique:
        raise InputError("risk_free has duplicate dates")
    if theirs is None or ours is None:
        return rates.reindex(table.dates)
    theirs, ours = theirs.tz_localize(None), ours.tz_localize(None)
    their_frequency = infer_periods_per_year(theirs.sort_values())
    if per_year and their_frequency and not 2 / 3 < per_year / their_frequency < 3 / 2:
        raise InputError(
            f"risk_free has {their_frequency} periods a year and the returns have {per_year}: they must match"
        )
    code = _PERIOD_CODES.get(per_year or 0)
    if code and theirs.to_period(code).is_unique:
        return rates.set_axis(theirs.to_period(code)).reindex(ours.to_period(code))
    return rates.set_axis(theirs).reindex(ours)
