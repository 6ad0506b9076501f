"""The risk-free rate for each period."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.calendar import infer_periods_per_year
from mcalloc.io.frames import ReturnsData, as_dates
from mcalloc.studies.backtesting.dated import PERIOD_CODES, complete_on_periods, known_rows, label

_HIGH_RATE = 0.2  # a year


class Rates(NamedTuple):
    earned: np.ndarray
    # What decisions take off the returns. A month's rate may not be known before the date that it carries.
    known: np.ndarray


def risk_free_rates(risk_free: Any, table: ReturnsData, per_year: float | None) -> Rates:
    if isinstance(risk_free, pd.DataFrame) and risk_free.shape[1] == 1:
        risk_free = risk_free.iloc[:, 0]
    if isinstance(risk_free, pd.Series) and table.labelled:
        rates = _spread(risk_free, table) or Rates(
            *[complete_on_periods(risk_free, table, "risk_free", is_rate=True)] * 2
        )
    else:
        try:
            given = np.asarray(risk_free, dtype=float)
            given = given[table.rows] if given.ndim == 1 and len(given) > len(table.dates) else given
            rates = Rates(*[np.broadcast_to(given, len(table.dates))] * 2)
        except (IndexError, TypeError, ValueError):
            raise InputError(
                f"risk_free must be a number, or a series for the {len(table.dates)} periods", option="risk_free"
            ) from None
    if not (finite := np.isfinite(rates.earned)).all():
        raise InputError(f"risk_free has no finite value for {label(table.dates, int(np.argmin(finite)))}")
    _require_per_period(rates.earned, table, per_year or 1, is_series=np.ndim(risk_free) > 0)
    return rates


def _spread(rates: pd.Series, table: ReturnsData) -> Rates | None:
    """A rate for longer periods than the returns', compounded evenly over those that fall in each."""
    theirs, ours = as_dates(rates.index), as_dates(table.dates)
    if theirs is None or ours is None or not rates.index.is_unique:
        return None
    order = theirs.argsort()
    rates, theirs = rates.iloc[order], theirs[order].tz_localize(None)
    frequency, their_frequency = infer_periods_per_year(ours), infer_periods_per_year(theirs)
    if not frequency or their_frequency not in PERIOD_CODES or frequency < 1.5 * their_frequency:
        return None
    code, usual = PERIOD_CODES[their_frequency], frequency / their_frequency
    spans, growth = ours.tz_localize(None).to_period(code), np.log1p(rates.to_numpy(np.float64))
    counts = pd.Series(1.0, spans).groupby(level=0).transform("size").to_numpy(np.float64, copy=True)
    cut_short = (spans == spans[0]) | (spans == spans[-1])
    counts[cut_short] = np.maximum(counts[cut_short], usual)
    own = pd.Series(growth, theirs.to_period(code)).groupby(level=0).last().reindex(spans).to_numpy()
    # Central banks date a month's average by its first day.
    published = theirs.to_period(code) if (theirs.day == 1).all() else rates.index
    known = np.nan_to_num(np.append(growth, 0)[known_rows(published, table, "risk_free")])
    return Rates(np.expm1(own / counts), np.expm1(known / usual))


def _require_per_period(rates: np.ndarray, table: ReturnsData, per_year: float, *, is_series: bool) -> None:
    """Refuse a yearly rate, or percent. Where inflation makes a rate really high, the assets earn as much."""
    rate = np.abs(rates).mean() * per_year
    if rate > 1 or (rate > _HIGH_RATE and not (is_series and rate <= 2 * np.nanmean(table.values) * per_year)):
        remedy = "pass excess returns instead" if is_series else "pass it as a series, or pass excess returns"
        raise InputError(
            f"{option('risk_free')} comes to {rate:.0%} a year: give it per period and as a fraction, "
            f"like the returns. If it is right, {remedy}",
            option="risk_free",
        )
