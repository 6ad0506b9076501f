"""Numbers as people and programs write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mcalloc.errors import InputError, option
from mcalloc.io.table import quoted

MISSING_MARKS = ["", ".", "-", "--", "–", "—", "NA", "N/A", "n/a", "na", "n.a.", "NaN", "nan", "<NA>", "None"]
MISSING_MARKS += ["null", "NULL", "#N/A", "#N/A N/A", "#NV"]
_FRENCH_MISSING = (-99.99, -999.0)

_DECORATION = "[%$€£¥ \t\u00a0\u202f\u2009'’]"
_NUMBER_LIKE = r"^\W*\d|\d[.,]\d"
_NUMBER = {
    ".": r"[-+]?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    ",": r"[-+]?(?:(?:[1-9][0-9]{0,2}(?:\.[0-9]{3})+|[0-9]+)(?:,[0-9]*)?|,[0-9]+)(?:[eE][-+]?[0-9]+)?",
}


def looks_like_number(cell: str) -> bool:
    bare = _bare(cell)
    return any(re.fullmatch(pattern, bare) for pattern in _NUMBER.values())


def infer_decimal(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that most of the cells need. `1,234` fits both marks, and so settles nothing."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for cell in cells:
        marks = [mark for mark, pattern in _NUMBER.items() if re.fullmatch(pattern, _bare(cell))]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and ("," in cell or ("." in cell and separator != ",")):
            doubtful = doubtful or cell
    if doubtful and not any(votes.values()):
        raise InputError(
            f"{quoted(doubtful)} could hold decimals or thousands; name the mark with {option('decimal')}.",
            option="decimal",
        )
    return "," if votes[","] > votes["."] else "."


def word_columns(cells: pd.DataFrame) -> list[str]:
    """The columns that are all labels or remarks, as opposed to numbers of which some are mistyped."""
    texts = {name: _as_text(cells[name].drop_duplicates()).dropna() for name in _text_columns(cells)}
    return [name for name, text in texts.items() if len(text) and not text.str.contains(_NUMBER_LIKE).any()]


def parse_numbers(cells: pd.DataFrame, decimal: str, notes: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The cells as floats, and the names of the columns whose numbers carry a percent sign."""
    numbers = cells.copy(deep=False)
    in_percent = []
    for name in _text_columns(cells):
        text = _as_text(cells[name])
        numbers[name] = _parse_text(text, decimal)
        if _has_percent_signs(text, numbers[name]):
            in_percent.append(name)
    values = numbers.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if (infinite := np.isinf(values)).any():
        row, position = np.argwhere(infinite)[0]
        raise _bad_cell(cells.iloc[:, position], cells.index[row], "is not a finite number")
    if (coded := np.isin(values, _FRENCH_MISSING)).any():
        values[coded] = np.nan
        notes.append(f"Cells of -99.99 or -999 were read as missing: {coded.sum():,}.")
    return pd.DataFrame(values, index=cells.index, columns=cells.columns, copy=False), in_percent


def _parse_text(text: pd.Series, decimal: str) -> pd.Series:
    # Accountants put losses in brackets.
    bare = text.str.replace(_DECORATION, "", regex=True).str.replace("−", "-")
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    if (wrong := text.notna() & ~bare.str.fullmatch(_NUMBER[decimal], na=False)).any():
        row = wrong.idxmax()
        if looks_like_number(text[row]):
            raise _bad_cell(text, row, f"does not fit {option('decimal', decimal)}", settled_by="decimal")
        raise _bad_cell(text, row, "is not a number")
    thousands = "," if decimal == "." else "."
    return bare.str.replace(thousands, "").str.replace(",", ".").astype("Float64")


def _has_percent_signs(text: pd.Series, numbers: pd.Series) -> bool:
    signed = text.str.contains("%", na=False)
    unsigned = ~signed & ~numbers.fillna(0).isin([0, *_FRENCH_MISSING])
    if signed.any() and unsigned.any():
        odd = signed if signed.sum() < unsigned.sum() else unsigned
        raise _bad_cell(text, odd.idxmax(), "differs from the rest of its column in having a % sign or not")
    return bool(signed.any())


def _bare(cell: str) -> str:
    return re.sub(_DECORATION, "", cell).replace("−", "-").strip("()")


def _text_columns(cells: pd.DataFrame) -> list[str]:
    return [name for name, dtype in cells.dtypes.items() if dtype.kind not in "fiu"]


def _as_text(column: pd.Series) -> pd.Series:
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text.isin(MISSING_MARKS))


def _bad_cell(column: pd.Series, row: object, fault: str, settled_by: str | None = None) -> InputError:
    return InputError(
        f"{quoted(column[row])} in row {row}, column {quoted(column.name)}, {fault}; correct it, or empty "
        "the cell if the value is missing.",
        option=settled_by,
    )
