"""The returns and everything that goes with them, from files or from memory."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.core.labels import Dated
from mcalloc.errors import InputError, Spelling, option, spelling_options
from mcalloc.io import read_returns
from mcalloc.io.frames import as_dates, as_table
from mcalloc.studies.arguments import as_list
from mcalloc.studies.compare.files import is_path, names_assets, read_by_asset
from mcalloc.studies.compare.names import EQUAL_WEIGHT, is_recipe, is_weights_file
from mcalloc.studies.compare.options import OPTIONS, READING, Options, require_known

# For each file of returns beside the assets', the options that stand for keywords of `read_returns`.
_SHORTCUTS = {
    "risk_free": {"columns": "risk_free_column", "unit": "risk_free_unit"},
    "benchmark": {},
    "factors": {"columns": "factor_columns"},
}
_BY_ASSET = ("holdings", "cost_bps", "forecasts", "universe", "risk_budgets", "market_weights")


class Inputs(NamedTuple):
    """In `options`, every file has been replaced by what it holds."""

    returns: pd.DataFrame
    options: Options
    notes: list[str]
    files: list[Path]


def read_inputs(source: Any, options: Options) -> Inputs:
    reader = _Reader(options)
    returns = reader.assets(source)
    loaded = {
        "risk_free": reader.risk_free(returns),
        "benchmark": reader.benchmark(returns),
        "factors": reader.series("factors") if _is_file(options.factors) else options.factors,
        "strategies": reader.strategies(returns),
    }
    if returns.shape[1] < 2:
        raise InputError("a portfolio needs at least two assets: give more columns, or several files")
    for name in _BY_ASSET:
        value = getattr(options, name)
        value = reader.by_asset(value, returns, option(name)) if is_path(value) else value
        loaded[name] = Dated(value) if name in ("forecasts", "cost_bps") and isinstance(value, pd.DataFrame) else value
        if isinstance(value, pd.DataFrame) and name not in ("forecasts", "universe", "cost_bps"):
            loaded[name] = _only_row(value, name)
    return Inputs(returns, dataclasses.replace(options, **loaded), reader.notes, reader.files)


def is_series(benchmark: Any) -> bool:
    """Whether a benchmark that `read_inputs` has seen is returns, and not weights or a strategy."""
    return isinstance(benchmark, pd.Series)


def is_weights(benchmark: Any) -> bool:
    return isinstance(benchmark, Mapping | Dated)


@dataclasses.dataclass
class _Reader:
    options: Options
    notes: list[str] = dataclasses.field(default_factory=list)
    files: list[Path] = dataclasses.field(default_factory=list)

    def assets(self, source: Any) -> pd.DataFrame:
        options, reading = self.options, self.options.given(READING)
        paths = source if isinstance(source, list | tuple) else [source]
        if all(map(is_path, paths)):
            if "columns" in reading:
                beside = [options.risk_free_column] if options.risk_free is None and options.risk_free_column else []
                beside += [options.benchmark] if self._may_be_column(options.benchmark) else []
                reading["columns"] = [*as_list(reading["columns"], option("columns")), *beside]
            source = read_returns(list(map(self._input, paths)), **reading)
            self.notes += source.attrs["notes"]
        elif reading:
            name = next(iter(reading))
            raise InputError(f"{option(name)} is for reading files; a table must hold simple returns as fractions")
        table = as_table(source, gaps=True)
        if not self.files:
            self.notes.append(f"Given {len(table.dates):,} periods of {len(table.names):,} assets.")
        self.notes += table.notes
        if isinstance(options.risk_free, list | tuple | np.ndarray) and np.shape(options.risk_free) == (len(source),):
            self.options = dataclasses.replace(options, risk_free=np.asarray(options.risk_free)[table.rows])
        dates = as_dates(table.dates)
        return pd.DataFrame(table.values, table.dates if dates is None else dates, table.assets)

    def risk_free(self, returns: pd.DataFrame) -> Any:
        """If the rate is among the assets, it is taken out of them."""
        rate, column = self.options.risk_free, self.options.risk_free_column
        if _is_file(rate):
            return self._one_series("risk_free", kind="simple")
        if self.options.risk_free_unit or (column is not None and rate is not None):
            described = f"{option('risk_free_column')} and {option('risk_free_unit')}"
            raise InputError(f"{described} describe a file: name it with {option('risk_free')}")
        if column is not None:
            if column not in returns:
                raise InputError(f"there is no column {column!r} for {option('risk_free_column')}")
            self.notes.append(f"The column {column} is the risk-free rate, and not an asset.")
            return returns.pop(column)
        stated = (
            "was taken as zero"
            if rate is None
            else f"per period is {rate if pd.api.types.is_scalar(rate) else 'as given'}"
        )
        self.notes.append(f"The risk-free rate {stated}.")
        return 0 if rate is None else rate

    def benchmark(self, returns: pd.DataFrame) -> Any:
        """A strategy or its name, a Series of returns, or weights as a dict or `Dated`."""
        given = self.options.benchmark
        if given is None:
            return EQUAL_WEIGHT
        if isinstance(given, str) and given in returns and not self._is_label(given):
            self.notes.append(f"The column {given} is the benchmark, and not an asset.")
            return returns.pop(given)
        if isinstance(given, str) and (self._is_label(given) or is_recipe(given)):
            return given
        if isinstance(given, str) and not Path(given).expanduser().exists():
            raise InputError(f"{option('benchmark', given)} is not a strategy, a column or a file", option="benchmark")
        if _is_file(given):
            given = self._benchmark_file(given, returns)
        if isinstance(given, np.ndarray | list | tuple):
            raise InputError(f"{option('benchmark')} needs labels: give returns by date, or weights by asset")
        if isinstance(given, pd.DataFrame):
            given = given.iloc[:, 0] if given.shape[1] == 1 else Dated(given)
        by_asset = isinstance(given, pd.Series) and given.index.isin(returns.columns.tolist()).any()
        return given.to_dict() if by_asset else given

    def strategies(self, returns: pd.DataFrame) -> dict[Any, Any] | None:
        """By label, with files of target weights read."""
        given = self.options.strategies
        if given is None:
            return None
        if not isinstance(given, Mapping):
            listed = [given] if is_path(given) or isinstance(given, pd.DataFrame) or not np.iterable(given) else given
            given = {
                Path(each).stem if is_weights_file(each) else each if is_path(each) else None: each for each in listed
            }
        named = dict(given)
        for name, each in given.items():
            if is_weights_file(each):
                named[name] = self.by_asset(each, returns, f"the weights of {name}")
        return named

    def by_asset(self, path: Any, returns: pd.DataFrame, what: str) -> pd.Series | pd.DataFrame:
        values = read_by_asset(self._input(path), returns.columns.tolist(), self.options.dayfirst)
        shape = f"{len(values):,} dates of {values.shape[1]:,}" if values.ndim == 2 else f"{len(values):,}"
        self.notes.append(f"Read {Path(path).name} for {what}: {shape} assets.")
        return values

    def series(self, name: str, **fixed: Any) -> pd.DataFrame:
        """Returns from the file of one option: a path, or a table of `path` and keywords of `read_returns`."""
        given, shortcuts = getattr(self.options, name), _SHORTCUTS[name]
        reading = dict(given) if isinstance(given, Mapping) else {"path": given}
        path = self._input(reading.pop("path"))
        require_known(reading, [key for key, each in OPTIONS.items() if each.group == READING], f"key in {name},")
        short = {key: value for key, own in shortcuts.items() if (value := getattr(self.options, own)) is not None}

        def spell(outer: Spelling, key: str, value: Any) -> str:
            if key in shortcuts:
                return outer(shortcuts[key], value)
            return outer(name, {"path": path.name, key: ... if value is None else value})

        with spelling_options(spell):
            try:
                frame = read_returns(path, **fixed | reading | short)
            except InputError as error:
                raise InputError(str(error)) from error  # its option is this file's, and not the assets'
        self.notes.append(f"For {option(name).rstrip('=')}: {' '.join(frame.attrs['notes'])}")
        return frame

    def _one_series(self, name: str, **fixed: Any) -> pd.Series:
        frame = self.series(name, **fixed)
        if frame.shape[1] > 1:
            column = _SHORTCUTS[name].get("columns")
            remedy = option(column) if column else option(name, {"path": self.files[-1].name, "columns": ...})
            raise InputError(f"{self.files[-1]} has several columns: name one with {remedy}")
        return frame.iloc[:, 0]

    def _benchmark_file(self, given: Any, returns: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Weights if it names the assets, and otherwise one series of prices or returns."""
        if is_path(given) and names_assets(Path(given).expanduser(), returns.columns.tolist()):
            return self.by_asset(given, returns, "the benchmark's weights")
        return self._one_series("benchmark")

    def _is_label(self, name: Any) -> bool:
        given = self.options.strategies
        return name == EQUAL_WEIGHT or (isinstance(given, Mapping) and name in given)

    def _may_be_column(self, name: Any) -> bool:
        if not isinstance(name, str) or self._is_label(name):
            return False
        return not is_recipe(name) and not Path(name).expanduser().exists()

    def _input(self, path: Any) -> Path:
        self.files.append(Path(path).expanduser().absolute())
        return Path(path).expanduser()


def _is_file(value: Any) -> bool:
    return is_path(value) or (isinstance(value, Mapping) and is_path(value.get("path")))


def _only_row(frame: pd.DataFrame, name: str) -> pd.Series:
    if len(frame) != 1:
        raise InputError(f"{option(name)} takes one value for each asset, and not {len(frame):,} dates", option=name)
    return frame.iloc[0].dropna()
