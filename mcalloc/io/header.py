"""Where the table starts among a file's first rows: which column has the dates, and which row the names."""

from collections import Counter
from dataclasses import dataclass

from mcalloc.errors import InputError, option
from mcalloc.io.dates import COMPACT_DATE, SERIAL_DATE, UNIX_TIME, WRITTEN_DATE, foreign_month, looks_like_date
from mcalloc.io.numbers import looks_like_number
from mcalloc.io.vocabulary import DATE_NAMES, PRICE_FIELDS, QUOTE_FIELDS, plain

Rows = dict[int, list[str]]
"""The cells of the rows that are not blank, by row number."""

# Looking further to the right would only slow wide files down.
_COLUMNS_SEARCHED = 20


class NoTableError(InputError):
    """The rows hold nothing that looks like dates beside numbers."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    date_column: int
    last_row: int
    is_named: bool = True


def find_header(rows: Rows, chosen_row: int | None, notes: list[str]) -> Header:
    date_column, first_data_row = _find_data(rows)
    above = {number: cells for number, cells in rows.items() if number < first_data_row}
    if chosen_row is not None:
        if chosen_row not in above:
            raise InputError(
                f"row {chosen_row} holds no column names; change {option('header_row')}.", option="header_row"
            )
        return Header(above[chosen_row], date_column, chosen_row)
    width = max(number for number, cell in enumerate(rows[first_data_row], 1) if cell)
    candidates = {number: cells for number, cells in above.items() if _could_be_names(cells, date_column)}
    if not candidates:
        first_row = min([first_data_row, *(row for row, cells in above.items() if _holds_decimals(cells))])
        return Header([f"column {n}" for n in range(1, width + 1)], date_column, first_row - 1, is_named=False)
    if header := _join_tickers_and_fields(candidates, date_column):
        return header
    row = _choose_names(candidates, date_column, width)
    if row != min(rows):
        notes.append(f"The column names are in row {row}; the rows above it were left out.")
    return Header(rows[row], date_column, row)


def _find_data(rows: Rows) -> tuple[int, int]:
    """The date column, and the first row that has a date in it and a number beside."""
    column = _find_date_column(rows)
    for number, cells in rows.items():
        if looks_like_date(_cell(cells, column)) and any(map(looks_like_number, _others(cells, column))):
            return column, number
    raise _no_table(rows)


def _find_date_column(rows: Rows) -> int:
    with_numbers = [cells for cells in rows.values() if any(map(looks_like_number, cells))]
    width = max(map(len, with_numbers), default=0)
    scores: Counter[int] = Counter()
    for column in sorted({*range(width)[:_COLUMNS_SEARCHED], *range(width)[-1:]}):
        is_named = any(plain(_cell(cells, column)) in DATE_NAMES for cells in rows.values())
        cells = [_cell(cells, column) for cells in with_numbers]
        written = sum(bool(WRITTEN_DATE.fullmatch(cell)) for cell in cells)
        shapes = (COMPACT_DATE, UNIX_TIME) if is_named or column == 0 else ()
        compact = sum(bool(shape.fullmatch(cell)) for shape in shapes for cell in cells)
        serial = sum(bool(SERIAL_DATE.fullmatch(cell)) for cell in cells) if is_named else 0
        if 3 * (written + compact + serial) >= len(cells):
            scores[column] = 2 * (written > compact + serial) + is_named
    if not scores:
        raise _no_table(rows)
    return scores.most_common(1)[0][0]


def _no_table(rows: Rows) -> NoTableError:
    if cause := _why_no_table(rows):
        return NoTableError(cause)
    return NoTableError(
        f"no column of dates has numbers beside it; write dates as 2024-01-31, or set {option('header_row')}.",
        option="header_row",
    )


def _why_no_table(rows: Rows) -> str | None:
    if not rows:
        return "the file is empty."
    first, *rest = rows.values()
    if not rest:
        return "there is only one row, so no data under the column names."
    labels = [cells[0] for cells in rest]
    if len(labels) > 1 and labels in (first[1 : len(labels) + 1], first[: len(labels)]):
        return "its rows are named like its columns, as in a covariance matrix; give prices or returns by date."
    if sum(bool(WRITTEN_DATE.fullmatch(cell)) for cell in first) > 1:
        return "the dates run across the top; transpose the table so that each row is a date."
    causes = [cause for label in labels if (cause := foreign_month(label))]
    return causes[0] if 2 * len(causes) > len(labels) else None


def _could_be_names(cells: list[str], date_column: int) -> bool:
    names = _others(cells, date_column)
    return any(names) and not WRITTEN_DATE.fullmatch(_cell(cells, date_column)) and not _holds_decimals(names)


def _holds_decimals(cells: list[str]) -> bool:
    """Whole numbers can be names, since some exchanges number their stocks. A row mostly of decimals is data."""
    return 2 * sum(looks_like_number(cell) and not cell.isdigit() for cell in cells) >= sum(map(bool, cells))


def _join_tickers_and_fields(candidates: Rows, date_column: int) -> Header | None:
    """yfinance writes the tickers in one row and Close, High and so on in another, in either order."""
    if len(candidates) < 2:
        return None
    upper, lower = list(candidates.values())[-2:]
    for tickers, fields in ((upper, lower), (lower, upper)):
        known = {plain(field) for field in _others(fields, date_column) if field}
        is_filled = len(tickers) == len(fields) and all(_others(tickers, date_column))
        if is_filled and known <= QUOTE_FIELDS and known.intersection(PRICE_FIELDS):
            names = [f"{ticker} {field}" for ticker, field in zip(tickers, fields, strict=True)]
            return Header(names, date_column, max(candidates))
    return None


def _choose_names(candidates: Rows, date_column: int, width: int) -> int:
    """Titles, group names and units leave columns blank or repeat themselves. Column names do neither."""

    def merit(row: int) -> tuple[int, bool]:
        cells = candidates[row]
        distinct = set(_others(cells[:width], date_column)) - {""}
        return len(distinct), plain(_cell(cells, date_column)) in DATE_NAMES

    best = max(map(merit, candidates))
    *earlier, row = (row for row in candidates if merit(row) == best)
    if row - 1 in earlier:
        raise InputError(
            f"rows {row - 1} and {row} could both be the column names; choose with {option('header_row')}.",
            option="header_row",
        )
    return row


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _others(cells: list[str], column: int) -> list[str]:
    return cells[:column] + cells[column + 1 :]
