"""Recognising one asset's open, high, low and close from the numbers, whatever the columns are called."""

import contextlib
import itertools

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.numbers import parse_numbers
from mcalloc.io.table import RawTable, quoted, quoted_list

_MOST_COLUMNS = 30
_FEWEST_ROWS, _SAMPLE_ROWS = 10, 250


def closing_column(table: RawTable, dates: pd.DatetimeIndex) -> str | None:
    """The close, if two columns are the high and the low of others. Where it is in doubt, the user must say."""
    if not 3 <= table.cells.shape[1] <= _MOST_COLUMNS:
        return None
    prices = _positive_columns(table.cells.iloc[dates.argsort()[-_SAMPLE_ROWS:]], table.decimal)
    if len(prices) < _FEWEST_ROWS or not (ranges := _ranges(prices)):
        return None
    high, low, inside = max(ranges, key=lambda found: len(found[2]))
    logs = np.log(prices)
    # An open follows the last close more nearly than a close follows the last open.
    jumps = {pair: (logs[pair[0]] - logs[pair[1]].shift()).abs().mean() for pair in itertools.permutations(inside, 2)}
    if jumps and all({top, bottom} <= {high, low, *inside} for top, bottom, _ in ranges):
        opening, close = min(jumps, key=jumps.__getitem__)
        # An adjusted close moves with the close on most days, but so does a market value.
        drift = logs.sub(logs[close], axis="index").diff().abs()
        has_rival = ((drift.median() < 0.02 * logs[close].diff().abs().median()) & (drift.max() > 0)).any()
        if jumps[opening, close] < 0.7 * jumps[close, opening] and not has_rival:
            return close
    raise InputError(
        f"{quoted(high)} and {quoted(low)} look like one asset's high and low; name its close with {option('field')}, "
        f"which can be {quoted_list(prices)}, or name separate assets with {option('columns')}.",
        option="field",
    )


def _positive_columns(cells: pd.DataFrame, decimal: str) -> pd.DataFrame:
    numbers = cells.select_dtypes("number").astype(float)
    for name in cells.columns.difference(numbers.columns):
        with contextlib.suppress(InputError):  # a volume may be written 7.2M
            numbers[name] = parse_numbers(cells[[name]], decimal, [])[0][name]
    numbers = numbers.where(np.isfinite(numbers) & (numbers > 0)).dropna(how="all")
    return numbers.loc[:, numbers.count() >= 0.8 * len(numbers)].dropna()


def _ranges(prices: pd.DataFrame) -> list[tuple[str, str, list[str]]]:
    """Each high and low, with the columns between them. A dear and a cheap stock also have others between them,
    but those keep their place in the range from one row to the next."""
    values, names = prices.to_numpy(), prices.columns
    is_above = (values[:, :, None] >= values[:, None]).mean(axis=0) >= 0.98
    is_above &= ~is_above.T
    found = []
    for high, low in np.argwhere(is_above):
        if (inside := is_above[high] & is_above[:, low]).any():
            rows = values[values[:, high] > values[:, low]]
            places = (rows[:, inside] - rows[:, [low]]) / (rows[:, [high]] - rows[:, [low]])
            # Among many random walks, a few stay close by chance for a short while.
            by_chance = max(0.15, np.sqrt(0.55 * np.log(len(names)) / len(rows)))
            if len(rows) >= _FEWEST_ROWS and np.abs(np.diff(places.clip(0, 1), axis=0)).mean(axis=0).max() > by_chance:
                found.append((names[high], names[low], list(names[inside])))
    return found
