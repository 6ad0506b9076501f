"""The returns and the risk-free rate, from files or from memory."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mcalloc.errors import InputError, option, spelling_options
from mcalloc.io import read_returns
from mcalloc.io.frames import as_dates, as_table
from mcalloc.studies.arguments import as_list
from mcalloc.studies.compare.options import READING, Options


class Inputs(NamedTuple):
    returns: pd.DataFrame
    risk_free: Any
    notes: list[str]
    files: list[Path]


def read_inputs(source: Any, options: Options) -> Inputs:
    reading = options.given(READING)
    paths = source if isinstance(source, list | tuple) else [source]
    files = [Path(path).expanduser().absolute() for path in paths] if all(map(_is_path, paths)) else []
    rate, column = options.risk_free, options.risk_free_column
    among_assets = column is not None and rate is None
    if not _is_path(rate) and (options.risk_free_unit or (column is not None and not among_assets)):
        raise InputError(
            f"{option('risk_free_column')} and {option('risk_free_unit')} describe a file: "
            f"name it with {option('risk_free')}"
        )
    if files:
        if among_assets and reading.get("columns"):
            reading = reading | {"columns": [*as_list(reading["columns"], "columns"), column]}
        source = read_returns(paths, **reading)
    elif reading:
        raise InputError(f"{next(iter(reading))}= is for reading files; a table must hold simple returns as fractions")
    table = as_table(source, gaps=True)
    dates = as_dates(table.dates)
    returns = pd.DataFrame(table.values, table.dates if dates is None else dates, table.assets)
    notes = list(source.attrs["notes"]) if files else [f"Given {len(returns):,} periods of {len(table.names)} assets."]

    if among_assets:
        if column not in returns:
            raise InputError(f"there is no column {column!r} for {option('risk_free_column')}")
        rate = returns.pop(column)
        notes.append(f"The column {column} is the risk-free rate, and not an asset.")
    elif _is_path(rate):
        files.append(Path(rate).expanduser().absolute())
        rates = _read_rates(rate, options)
        notes.append(f"The risk-free rate, taken as per period, is from a file. {' '.join(rates.attrs['notes'])}")
        rate = rates.iloc[:, 0]
    elif rate is None:
        rate = 0
        notes.append("The risk-free rate was taken as zero.")
    else:
        notes.append(f"The risk-free rate per period is {rate if pd.api.types.is_scalar(rate) else 'as given'}.")
    if returns.shape[1] < 2:
        raise InputError("a portfolio needs at least two assets: give more columns, or several files")
    return Inputs(returns, rate, notes, files)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _read_rates(path: Any, options: Options) -> pd.DataFrame:
    own = {"unit": "risk_free_unit", "columns": "risk_free_column"}
    with spelling_options(lambda spell, name, value: spell(own.get(name, name), value)):
        rates = read_returns(path, "simple", options.risk_free_unit, columns=options.risk_free_column)
    if rates.shape[1] > 1:
        raise InputError(f"{path} has several columns: name the rate's with {option('risk_free_column')}")
    return rates
