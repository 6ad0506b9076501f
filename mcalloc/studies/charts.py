"""The few kinds of chart that results draw. Matplotlib loads on the first one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcalloc.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#999999")
_MARKERS = "os^DvPX*"
_MOST_LABELS = 60
_MOST_LINES_NAMED = 24  # beyond this, styles repeat


def literal(text: Any) -> str:
    """Text that Matplotlib shows as it is, and does not read as a formula."""
    return str(text).replace("$", r"\$")


def lines(
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str,
    ax: "Axes | None" = None,
    *,
    error: str | None = None,
    band: tuple[str, str] | None = None,
    log: str = "",
    labels: tuple[str, str] | None = None,
    ordered: bool = True,
    legend: bool = True,
) -> "Axes":
    """A line for each value of column `by`, with bars of two `error`s or a `band` between two columns."""
    ax, handles, names = _axes(ax, labels or (x, y)), [], []
    for number, (name, rows) in enumerate(table.groupby(by, sort=False)):
        rows = rows.sort_values(x) if ordered else rows
        colour, turn = COLOURS[number % len(COLOURS)], number // len(COLOURS)
        marker, width = (_MARKERS[number % len(_MARKERS)], 1.4) if len(rows) <= 30 else (None, 1.0)
        style = {"marker": marker, "markersize": 4, "linewidth": width, "linestyle": ("-", "--", ":")[turn % 3]}
        handles += ax.plot(rows[x], rows[y], color=colour, **style)  # type: ignore[arg-type]
        names.append(literal(name))
        if error:
            ax.vlines(rows[x], rows[y] - 2 * rows[error], rows[y] + 2 * rows[error], color=colour)
        if band:
            ax.fill_between(rows[x], rows[band[0]], rows[band[1]], color=colour, alpha=0.2, linewidth=0)
    for axis, column, set_scale in ((ax.xaxis, x, ax.set_xscale), (ax.yaxis, y, ax.set_yscale)):
        if axis.axis_name in log and table[column].min() > 0:
            set_scale("log")
            _plain_numbers(axis, table[column].dropna().unique(), at_values=axis is ax.xaxis)
    if legend and 1 < len(names) <= _MOST_LINES_NAMED:
        ax.legend(handles, names, frameon=False, fontsize="small")
    return ax


def against_axis(
    table: pd.DataFrame,
    x: str,
    y: str,
    settings: list[str],
    name: str,
    ax: "Axes | None" = None,
    *,
    error: str | None = None,
    label: str | None = None,
) -> "Axes":
    """Column `y` against a grid's axis `x`, with a line for each combination of the other `settings` that vary.

    A row with no `x`, such as a benchmark beside the grid, is a level line under the label in column `name`.
    """
    others = [column for column in settings if column != x and table[column].nunique() > 1]
    on_grid, rows = table[x].notna(), table.to_dict("records")
    places = table.loc[on_grid, x].infer_objects()
    numeric = pd.api.types.is_numeric_dtype(places) and not pd.api.types.is_bool_dtype(places)
    places = places if numeric else places.map(literal)
    ends = [places.min(), places.max()] if numeric else places.unique()[[0, -1]]
    points = []
    for number, (row, has_place) in enumerate(zip(rows, on_grid, strict=True)):
        words = [f"{key}={_short(row[key])}" for key in others if row[key] is not None and row[key] == row[key]]
        line = ", ".join(words if has_place else [str(row[name]), *words]) or "grid"
        for place in [places[table.index[number]]] if has_place else ends:
            points.append({"line": line, "x": place, "y": row[y], "error": row[error] if error else np.nan})
    wide = numeric and ends[0] > 0 and ends[1] > 50 * ends[0] and places.median() < 0.2 * ends[1]
    options: dict[str, Any] = {"log": "x" if wide else "", "labels": (x, label or y), "ordered": numeric}
    return lines(pd.DataFrame(points), "x", "y", "line", ax, error="error" if error else None, **options)


def intervals(
    table: pd.DataFrame,
    label: str,
    value: str,
    low: str,
    high: str,
    ax: "Axes | None" = None,
    *,
    axis_label: str = "",
    faint: Any = False,
) -> "Axes":
    """A dot and a range for each row, top down. Rows where `faint` is true are grey."""
    ax, places = _axes(ax, (axis_label or value, "")), np.arange(len(table))
    colours = np.where(np.broadcast_to(faint, len(table)), COLOURS[-1], COLOURS[1]).tolist()
    ax.hlines(places, table[low], table[high], color=colours)
    ax.scatter(table[value], places, s=16, color=colours)
    if len(table) <= _MOST_LABELS:
        ax.set_yticks(places, [literal(name) for name in table[label]], fontsize="small")
    ax.set_ylim(len(table) - 0.5, -0.5)
    return ax


def bars(table: pd.DataFrame, ax: "Axes | None" = None, *, axis_label: str = "") -> "Axes":
    """A cluster of bars for each row, top down, with one bar for each column."""
    ax, places, height = _axes(ax, (axis_label, "")), np.arange(len(table)), 0.8 / table.shape[1]
    handles = [
        ax.barh(places - 0.4 + height * (number + 0.5), values, height, color=COLOURS[number % len(COLOURS)])
        for number, values in enumerate(table.to_numpy(float).T)
    ]
    ax.set_yticks(places, [literal(name) for name in table.index], fontsize="small")
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(False, axis="y")
    if len(handles) > 1:
        names = [literal(name) for name in table.columns]
        # Above the axes, since bars can fill them.
        ax.legend(handles, names, frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def points(table: pd.DataFrame, x: str, y: str, label: str, ax: "Axes | None" = None) -> "Axes":
    ax = _axes(ax, (x, y))
    ax.plot(table[x], table[y], "o", color=COLOURS[1], markersize=4)
    if len(table) <= _MOST_LABELS:
        for name, *place in zip(table[label], table[x], table[y], strict=True):
            ax.annotate(literal(name), (place[0], place[1]), (3, 3), textcoords="offset points", fontsize="x-small")
    return ax


def histograms(draws: Mapping[str, np.ndarray], axis_label: str, ax: "Axes | None" = None) -> "Axes":
    ax = _axes(ax, (axis_label, "density"))
    low, high = np.quantile(np.concatenate(list(draws.values())), [0.0005, 0.9995])
    edges = np.linspace(low, high, 51)
    handles = [
        ax.stairs(np.histogram(values, edges, density=True)[0], edges, color=colour, linewidth=1.4)
        for values, colour in zip(draws.values(), COLOURS, strict=False)
    ]
    ax.legend(handles, [literal(name) for name in draws], frameon=False, fontsize="small")
    return ax


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _axes(ax: "Axes | None", labels: tuple[str, str]) -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
    elif not hasattr(ax, "spines"):
        raise InputError(f"plot's first argument is a Matplotlib Axes, not {ax!r}: choose what to draw by keyword")
    ax.set(xlabel=literal(labels[0]), ylabel=literal(labels[1]), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.9")
    return ax


def _plain_numbers(axis: Any, values: np.ndarray, *, at_values: bool) -> None:
    """Label a logarithmic axis 0.1, 0.2, 0.5, not with powers of ten."""
    from matplotlib import ticker

    span = values.max() / values.min()
    if at_values and len(values) <= 10:
        axis.set_major_locator(ticker.FixedLocator(list(values)))
    else:
        axis.set_major_locator(
            ticker.AutoLocator() if span < 5 else ticker.LogLocator(subs=(1, 2, 5) if span < 1e3 else (1,))
        )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
