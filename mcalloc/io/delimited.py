"""From delimited text to a table. Python looks at the first rows and the odd ones; pandas parses the rest."""

import csv
import io
import itertools
import re

import numpy as np
import pandas as pd

from mcalloc.core.words import named
from mcalloc.errors import InputError, option
from mcalloc.io.dates import TIME_OF_DAY, looks_like_date
from mcalloc.io.header import Header, Rows, find_header
from mcalloc.io.numbers import MISSING_MARKS, infer_decimal, looks_like_number
from mcalloc.io.table import Options, RawTable, check_distinct, check_shape, quoted
from mcalloc.io.vocabulary import SYMBOL_NAMES, plain

_HEAD_LINES = 200
_HEAD_BYTES = 100_000
_FEWEST_HEAD_LINES = 20
_DECIMAL_SAMPLE = 1000
_SUMMARY_LABEL = re.compile(r"(grand )?total|sum|average|avg|mean|median|std|st\.? ?dev|min|max|count", re.I)


def parse_delimited(text: str, options: Options, notes: list[str]) -> RawTable:
    content = text.encode(errors="replace")
    start = (options.header_row or 1) - 1
    head = _head(_from_line(content, start))
    if start and not head:
        raise InputError(f"there is no row {options.header_row}; change {option('header_row')}.", option="header_row")
    separator = _find_separator(head)
    rows = _split(head, separator, start)
    header = find_header(rows, options.header_row, notes)
    decimal = options.decimal or infer_decimal(_sample_values(rows, header), separator)
    if decimal == ",":
        notes.append("Numbers were read with a decimal comma.")

    body = _from_line(content, header.last_row)
    widths = _line_widths(body, separator)
    width = max(widths.max(), len(header.names))
    check_shape(len(widths), width)
    cells = _parse_body(body, width, header, separator, decimal)
    dated = _dated_rows(cells, header, notes)
    # A line break inside quotes makes lines and rows differ, and then the widths say nothing.
    if len(widths) == len(cells):
        _check_widths(pd.Series(widths, index=cells.index)[dated], header)
    cells = cells if dated.all() else cells[dated]
    return RawTable(cells[header.date_column], _name_columns(cells, header, notes), decimal, header.is_named)


def split_cells(text: str) -> pd.DataFrame:
    """Every cell as text, with the header as the first row, since a name such as NA or 0050 must stay as written."""
    content = text.encode(errors="replace")
    separator = _find_separator(_head(content))
    try:
        cells = pd.read_csv(io.BytesIO(content), sep=separator, header=None, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise InputError(f"the rows cannot be split into cells: {str(error).strip()}") from error
    if separator == ";":
        cells = cells.replace(r"^(\s*[-+]?\d+),(\d+\s*%?\s*)$", r"\1.\2", regex=True)
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    return cells.loc[(cells != "").any(axis="columns"), (cells != "").any()]


def _from_line(content: bytes, start: int) -> bytes:
    parts = content.split(b"\n", start)
    return parts[start] if start < len(parts) else b""


def _head(content: bytes) -> list[str]:
    """The first lines: fewer of them in a wide file, where a few hold enough to judge by."""
    stream = io.BytesIO(content)
    lines: list[str] = []
    for line in itertools.islice(stream, _HEAD_LINES):
        lines.append(line.decode().removesuffix("\n"))
        if stream.tell() > _HEAD_BYTES and len(lines) >= _FEWEST_HEAD_LINES:
            break
    return lines


def _line_widths(body: bytes, separator: str) -> np.ndarray:
    """One more than the number of separators in each line. pandas pads a short row without a word."""
    marks = body.translate(None, delete=bytes(set(range(256)) - {ord(separator), ord("\n")}))
    marks += b"" if body.endswith(b"\n") else b"\n"
    return np.diff(np.flatnonzero(np.frombuffer(marks, np.uint8) == ord("\n")), prepend=-1)


def _find_separator(lines: list[str]) -> str:
    """The first of the usual separators that is in most rows. Commas come last, as numbers hold them too."""
    rows = [re.sub(r'"[^"]*"', "", line).strip(" ") for line in lines if re.search(r"\d", line)]
    for separator in ";\t|":
        if 2 * sum(separator in row for row in rows) > len(rows):
            return separator
    return ","


def _split(lines: list[str], separator: str, offset: int) -> Rows:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows: Rows = {}
    try:
        for cells in reader:
            rows[offset + reader.line_num] = [_tidy(cell) for cell in cells]
    except csv.Error as error:
        raise InputError(f"row {offset + reader.line_num} cannot be split into cells: {error}.") from error
    return {number: cells for number, cells in rows.items() if any(cells)}


def _tidy(cell: str) -> str:
    return " ".join(cell.split())


def _sample_values(rows: Rows, header: Header) -> list[str]:
    values = [cell for number, cells in rows.items() if number > header.last_row for cell in cells if cell]
    # Taken from both ends, since a stride could land on the dates every time.
    return values[:_DECIMAL_SAMPLE] + values[_DECIMAL_SAMPLE:][-_DECIMAL_SAMPLE:]


def _parse_body(body: bytes, width: int, header: Header, separator: str, decimal: str) -> pd.DataFrame:
    # Labels stay text, since 005930 and NA are both tickers. As categories, each is then examined once.
    labels = {header.date_column, *(i for i, name in enumerate(header.names) if plain(name) in SYMBOL_NAMES)}
    missing = {column: [""] if column in labels else MISSING_MARKS for column in range(width)}
    try:
        cells = pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            decimal=decimal,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(labels, object),
            keep_default_na=False,
            na_values=missing if len(labels) > 1 else MISSING_MARKS,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"the rows under the column names cannot be split into cells: {error}") from error
    if not isinstance(cells.index, pd.RangeIndex):
        raise InputError("a quotation mark that is not closed joins two rows; remove it.")
    for column in labels:
        cells[column] = cells[column].astype("category")
    cells.index += header.last_row + 1
    return cells


