"""From a wide, long or open-high-low-close table to one row a date and one column an asset."""

import re
from dataclasses import dataclass, replace

import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.dates import TIME_OF_DAY, parse_dates
from mcalloc.io.numbers import parse_numbers, word_columns
from mcalloc.io.quotes import closing_column
from mcalloc.io.table import Options, RawTable, check_shape, quoted, quoted_list, shown_date
from mcalloc.io.vocabulary import (
    ADJUSTED_FIELDS,
    PRICE_FIELDS,
    QUOTE_FIELDS,
    RETURN_FIELDS,
    SYMBOL_NAMES,
    plain,
)

_TICKER_AND_FIELD = re.compile(r"(.+?)[ ._]((?:adj\w*\W+|stock |capital |px_)?[a-z]+)", re.IGNORECASE)
_UNADJUSTED = "Unless these prices are adjusted, the returns miss dividends and splits."


@dataclass(frozen=True, eq=False)
class AssetValues:
    """Numbers by date and asset, and what the file itself says about them."""

    frame: pd.DataFrame
    in_percent: list[str]
    field: str = ""
    is_close: bool = False  # whether the numbers themselves showed the field to be a price


def arrange(table: RawTable, file_stem: str, options: Options, notes: list[str]) -> AssetValues:
    table = _with_times(table)
    dates = parse_dates(table.dates, options.dayfirst, notes)
    if symbol := _symbol_column(table.cells, dates):
        values = _arrange_long(table, dates, symbol, options, notes)
    else:
        values = _arrange_wide(table, dates, file_stem, options, notes)
    frame = values.frame
    if not frame.index.is_monotonic_increasing:
        notes.append("The rows were sorted by date, oldest first.")
        frame = frame.sort_index()
    is_empty = frame.isna().all()
    if is_empty.all():
        raise InputError("there are no numbers beside the dates.")
    if is_empty.any():
        notes.append(f"Columns with no values were left out: {quoted_list(frame.columns[is_empty])}.")
        frame = frame.loc[:, ~is_empty]
    if (is_blank := frame.isna().all(axis="columns")).any():
        notes.append(f"Rows with no value were left out: {is_blank.sum():,}.")
        frame = frame[~is_blank]
    return replace(values, frame=frame)


def _with_times(table: RawTable) -> RawTable:
    """Join a column of times of day to the dates."""
    for name, cell in table.cells.iloc[0].items():
        if not isinstance(cell, float) and TIME_OF_DAY.fullmatch(str(cell).strip()):
            days = table.dates.astype("string").str.strip().str.removesuffix(" 00:00:00")
            if not days.str.contains(":").any():
                times = table.cells[name].astype("string").fillna("")
                return replace(table, dates=days + " " + times, cells=table.cells.drop(columns=name))
    return table


def _symbol_column(cells: pd.DataFrame, dates: pd.DatetimeIndex) -> str | None:
    """The column that names each row's asset, if the table is long."""
    named = _preferred(list(cells.columns), SYMBOL_NAMES)
    dates_repeat = 2 * dates.nunique() <= len(dates) + 1 and dates.has_duplicates
    if named and (dates_repeat or word_columns(cells[[named]])):
        return named
    return next(iter(word_columns(cells)), None) if dates_repeat else None


def _arrange_long(
    table: RawTable, dates: pd.DatetimeIndex, symbol: str, options: Options, notes: list[str]
) -> AssetValues:
    fields = list(table.cells.columns.drop([symbol, *word_columns(table.cells)]))
    field = _choose_field(fields, options, notes)
    notes.append(f"The table is long: each row's asset is in the column {quoted(symbol)}.")
    symbols = table.cells[symbol].astype("category").map(lambda name: str(name).strip(), na_action="ignore")
    if (nameless := symbols.isna() | (symbols == "")).any():
        raise InputError(f"row {nameless.idxmax()} names no asset in the column {quoted(symbol)}.")
    numbers, in_percent = parse_numbers(_without_crsp_codes(table.cells[field], notes).to_frame(), table.decimal, notes)
    keys = pd.MultiIndex.from_arrays([dates, symbols])
    if keys.has_duplicates:
        second = keys.duplicated().argmax()
        date, asset = keys[second]
        raise InputError(
            f"{quoted(asset)} has the date {shown_date(date)} twice, again in row {symbols.index[second]}; remove one."
        )
    check_shape(*keys.levshape)
    assets = _select(list(symbols.unique()), options.columns)
    frame = numbers[field].set_axis(keys).unstack()[assets].set_axis(assets, axis="columns")
    return AssetValues(frame, assets if in_percent else [], field)


def _without_crsp_codes(column: pd.Series, notes: list[str]) -> pd.Series:
    """CRSP gives the reason for a missing return as a letter, or as one of four numbers."""
    if plain(str(column.name)) not in ("ret", "retx"):
        return column
    distinct = column.drop_duplicates()
    is_code = column.isin(distinct[distinct.astype(str).str.fullmatch(r" *([A-Z]|-(66|77|88|99)(\.0*)?) *")])
    if is_code.any():
        notes.append(f"CRSP's codes for a missing return were read as missing: {is_code.sum():,}.")
    return column.mask(is_code)


