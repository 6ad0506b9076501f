"""What the stages of the reader hand to each other."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from mcalloc.core.words import named
from mcalloc.errors import InputError, option

MAX_BYTES = 500_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 50_000
CHOICES = {
    "kind": ("simple", "log", "price"),
    "unit": ("fraction", "percent"),
    "decimal": (".", ","),
    "jumps": ("rescale", "keep"),
}


@dataclass(frozen=True)
class Options:
    """The arguments of `read_returns`, which documents them."""

    kind: str | None
    unit: str | None
    columns: list[str] | None
    field: str | None
    sheet: str | None
    header_row: int | None
    dayfirst: bool | None
    decimal: str | None
    encoding: str
    jumps: str | None

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(
                    f"{option(name)} must be one of {quoted_list(allowed)}, not {getattr(self, name)!r}.", option=name
                )
        if self.header_row is not None and not 1 <= self.header_row <= MAX_CELLS:
            raise InputError(
                f"{option('header_row')} counts rows from 1, so it cannot be {self.header_row!r}.", option="header_row"
            )
        if self.kind == "price" and self.unit == "percent":
            raise InputError(
                f"Prices have no unit; leave out {option('unit')}, or change {option('kind')}.", option="unit"
            )


@dataclass(frozen=True, eq=False)
class RawTable:
    """A file's dated rows, not yet interpreted. The index holds row numbers as the user sees them."""

    dates: pd.Series
    cells: pd.DataFrame
    decimal: str = "."
    is_named: bool = True  # whether the file names its columns


def check_shape(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{n_rows:,} rows of {n_columns:,} columns are over the limit of {MAX_CELLS:,} cells and "
            f"{MAX_COLUMNS:,} columns; keep only the assets and dates that you need."
        )


def check_distinct(names: Iterable[str]) -> None:
    index = pd.Index(list(names))
    if index.has_duplicates:
        raise InputError(f"the name {quoted(index[index.duplicated()][0])} is used twice; rename or remove one.")


def quoted(value: object) -> str:
    """A cell or a name as it appears in a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def quoted_list(values: Iterable[object]) -> str:
    return named(map(quoted, values))


def shown_date(date: pd.Timestamp) -> str:
    return str(date).removesuffix(" 00:00:00")