def _dated_rows(cells: pd.DataFrame, header: Header, notes: list[str]) -> pd.Series:
    """Which rows are data. A row with numbers and a faulty date is, so that it is reported and not lost."""
    dates = cells[header.date_column]
    dated = dates.isin([date for date in dates.cat.categories.tolist() if looks_like_date(date.strip())])
    if dated.all():
        return dated
    first, last = dated.idxmax(), dated[::-1].idxmax()
    odd_rows = cells[~dated].dropna(how="all")
    remarks: list[int] = []
    for row, values in zip(odd_rows.index, odd_rows.to_numpy(dtype=object), strict=True):
        filled = [_tidy(str(value)) for value in values if pd.notna(value) and str(value).strip()]
        if not first < row < last and TIME_OF_DAY.fullmatch(str(dates[row]).strip()):
            notes.append(f"Row {row} has a time but no date, as a live quote does, and was left out.")
            continue
        is_header = filled == [name for name in header.names if name]
        has_numbers = not is_header and any(map(looks_like_number, filled))
        if has_numbers and not (row > last and any(map(_SUMMARY_LABEL.match, filled))):
            dated[row] = True
            break
        # The same header again with no title above it is two downloads pasted together.
        is_new_header = row - 1 in remarks[-1:] if is_header else len(filled) >= max(2, len(header.names) - 1)
        if first < row < last and is_new_header:
            notes.append(f"Only the first table was read; {option('header_row', row)} reads the next one.")
            remarks = [remark for remark in remarks if remark != row - 1]
            dated.loc[row:] = False
            break
        if filled:
            remarks.append(row)
    if remarks:
        notes.append(f"Rows of text or totals were left out: {named(remarks)}.")
    return dated


def _check_widths(widths: pd.Series, header: Header) -> None:
    expected = max(number for number, name in enumerate(header.names, 1) if name)
    if (short := widths < expected).any():
        row = short.idxmax()
        raise InputError(
            f"row {row} has {widths[row]} cells under {expected} column names; it may be cut short. "
            "Keep the separators of empty cells."
        )


def _name_columns(cells: pd.DataFrame, header: Header, notes: list[str]) -> pd.DataFrame:
    names = {column: name for column, name in enumerate(header.names) if name}
    names.pop(header.date_column, None)
    check_distinct(names.values())
    for column in cells.columns.difference([*names, header.date_column]):
        values = cells[column].dropna().astype(str).str.strip()
        values = values[values != ""]
        # pandas and R save their row numbers as a nameless first column.
        if values.empty or (column == 0 and values.str.fullmatch(r"\d+(\.0)?").all()):
            continue
        if not (values := values[values.map(looks_like_number)]).empty:
            raise InputError(
                f"{quoted(values.iloc[0])} in row {values.index[0]} is in column {column + 1}, which has no "
                "name; name the column, or put quotes around numbers that contain the separator."
            )
        notes.append(f"Column {column + 1} has text but no name, and was left out.")
    return cells[list(names)].set_axis(list(names.values()), axis="columns")
