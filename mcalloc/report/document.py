"""What a report is made of: sections of paragraphs, lists, tables and figures."""

import dataclasses
import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from mcalloc.report.cells import as_text

_DOTS_PER_INCH = 120


@dataclasses.dataclass(frozen=True, eq=False)
class ReportTable:
    """`frame` goes to `name`.csv at full precision. Readers see `excerpt`, if there is one.

    `formats` maps a column to a format string such as "{:.1%}". Other columns are written by how their names end.
    """

    name: str
    caption: str
    frame: pd.DataFrame
    excerpt: pd.DataFrame | None = None
    formats: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def shown(self) -> pd.DataFrame:
        return self.frame if self.excerpt is None else self.excerpt

    @functools.cached_property
    def text(self) -> pd.DataFrame:
        return as_text(self.shown, self.formats)


@dataclasses.dataclass(frozen=True, eq=False)
class Figure:
    """Charts side by side, each drawn by a function of its Matplotlib axes."""

    name: str
    caption: str
    charts: Sequence[Callable[[Any], Any]]
    height: float = 3.7

    @functools.cached_property
    def png(self) -> bytes:
        from matplotlib import figure
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        drawing = figure.Figure((9, self.height), _DOTS_PER_INCH, layout="constrained")
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            # A name in a script that the font lacks is still whole in the tables.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            for ax, draw in zip(drawing.subplots(1, len(self.charts), squeeze=False)[0], self.charts, strict=True):
                draw(ax)
            FigureCanvasAgg(drawing).print_png(buffer, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()


Part = str | list[str] | ReportTable | Figure


@dataclasses.dataclass(frozen=True, eq=False)
class Section:
    """`finding` is the section in a sentence, for the top of the report."""

    title: str
    parts: Sequence[Part]
    finding: str = ""

    @property
    def tables(self) -> list[ReportTable]:
        return [part for part in self.parts if isinstance(part, ReportTable)]

    @property
    def figures(self) -> list[Figure]:
        return [part for part in self.parts if isinstance(part, Figure)]


@dataclasses.dataclass(frozen=True, eq=False)
class Report:
    """`brief` is the first screen: a few parts, each under a short heading."""

    title: str
    lead: str
    sections: Sequence[Section]
    brief: Mapping[str, Part] = dataclasses.field(default_factory=dict)

    @property
    def tables(self) -> list[ReportTable]:
        return Section(self.title, list(self.brief.values())).tables + [t for s in self.sections for t in s.tables]
