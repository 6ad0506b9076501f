"""The manual's examples run as written."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import mcalloc as mc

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


@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize("page", [page for page in PAGES if code_in(page)], ids=lambda page: page.name)
def test_pages_run(page):
    names = {}
    exec(compile(code_in(page), page.name, "exec"), names)
    assert names.get("mc") is mc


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


def test_the_api_page_names_every_export():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in mc.__all__ if not re.search(rf"`{name}\b", page)] == []
