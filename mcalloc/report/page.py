"""A report as one self-contained page, and as files."""

import base64

import jinja2

from mcalloc.report.cells import as_csv
from mcalloc.report.document import Figure, Report, ReportTable

PAGE = "report.html"


def as_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests |= {"table": lambda x: isinstance(x, ReportTable), "figure": lambda x: isinstance(x, Figure)}
    environment.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "alignments": _alignments}
    return environment.get_template("page.html").render(report=report)


def as_files(report: Report) -> dict[str, bytes]:
    files = {f"{table.name}.csv": as_csv(table.frame) for table in report.tables}
    files |= {f"{figure.name}.png": figure.png for section in report.sections for figure in section.figures}
    return files | {PAGE: as_html(report).encode()}


def _alignments(table: ReportTable) -> list[str]:
    return ["number" if dtype.kind in "fiu" else "text" for dtype in table.shown.dtypes]
