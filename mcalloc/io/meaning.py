"""Whether numbers are prices or returns, and in which unit. Between the clear cases, the user must say."""

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.calendar import infer_periods_per_year
from mcalloc.io.layout import AssetValues
from mcalloc.io.table import Options, quoted, quoted_list, shown_date
from mcalloc.io.vocabulary import PRICE_FIELDS, RETURN_FIELDS, names_a_rate, plain

_SAMPLE_ROWS = 256
_JUMP_MARGIN = 1.5  # how far a real move may take a hundredfold error from 100
# By periods a year: the typical move up to which returns are fractions, and from which they are percent.
_UNIT_BOUNDS = {365: (0.04, 0.15), 252: (0.04, 0.15), 52: (0.06, 0.25), 26: (0.07, 0.3), 12: (0.1, 0.4)}
_UNIT_BOUNDS |= {4: (0.15, 0.7), 2: (0.2, 1.0), 1: (0.3, 1.5)}
_IRREGULAR_BOUNDS = (0.05, 0.5)
_INTRADAY_BOUNDS = (0.008, 0.1)


def are_prices(values: AssetValues, options: Options, notes: list[str]) -> bool:
    if options.kind == "price" or (options.kind is None and (values.is_close or plain(values.field) in PRICE_FIELDS)):
        notes.append("The values are prices.")
        return True
    profile = _profile(values.frame.drop(columns=values.in_percent, errors="ignore"))
    is_level = (profile["negative"] < 0.1) & (profile["step"] < 0.25)
    is_surely_price = is_level & (profile["size"] >= 20)
    is_return = (profile["negative"] >= 0.1) & ~(profile["step"] < 0.1)
    said_returns = options.kind or options.unit == "percent" or plain(values.field) in RETURN_FIELDS

    if is_surely_price.any() and (is_return.any() or values.in_percent):
        raise InputError(
            f"the column {quoted(is_surely_price.idxmax())} looks like prices and others like returns; "
            f"choose the assets with {option('columns')}.",
            option="columns",
        )
    if is_surely_price.any() and said_returns:
        raise InputError(
            f"the column {quoted(is_surely_price.idxmax())} looks like prices, not returns; "
            f"set {option('kind', 'price')} and leave out {option('unit')}.",
            option="kind",
        )
    if said_returns or values.in_percent or is_return.any() or all(map(names_a_rate, profile.index)):
        return False
    is_long = len(values.frame) >= 6
    if is_level.mean() > 0.5 and (is_surely_price.any() or (is_long and profile["size"].max() >= 2)):
        notes.append("The values were inferred to be prices: they are positive and change little each period.")
        return True
    # Nothing is quoted this low, and one loss is enough to rule out prices.
    if profile["size"].max() < 0.1 and ((profile["negative"] > 0).any() or not is_level.any() or options.unit):
        return False
    raise InputError(
        f"the values could be prices or returns; say which with {option('kind')} (price, simple or log).", option="kind"
    )


def check_prices(prices: pd.DataFrame) -> None:
    _refuse(
        prices, prices.to_numpy() <= 0, f"is not a positive price; empty the cell, or change {option('kind')}", "kind"
    )


def settle_jumps(returns: pd.DataFrame, jumps: str | None, notes: list[str]) -> pd.DataFrame:
    """Deal with moves that are about a hundredfold, as when a vendor goes from pounds to pence or back."""
    growth = 1 + returns.to_numpy()
    is_up, is_down = ((growth > factor / _JUMP_MARGIN) & (growth < factor * _JUMP_MARGIN) for factor in (100, 0.01))
    if jumps == "rescale" and (is_jump := is_up | is_down).any():
        names = quoted_list(returns.columns[is_jump.any(axis=0)])
        notes.append(f"Moves of about a hundredfold were taken as changes of unit: {is_jump.sum():,}, in {names}.")
        returns = returns.mask(is_jump, growth * np.where(is_up, 0.01, 100) - 1)
    # A price can really lose nearly everything, but not gain so much.
    is_wrong = (growth >= 100 * _JUMP_MARGIN) | ((is_up | is_down) & (jumps is None))
    if jumps != "keep" and is_wrong.any():
        row, column = np.argwhere(is_wrong)[0]
        is_unit = is_up[row, column] or is_down[row, column]
        rescale = f"{option('jumps', 'rescale')} if its unit changed, or " if is_unit else ""
        raise InputError(
            f"the price of {quoted(returns.columns[column])} on {shown_date(returns.index[row])} is "
            f"{growth[row, column]:.3g} times the last; correct it, or set {rescale}{option('jumps', 'keep')} if the "
            "move is real.",
            option="jumps",
        )
    return returns


