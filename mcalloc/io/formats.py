"""From a text, Excel or Parquet file to a table."""

import csv
import io
import zipfile
from pathlib import Path

import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.dates import looks_like_date
from mcalloc.io.delimited import parse_delimited, split_cells
from mcalloc.io.header import NoTableError
from mcalloc.io.table import MAX_BYTES, Options, RawTable, check_distinct, check_shape, quoted, quoted_list
from mcalloc.io.vocabulary import DATE_NAMES, QUOTE_FIELDS, plain

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_ARCHIVES = {".zip", ".gz", ".bz2", ".xz", ".7z"}


def load_table(path: Path, options: Options, notes: list[str]) -> RawTable:
    suffix = _checked_suffix(path)
    if suffix in _WORKBOOKS:
        return _load_workbook(path, options, notes)
    if suffix in _PARQUET:
        return _load_parquet(path)
    return parse_delimited(_read_text(path, options.encoding), options, notes)


def load_cells(path: Path) -> pd.DataFrame:
    """The cells of a file that need have no dates, as text. Of a workbook, the first sheet."""
    suffix = _checked_suffix(path)
    if suffix in _WORKBOOKS:
        return split_cells(_as_csv(next(iter(_read_sheets(path, None).values()), []), None))
    if suffix in _PARQUET:
        frame = _read_parquet(path)
        return split_cells(frame.to_csv(index=not isinstance(frame.index, pd.RangeIndex)))
    return split_cells(_read_text(path, "utf-8"))


def _checked_suffix(path: Path) -> str:
    if not path.is_file():
        raise InputError("this is a folder; name the files in it." if path.is_dir() else "no such file.")
    _check_size(path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in _ARCHIVES:
        raise InputError("this is a compressed archive; unpack it first.")
    return suffix


def _check_size(n_bytes: int) -> None:
    if n_bytes == 0:
        raise InputError("the file is empty.")
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{n_bytes // 10**6:,} MB is over the limit of {MAX_BYTES // 10**6} MB; keep only the assets "
            "and dates that you need."
        )


def _read_text(path: Path, encoding: str) -> str:
    advice = f"save it as UTF-8, or name its encoding with {option('encoding')} (such as cp1252 or utf-16)."
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise InputError(f"this is not {encoding} text; {advice}", option="encoding") from error
    except LookupError as error:
        raise InputError(f"{option('encoding', encoding)} is not a known encoding.", option="encoding") from error
    # pandas would end a cell at a zero byte without a word.
    if "\0" in text:
        raise InputError(f"it holds zero bytes, which {encoding} text does not; {advice}", option="encoding")
    return text.removeprefix("\ufeff")


def _load_workbook(path: Path, options: Options, notes: list[str]) -> RawTable:
    """Read the one sheet that has a dated table, by the same rules as a text file."""
    found: dict[str, tuple[RawTable, list[str]] | InputError] = {}
    sheets = _read_sheets(path, options.sheet)
    for name, grid in sheets.items():
        sheet_notes = [f"The sheet {quoted(name)} was read."]
        try:
            found[name] = parse_delimited(_as_csv(grid, options.decimal), options, sheet_notes), sheet_notes
        except InputError as error:
            if len(sheets) == 1 or not isinstance(error, NoTableError):
                found[name] = InputError(f"in the sheet {quoted(name)}, {error}", option=error.option)
    if not found:
        raise InputError(f"none of the sheets {quoted_list(sheets)} has a column of dates with numbers beside it.")
    if len(found) > 1:
        raise InputError(
            f"the sheets {quoted_list(found)} all hold dated tables; choose one with {option('sheet')}.", option="sheet"
        )
    (result,) = found.values()
    if isinstance(result, InputError):
        raise result
    notes.extend(result[1])
    return result[0]


def _read_sheets(path: Path, sheet: str | None) -> dict[str, list[list]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            if sheet is not None and sheet not in names:
                raise InputError(
                    f"there is no sheet {quoted(sheet)}; {option('sheet')} can be {quoted_list(names)}.", option="sheet"
                )
            chosen = names if sheet is None else [sheet]
            sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in chosen]
            return {each.name: each.to_python(skip_empty_area=False) for each in sheets}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise InputError(f"this is not a readable workbook ({error}); save it again as .xlsx or CSV.") from error


def _as_csv(grid: list[list], decimal: str | None) -> str:
    def written(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal or ".")
        return " ".join(str(cell).split())

    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(map(written, row) for row in grid)
    return text.getvalue()


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            check_shape(file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas()
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"this is not a readable Parquet file ({error}).") from error
    if frame.empty:
        raise InputError("the file is empty.")
    return frame


def _load_parquet(path: Path) -> RawTable:
    frame = _read_parquet(path)
    frame.columns = [_flat_name(name) for name in frame.columns]
    is_row_numbers = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=is_row_numbers, allow_duplicates=True).rename(columns=str)
    frame.index += 1
    check_distinct(frame.columns)
    for name in sorted(frame.columns, key=lambda name: plain(name) not in DATE_NAMES):
        column = frame[name]
        if (plain(name) in DATE_NAMES or column.dtype.kind not in "fiu") and looks_like_date(str(column.iloc[0])):
            return RawTable(column, frame.drop(columns=name))
    raise InputError("no column of dates was found.")


def _flat_name(name: object) -> str:
    """yfinance names a column ("Close", "AAPL"), which text files have as "AAPL Close"."""
    if not isinstance(name, tuple):
        return str(name).strip()
    return " ".join(sorted(map(str, name), key=lambda part: plain(part) in QUOTE_FIELDS))
