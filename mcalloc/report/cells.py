"""How values are written: rounded for readers, and whole but inert for spreadsheets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

# By how a column's name ends. The first match holds.
_FORMATS = {
    ("volatility", "volatility_diff", "annual_mean", "drawdown", "weight", "reduction", "change"): "{:.1%}",
    ("per_period", "per_year", "costs", "certainty_equivalent"): "{:.2%}",
    ("sharpe", "sharpe_diff", "turnover", "leverage", "assets_to_periods"): "{:.2f}",
    ("_p", "p_adjusted", "p_against_best", "r_hat", "intensity", "inflation"): "{:.3f}",
    ("std_error",): "{:.2g}",
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(frame: pd.DataFrame, formats: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Every cell and heading as a reader sees it."""
    columns = {}
    for name, column in frame.items():
        usual = next((form for endings, form in _FORMATS.items() if str(name).endswith(endings)), None)
        form = (formats or {}).get(name, usual)
        columns[str(name).replace("_", " ")] = [shown(value, form) for value in column]
    return pd.DataFrame(columns)


def shown(value: Any, form: str | None = None) -> str:
    if value is pd.NA or value is pd.NaT or value is None:
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        if np.isnan(value):
            return "–"
        text = (form or ("{:,.0f}" if abs(value) >= 100 else "{:#.3g}")).format(value)
        return text.lstrip("+-") if not text.strip("+-0.%") else text
    if isinstance(value, pd.Timestamp):
        return str(value.date() if value == value.normalize() else value)
    return str(value)


def as_csv(frame: pd.DataFrame) -> bytes:
    """An apostrophe goes before text that a spreadsheet would run. Excel needs the byte-order mark to read UTF-8."""
    inert = frame.apply(lambda column: column.map(_inert) if column.dtype.kind == "O" else column)
    return inert.rename(columns=_inert).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