def _arrange_wide(
    table: RawTable, dates: pd.DatetimeIndex, file_stem: str, options: Options, notes: list[str]
) -> AssetValues:
    if dates.has_duplicates:
        rows = table.cells.index[dates == (date := dates[dates.duplicated()][0])]
        raise InputError(f"the date {shown_date(date)} is in both rows {rows[0]} and {rows[1]}; remove one.")
    names = list(table.cells.columns)
    field, column_of = _asset_columns(names, file_stem, options, notes)
    close = None if field or options.columns else closing_column(table, dates)
    if close:
        field, column_of = close, {file_stem: close}
        notes.append(f"The numbers are quotes of one asset, named after its file, whose close is {quoted(close)}.")
        notes.append(_UNADJUSTED)
    if not (table.is_named or field or options.columns):
        raise InputError(
            f"there is no row of column names above the first date; add one, or choose among {quoted_list(names)} "
            f"with {option('field')} for one asset or {option('columns')} for several.",
            option="field",
        )
    asset_of = {column_of[asset]: asset for asset in _select(list(column_of), options.columns)}
    cells = table.cells[list(asset_of)]
    if options.columns is None and (words := word_columns(cells)):
        notes.append(f"Columns of text were left out: {quoted_list(words)}.")
        cells = cells.drop(columns=words)
    numbers, in_percent = parse_numbers(cells, table.decimal, notes)
    frame = numbers.set_axis(dates).rename(columns=asset_of)
    return AssetValues(frame, [asset_of[name] for name in in_percent], field, bool(close))


def _asset_columns(names: list[str], file_stem: str, options: Options, notes: list[str]) -> tuple[str, dict[str, str]]:
    """The field that is read, if the columns are fields, and the column of each asset."""
    if _are_fields(names):
        field = _choose_field(names, options, notes)
        notes.append(f"The one asset is named {quoted(file_stem)}, after its file.")
        return field, {file_stem: field}
    matches = [match for name in names if (match := _TICKER_AND_FIELD.fullmatch(name))]
    fields = list(dict.fromkeys(match[2] for match in matches))
    is_quotes = _preferred(fields, PRICE_FIELDS) and all(plain(field) in QUOTE_FIELDS for field in fields)
    if is_quotes and len(matches) == len(names):
        field = _choose_field(fields, options, notes)
        column_of = {match[1]: match[0] for match in matches if match[2] == field}
        if lacking := sorted({match[1] for match in matches} - set(column_of)):
            notes.append(f"Assets with no column {quoted(field)} were left out: {quoted_list(lacking)}.")
        return field, column_of
    if options.field is not None:
        return _choose_field(names, options, notes), {file_stem: options.field}
    return "", {name: name for name in names}


def _are_fields(names: list[str]) -> bool:
    """Whether the columns describe one asset. LOW and OPEN are also tickers, so one match is not enough."""
    known = [name for name in names if plain(name) in {*QUOTE_FIELDS, *RETURN_FIELDS}]
    if "volume" in map(plain, names):
        return True
    has_values = _preferred(names, PRICE_FIELDS + RETURN_FIELDS) is not None
    has_size = any(re.search("volume|marketcap", plain(name)) for name in names)
    return has_values and (len(known) == len(names) or ((len(known) >= 3 or has_size) and len(names) <= 20))


def _choose_field(fields: list[str], options: Options, notes: list[str]) -> str:
    field = options.field or _obvious_field(fields, options.kind)
    if field is None or field not in fields:
        raise InputError(
            f"say which column holds the prices or returns: {option('field')} can be {quoted_list(fields)}.",
            option="field",
        )
    notes.append(f"The values are those of the column {quoted(field)}.")
    if plain(field) in PRICE_FIELDS and plain(field) not in ADJUSTED_FIELDS:
        notes.append(_UNADJUSTED)
    return field


def _obvious_field(fields: list[str], kind: str | None) -> str | None:
    if len(fields) == 1:
        return fields[0]
    price, returns = _preferred(fields, PRICE_FIELDS), _preferred(fields, RETURN_FIELDS)
    if kind is not None:
        return price if kind == "price" else returns
    return None if price and returns else price or returns


def _preferred(names: list[str], ranking: tuple[str, ...]) -> str | None:
    by_plain_name = {plain(name): name for name in reversed(names)}
    return next((by_plain_name[known] for known in ranking if known in by_plain_name), None)


def _select(assets: list[str], wanted: list[str] | None) -> list[str]:
    if wanted is None:
        return assets
    if absent := [name for name in wanted if name not in assets]:
        raise InputError(
            f"there is no asset {quoted_list(absent)}; {option('columns')} can name {quoted_list(assets)}.",
            option="columns",
        )
    return wanted