def as_simple_returns(values: AssetValues, options: Options, notes: list[str]) -> pd.DataFrame:
    frame = values.frame
    signed = frame.columns.isin(values.in_percent)
    if signed.any():
        notes.append("Values with a % sign were read as percent.")
    unit = options.unit
    if unit is None and not signed.all():
        unit = _infer_unit(frame.loc[:, ~signed])
        notes.append(f"From the size of the values, the unit was inferred to be {unit}.")
    elif not signed.all():
        notes.append(f"The unit is {unit}, as given.")
    fractions = frame / np.where(signed | (unit == "percent"), 100.0, 1.0)

    if options.kind == "log":
        notes.append("The values are log returns, and were converted to simple returns.")
        _refuse(
            frame, np.abs(fractions.to_numpy()) > 10, f"is too large for a log return; check {option('unit')}", "unit"
        )
        return np.expm1(fractions)
    notes.append(
        "The values are simple returns."
        if options.kind
        else f"The values were assumed to be simple returns; {option('kind', 'log')} reads log returns."
    )
    _refuse(
        frame,
        fractions.to_numpy() < -1,
        f"would be a loss of over 100%; check the cell, {option('unit')} and {option('kind')}",
        "unit",
    )
    return fractions


def _profile(frame: pd.DataFrame) -> pd.DataFrame:
    """Each column's share of negative values, typical size and typical relative step, from a sample."""
    # An odd stride, and each column's next value, serve markets that take turns in the rows.
    stride = 1 + 2 * (len(frame) // (2 * _SAMPLE_ROWS))
    now, after = (rows.reset_index(drop=True) for rows in (frame[::stride], frame.bfill()[1::stride]))
    # Zeros often stand for a missing value or a day with no trade, and say nothing of scale.
    now, after = now.where(now != 0), after.where(after != 0)
    steps = (after / now - 1).abs()
    profile = {"negative": (now < 0).sum() / now.count(), "size": now.abs().median(), "step": steps.median()}
    return pd.DataFrame(profile | {"count": now.count()}).dropna(subset="size")


def _infer_unit(frame: pd.DataFrame) -> str:
    periods = infer_periods_per_year(frame.index)
    profile = _profile(frame)
    is_rate = all(map(names_a_rate, frame.columns)) or (len(frame) >= 12 and profile["negative"].max() < 0.1)
    unit = _unit_of_rate(frame, periods) if is_rate else _unit_of_returns(profile, frame.index, periods)
    if unit is None or (unit == "fraction" and _grows_absurdly(frame)):
        raise InputError(
            f"the returns could be fractions or percent; say which with {option('unit')} (fraction or percent).",
            option="unit",
        )
    return unit


def _grows_absurdly(frame: pd.DataFrame) -> bool:
    """Whether most columns, as fractions, earn over 100% a year and not by luck. Quiet funds in percent do."""
    years = max((frame.index[-1] - frame.index[0]).days, 1) / 365
    yearly = frame.mean() * len(frame) / years
    return len(frame) >= 20 and ((yearly > 1) & (frame.mean() > 2 * frame.sem())).mean() >= 0.5


def _unit_of_returns(profile: pd.DataFrame, dates: pd.DatetimeIndex, periods: int | None) -> str | None:
    otherwise = _INTRADAY_BOUNDS if dates.normalize().has_duplicates else _IRREGULAR_BOUNDS
    most_as_fraction, least_as_percent = _UNIT_BOUNDS.get(periods or 0, otherwise)
    typical = profile["size"].median()
    if typical >= least_as_percent:
        return "percent"
    # A few columns in percent among fractions would be read a hundred times too large.
    largest = profile["size"][profile["count"] >= 6].max()
    return "fraction" if typical <= most_as_fraction and not largest >= least_as_percent else None


def _unit_of_rate(frame: pd.DataFrame, periods: int | None) -> str | None:
    """A rate of 0.02 may be a fraction or percent, a period or a year. Only two readings have no rival."""
    if periods is None:
        return None
    mean = frame.mean().max()
    if mean > 0.15 and mean * periods <= 15:
        return "percent"
    is_rounded_like_percent = frame.round(2).equals(frame)
    return "fraction" if mean * periods <= 0.15 and not is_rounded_like_percent else None


def _refuse(frame: pd.DataFrame, is_wrong: np.ndarray, fault: str, settled_by: str) -> None:
    if is_wrong.any():
        row, column = np.argwhere(is_wrong)[0]
        where = f"on {shown_date(frame.index[row])} in the column {quoted(frame.columns[column])}"
        raise InputError(f"{frame.iat[row, column]:g} {where} {fault}.", option=settled_by)
