import contextlib
import io
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.cli import main
from mcalloc.io import load_panels
from mcalloc.report.study.shrinkage import _verdict

# The whole command runs once for this file.
pytestmark = pytest.mark.slow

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


def test_the_report_is_whole_and_self_contained(study):
    folder, tables, printed = study
    page = (folder / "report.html").read_text("utf-8")
    assert page.count('src="data:image/png') == len(list(folder.glob("*.png"))) == 10
    assert page.count("<table>") == len(tables) == 14
    assert "http" not in re.sub(r"base64,[A-Za-z0-9+/=]*|http-equiv", "", page)
    assert "nan" not in printed.split() and "padding" not in printed

    panels = load_panels(Path(data) if (data := os.environ.get("MCALLOC_DATA")) else None)
    assert set(tables["window_sweep"]["panel"]) == {panels.sectors.name}
    assert set(tables["mean_variance"]["panel"]) == {panels.stocks.name, panels.industries.name}


def test_the_simulations_give_the_known_answers(study):
    _, tables, _ = study
    cost = tables["opportunity_cost"].set_index("n_obs").loc[40]
    assert cost["sample_cost"] == pytest.approx(0.954084, abs=4 * cost["sample_std_error"])
    assert cost["bayes_cost"] == pytest.approx(0.14512, abs=4 * cost["bayes_std_error"] + 0.00015)

    losses = tables["covariance_loss"].query("loss == 'min_variance'").set_index(["estimator", "n_obs"])
    for n_obs, shrunk in {20: 1.80, 40: 1.36, 80: 1.16}.items():
        for name, expected in {"sample": (n_obs - 2) / (n_obs - 11), "Ledoit-Wolf": shrunk}.items():
            loss = losses.loc[name, n_obs]
            assert loss["value"] == pytest.approx(expected, abs=4.5 * loss["std_error"] + 0.005)

    gibbs = tables["gibbs"]
    for route in ("direct", "gibbs"):
        assert ((gibbs[route] - gibbs["exact"]).abs() < 4.5 * gibbs[f"{route}_std_error"]).all()


def test_the_rules_with_cash_are_set_against_the_exact_cost_of_the_sample_rule(study):
    table = study[1]["rules_for_error"].set_index(["strategy", "n_obs"])
    market = mc.GaussianMarket.equicorrelated(8, correlation=0.5, volatility=(1, 4), mean_scale=0.6)
    squared_sharpe, t, n = market.mean @ np.linalg.solve(market.cov, market.mean), 80, 8
    c = (t - n - 1) * (t - n - 4) / (t * (t - 2))
    exact = squared_sharpe * (1 - t / (t - n - 2) * (2 - 1 / c)) + n / (c * (t - n - 2))
    assert table.loc[("sample", t), "cost"] == pytest.approx(exact, abs=4 * table.loc[("sample", t), "std_error"])
    gaps = (table["less_sample"] / table["paired_std_error"]).xs(t, level="n_obs")
    assert (gaps[["Kan-Zhou", "Tu-Zhou", "Bayes", "1/N"]] < -4).all() and gaps["resampled"] > 4


def test_the_words_follow_the_table():
    gaps = pd.DataFrame({"n_obs": [20, 40, 80, 160], "less_sample": [-3, 1, 3, 4], "paired_std_error": 1})
    better, unclear, worse = _verdict(gaps).split(", but ")
    assert better.startswith("better") and "20" in better
    assert unclear.startswith("not clearly") and "40" in unclear
    assert worse.startswith("worse") and "80 and 160" in worse


def test_the_notebooks_figures_are_reproduced(shared_table, study):
    expected = shared_table("../../expected/study.csv")
    values = [found(study[1], row) for row in expected.itertuples()]
    assert values == pytest.approx(expected["value"].tolist(), rel=1e-8)
