"""The manual's examples run as written."""

import ast
import re
import runpy
import sys
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.studies.result import Result

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S))


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    returns = mc.load_panels().sectors.returns
    returns.to_csv(tmp_path / "returns.csv")
    prices = 100 * (1 + returns).cumprod()
    prices.iloc[:400, 0] = np.nan
    prices.to_csv(tmp_path / "prices.csv")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


def results_of(page):
    """The value of each bare expression on a page, as a notebook would show it, and of each name that it sets."""
    names, shown = {"__name__": "manual"}, []
    names["print"] = lambda *values, **_: shown.extend(values)
    for statement in ast.parse(code_in(page)).body:
        if isinstance(statement, ast.Expr):
            shown.append(eval(compile(ast.Expression(statement.value), page.name, "eval"), names))
        else:
            exec(compile(ast.Module([statement], []), page.name, "exec"), names)
    return [*shown, *names.values()]


def figures_in(result):
    if isinstance(result, pd.Series | pd.DataFrame):
        return pd.DataFrame(result).select_dtypes("floating").to_numpy(float)
    is_array = isinstance(result, np.ndarray | jax.Array) and jax.dtypes.issubdtype(result.dtype, np.floating)
    return np.asarray(result) if is_array or isinstance(result, float) else np.empty(0)


@pytest.mark.slow
@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.name == "README.md" else pytest.mark.slow)
        for page in PAGES
        if code_in(page)
    ],
)
def test_pages_run_and_give_figures(page):
    results = results_of(page)
    # Results are lazy, so showing them is part of running them.
    assert all(repr(result) for result in results)
    tables = [result._preview() for result in results if isinstance(result, Result)]
    for table in tables:
        assert len(table), "an example has an empty summary"
    for figures in map(figures_in, [*results, *tables]):
        assert not figures.size or np.isfinite(figures).any(), "an example gives nothing but NaN"


@pytest.mark.slow
@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("choose_a_strategy.py", r"(?s)tied_with_best.*Largest weights today"),
        ("mandate.py", r"(?s)information_ratio.*Turnover 1?\d\.\d%.*risk_contribution"),
        ("own_question.py", r"(?s)shortfall.*Least shortfall at 120 periods: a=0\.[6-8]"),
        ("own_estimator.py", r"winsorised +60 +-?\d"),
        ("regimes.py", r"(?s)long-run volatility.*half-life 10"),
        ("differentiate.py", r"intensity 0\.5 -> 0\.[01].*float32"),
    ],
)
def test_examples_run(script, expected, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "prices.csv"])
    runpy.run_path(str(ROOT / "docs" / "examples" / script))
    assert re.search(expected, capsys.readouterr().out)


def test_links_lead_somewhere():
    links = [
        (page, target) for page in PAGES for target in re.findall(r"]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []


def test_links_to_sections_find_their_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = [
        (page.parent / (target or page.name), anchor)
        for page in PAGES
        for target, anchor in re.findall(r"]\((?!http)([^)#]*)#([^)]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []


def test_the_api_page_names_every_export():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in mc.__all__ if not re.search(rf"`{name}\b", page)] == []
