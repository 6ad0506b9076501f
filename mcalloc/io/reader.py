"""`read_returns`: a user's own files in, simple returns out."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.calendar import common_calendar, infer_periods_per_year, part_periods
from mcalloc.io.formats import load_table
from mcalloc.io.layout import arrange
from mcalloc.io.meaning import are_prices, as_simple_returns, check_prices, settle_jumps
from mcalloc.io.table import Options, quoted, quoted_list, shown_date

# Exchanges close for up to this many days, as for the Lunar New Year.
_LONGEST_CLOSURE = 12


@dataclass(frozen=True, eq=False)
class _File:
    path: Path
    frame: pd.DataFrame
    notes: list[str]


def read_returns(
    paths: str | os.PathLike | Iterable[str | os.PathLike],
    kind: str | None = None,
    unit: str | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    field: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    jumps: str | None = None,
) -> pd.DataFrame:
    """Read prices or returns from CSV, TSV, Excel or Parquet files, and join them on their dates.

    An option left out is inferred where the data leave one reasonable reading. Otherwise an `InputError`
    names it.

    Args:
        paths: One file or several, each wide, long or a vendor's quotes for one asset.
        kind: `"price"`, `"simple"` or `"log"`. Returns are taken as simple unless told.
        unit: `"fraction"` or `"percent"`, for returns.
        columns: The assets to keep, in this order.
        field: The column of values in a long or open-high-low-close table.
        sheet: The name of the workbook's sheet.
        header_row: The row of column names, counted from 1.
        dayfirst: Whether 01/02/2024 is in February.
        decimal: `"."` or `","`.
        encoding: The encoding of text files.
        jumps: What to do with a price that is about 100 times the last, or a hundredth of it: `"rescale"` takes
            it for a change of unit, and `"keep"` for a real move.

    Returns:
        Simple returns as fractions, oldest first, with NaN where there is none; the move across a gap is in the
        return that ends it. `attrs["notes"]` says in sentences what was read, inferred and assumed, and
        `attrs["periods_per_year"]` is an int or `None`.

    Example:
        >>> returns = read_returns(["stocks.csv", "coins.csv"], kind="price")
    """
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(map(str, columns))
    wanted = wanted and list(dict.fromkeys(wanted))
    options = Options(kind, unit, wanted, field, sheet, header_row, dayfirst, decimal, encoding, jumps)
    names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not names:
        raise InputError("No file was given to read.")
    # With several files, each holds only some of the wanted assets.
    per_file = options if len(names) == 1 else replace(options, columns=None)
    files = [_read_file(Path(name).expanduser(), per_file) for name in names]

    notes = _file_notes(files)
    returns = _join(files, wanted, notes)
    periods = infer_periods_per_year(returns.index)
    returns.attrs = {"notes": [*notes, *_describe(returns, periods)], "periods_per_year": periods}
    return returns


def _read_file(path: Path, options: Options) -> _File:
    notes: list[str] = []
    try:
        values = arrange(load_table(path, options, notes), path.stem, options, notes)
        holds_prices = are_prices(values, options, notes)
        values = replace(values, frame=_whole_periods(values.frame, holds_prices, notes))
        if holds_prices:
            check_prices(values.frame)
        returns = _price_returns(values.frame, notes) if holds_prices else as_simple_returns(values, options, notes)
        return _File(path, settle_jumps(returns, options.jumps, notes), notes)
    except InputError as error:
        raise InputError(" ".join(f"{path}: {error}".splitlines()), option=error.option) from error.__cause__
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror}).") from error


def _file_notes(files: list[_File]) -> list[str]:
    """What holds for every file is said once."""
    shared = [note for note in files[0].notes if all(note in file.notes for file in files)]
    own = [f"{file.path.name}: {note}" for file in files for note in file.notes if note not in shared]
    return [f"Read {', '.join(file.path.name for file in files)}.", *shared, *own]


def _whole_periods(frame: pd.DataFrame, holds_prices: bool, notes: list[str]) -> pd.DataFrame:
    """Leave out a month or week that has only begun, such as the live row under a download."""
    starts_late, ends_early = part_periods(frame.index)
    dropped = frame.index[[0] * (starts_late and holds_prices) + [-1] * ends_early]
    notes.extend(f"The row of {shown_date(date)} covers only part of a period, and was left out." for date in dropped)
    return frame.drop(dropped) if len(dropped) else frame


def _price_returns(prices: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Each price over the asset's last, so that the move across a gap is booked when the gap ends."""
    with np.errstate(over="ignore"):
        returns = prices.to_numpy() / prices.ffill().shift().to_numpy() - 1
    if np.isinf(returns).any():
        raise InputError("the prices differ too much in size to give finite returns; check the file.")
    if periods := infer_periods_per_year(prices.index):
        days = np.diff(prices.index.to_numpy()) / np.timedelta64(1, "D")
        if (holes := days > max(_LONGEST_CLOSURE, 1.7 * 365 / periods)).any():
            first = shown_date(prices.index[holes.argmax()])
            notes.append(f"Dates are skipped, first after {first}; the next return holds the whole move.")
    return pd.DataFrame(returns, index=prices.index, columns=prices.columns, copy=False)


