import contextlib
import io
import os
from pathlib import Path

import pandas as pd
import pytest

from mcalloc.cli import main
from mcalloc.io import load_panels

METHODS = {
    "sample": "sample",
    "ledoit_wolf": "Ledoit-Wolf",
    "schafer_strimmer": "Schäfer-Strimmer",
    "schafer_strimmer_correlation": "Schäfer-Strimmer",
    "schafer_strimmer_variance": "Schäfer-Strimmer variances",
    "constant_correlation_simple": "constant correlation (simple)",
    "james_stein": "James-Stein mean",
    "bayes": "Bayes",
    "1/N": "1/N",
}
# The files and column that hold each figure of a backtest, and the factor to percent.
BACKTESTS = {
    "min_variance_volatility_per_period": (["window_sweep", "many_assets"], "notebook_volatility_per_period", 100),
    "min_variance_turnover": (["window_sweep", "many_assets"], "notebook_turnover", 1),
    "mean_variance_sharpe_annual": (["mean_variance"], "notebook_sharpe", 1),
    "mean_variance_volatility_annual": (["mean_variance"], "notebook_volatility", 100),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """One run of the command: on the study panels if MCALLOC_DATA names them, and else on the bundled ones."""
    folder, printed = tmp_path_factory.mktemp("study"), io.StringIO()
    with contextlib.redirect_stdout(printed):
        assert main(["study", "--out", str(folder)]) == 0
    return folder, {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}, printed.getvalue()


def found(tables, row):
    method = METHODS[row.method]
    if row.quantity in BACKTESTS:
        files, column, scale = BACKTESTS[row.quantity]
        table = pd.concat(tables[name] for name in files).set_index(["panel", "window", "strategy"])
        return scale * table.loc[(row.panel, row.window, method), column]
    if file := {"intensity": "intensities", "condition_number": "conditioning"}.get(row.quantity):
        return tables[file].set_index(["panel", "window"]).loc[(row.panel, row.window), method]
    column, asset = row.quantity.rsplit("_", 1)
    return tables["posterior"].set_index(["panel", "asset"]).loc[(row.panel, asset), column]


# One test, so that parallel workers do not each run the study.
def test_the_study_writes_a_whole_report_with_the_known_answers(study, request):
    folder, tables, printed = study
    page = (folder / "report.html").read_text("utf-8")
    assert page.count('src="data:image/png') == len(list(folder.glob("*.png"))) == 9
    assert page.count("<table>") == len(tables) == 13
    assert "http" not in page.replace("http-equiv", "").split("base64,")[0]
    assert "nan" not in printed.split()

    panels = load_panels(Path(data) if (data := os.environ.get("MCALLOC_DATA")) else None)
    assert set(tables["window_sweep"]["panel"]) == {panels.sectors.name}
    assert set(tables["mean_variance"]["panel"]) == {panels.stocks.name, panels.industries.name}

    cost = tables["opportunity_cost"].set_index("n_obs").loc[40]
    assert cost["sample_cost"] == pytest.approx(0.954084, abs=4 * cost["sample_std_error"])
    assert cost["bayes_cost"] == pytest.approx(0.14512, abs=4 * cost["bayes_std_error"] + 0.00015)
    assert "The samplers agree" in page
    assert "Ledoit-Wolf is better than the sample at 20 periods, but worse than the sample at 40 and 80" in page

    if not panels.bundled:
        expected = request.getfixturevalue("shared_table")("../../expected/study.csv")
        values = [found(tables, row) for row in expected.itertuples()]
        assert values == pytest.approx(expected["value"].tolist(), rel=1e-8)
