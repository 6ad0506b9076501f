"""Files of settings by asset, such as holdings, costs, forecasts and target weights. Nothing in them is a return."""

import os
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mcalloc.errors import InputError
from mcalloc.io.dates import parse_dates
from mcalloc.io.formats import load_cells

_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def read_by_asset(path: Path, assets: Sequence[Hashable], dayfirst: bool | None = None) -> pd.Series | pd.DataFrame:
    """A value for each asset, from two columns or two rows, or a frame with dates down and assets across.

    Names that are not among `assets` are kept, so that whatever uses the result can refuse them by name.
    """
    try:
        return _arranged(load_cells(path), {str(asset): asset for asset in assets}, dayfirst)
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror})") from error
    except (ValueError, IndexError) as error:
        cause = "save the file as UTF-8" if getattr(error, "option", None) == "encoding" else error
        raise InputError(f"{path}: {cause}") from error


def names_assets(path: Path, assets: Sequence[Hashable]) -> bool:
    """Whether a file is laid out by asset, with several in its first row or one in its first column."""
    try:
        cells = load_cells(path)
    except (InputError, OSError):  # such as a vendor's preamble, which `read_returns` can read or explain
        return False
    names = set(map(str, assets))
    return not cells.empty and bool(cells.iloc[0].isin(names).sum() > 1 or cells.iloc[:, 0].isin(names).any())


def _arranged(cells: pd.DataFrame, assets: dict[str, Hashable], dayfirst: bool | None) -> pd.Series | pd.DataFrame:
    across, down = cells.iloc[0, 1:].isin(assets).any(), cells.iloc[:, 0].isin(assets).any()
    if not across and not down:
        raise InputError(f"neither its first row nor its first column names an asset, such as {next(iter(assets))!r}")
    if across and not down:
        dates = parse_dates(cells.iloc[1:, 0], dayfirst, [])
        names = [assets.get(name, name) for name in cells.iloc[0, 1:]]
        return pd.DataFrame(_numbers(cells.iloc[1:, 1:]), dates, names).sort_index(kind="stable")
    cells = cells.T if across else cells
    header = cells.iloc[0].str.lower().tolist()
    if cells.shape[1] != 2 and "weight" not in header[1:]:
        raise InputError("give a column of assets and one of values, or name the column of values 'weight'")
    cells = cells.iloc[:, [0, 1 if cells.shape[1] == 2 else header.index("weight", 1)]]
    # An unknown name beside a number is a mistake to report, and not a header.
    name, value = cells.iloc[0]
    has_header = not name or (name not in assets and not re.fullmatch(r"[-+.\de%]+", value))
    cells = cells.iloc[int(has_header) :]
    if (repeated := cells.iloc[:, 0].duplicated()).any():
        raise InputError(f"{cells.iloc[:, 0][repeated].iloc[0]!r} is listed twice")
    names = pd.Index([assets.get(name, name) for name in cells.iloc[:, 0]])
    return pd.Series(_numbers(cells.iloc[:, 1:])[:, 0], names).dropna()


def _numbers(cells: pd.DataFrame) -> Any:
    codes, distinct = pd.factorize(cells.to_numpy().ravel())
    text = pd.Series(distinct, dtype=str).str.lower().replace(_WORDS)
    numbers = pd.to_numeric(text.str.removesuffix("%"), errors="coerce") / (1 + 99 * text.str.endswith("%"))
    if (unread := numbers.isna() & ~text.isin(["", "na", "nan"])).any():
        raise InputError(f"{distinct[unread.argmax()]!r} is not a number")
    return numbers.to_numpy(float)[codes].reshape(cells.shape)