def _join(files: list[_File], wanted: list[str] | None, notes: list[str]) -> pd.DataFrame:
    if len(files) > 1:
        _check_joinable(files)
        notes.append("The files were joined on their dates.")
    joined = pd.concat([file.frame for file in files], axis="columns", sort=True)
    if absent := [name for name in wanted or [] if name not in joined]:
        raise InputError(
            f"There are no values for {quoted_list(absent)}; {option('columns')} can name {quoted_list(joined)}.",
            option="columns",
        )
    joined = joined[wanted] if wanted else joined
    # The first prices have no return, which needs no note.
    joined = joined.loc[joined.first_valid_index() :]
    values, rows, days, remarks = common_calendar(joined.to_numpy(), joined.index)
    if not rows.size:
        raise InputError("There are no returns: each needs prices on two dates.")
    notes.extend(remarks)
    dates = pd.DatetimeIndex(joined.index[rows] if days is None else days, freq=None, name="date")
    return pd.DataFrame(values, dates, joined.columns)


def _check_joinable(files: list[_File]) -> None:
    owners: dict[str, Path] = {}
    for file in files:
        if shared := [name for name in file.frame if name in owners]:
            raise InputError(f"Both {owners[shared[0]]} and {file.path} have an asset {quoted(shared[0])}; rename one.")
        owners |= dict.fromkeys(file.frame, file.path)
    by_periods = {infer_periods_per_year(file.frame.index): file.path for file in files}
    # Trading days are among the calendar days, so those two can be joined.
    known = {min(periods, 252): path for periods, path in by_periods.items() if periods}
    if len(known) > 1:
        (one, one_path), (other, other_path), *_ = known.items()
        raise InputError(f"{one_path} has {one} periods a year and {other_path} has {other}; resample one.")
    for left, right in itertools.pairwise(files):
        first, second = left.frame.index, right.frame.index
        start, end = max(first[0], second[0]), min(first[-1], second[-1])
        fewest = min(len(left.frame.loc[start:end]), len(right.frame.loc[start:end]))
        if len(first.intersection(second)) < 0.5 * fewest:
            raise InputError(
                f"{left.path} and {right.path} cover the same time on different dates, such as the start and "
                "the end of the month, or midnights in two time zones; date them alike."
            )


def _describe(returns: pd.DataFrame, periods: int | None) -> list[str]:
    first, last = map(shown_date, returns.index[[0, -1]])
    assets = "1 asset" if returns.shape[1] == 1 else f"{returns.shape[1]:,} assets"
    notes = [
        f"The result has {len(returns):,} periods of {assets}, from {first} to {last}.",
        f"The dates give {periods} periods a year." if periods else "The dates do not give the periods a year.",
    ]
    if (missing := returns.isna().sum()).any():
        worst = missing[missing > 0].sort_values(ascending=False, kind="stable").index
        notes.append(f"Missing returns were left empty: {missing.sum():,}, in {quoted_list(worst)}.")
    return notes
