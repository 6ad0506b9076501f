import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import mcalloc as mc
from mcalloc import io
from mcalloc.cli import main
from mcalloc.cli.config import read_config
from mcalloc.studies.compare.options import OPTIONS

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, make_returns):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("JAX_COMPILATION_CACHE_DIR", "MCALLOC_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    make_returns(120, 4).to_csv("returns.csv", index_label="date")


def test_help_imports_nothing_slow():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mcalloc", "compare", "--help"], capture_output=True, text=True
    )
    assert run.returncode == 0 and "compare" in run.stdout
    assert not {line.split()[-1] for line in run.stderr.splitlines()} & {"jax", "numpy", "pandas", "matplotlib"}


def test_help_names_every_option(capsys):
    with pytest.raises(SystemExit):
        main(["compare", "--help"])
    text = capsys.readouterr().out
    assert all((f"--{name.replace('_', '-')}" if each.has_flag else name) in text for name, each in OPTIONS.items())


def test_compare_takes_a_config_and_flags_override_it(capsys, make_returns):
    make_returns(120, 2).assign(A0=0.2).to_csv("rates.csv", index_label="date")
    Path("plan.toml").write_text(
        'strategies = ["sample"]\nwindows = [60]\n'
        'risk_free = "rates.csv"\nrisk_free_column = "A0"\nrisk_free_unit = "percent"\n'
    )
    assert main(["compare", "returns.csv", "--config", "plan.toml", "--windows", "24"]) == 0
    table = pd.read_csv("comparison/summary.csv").set_index("strategy")
    excess = make_returns(120, 4)[24:].mean(axis="columns") - 0.002
    assert table.loc["1/N", "sharpe"] == pytest.approx(12**0.5 * excess.mean() / excess.std())
    assert "winner" in capsys.readouterr().out


@pytest.mark.slow
def test_a_config_written_for_version_one_still_runs(make_returns):
    make_returns(120, 6).set_axis(["Gold", "Oil", "Coal", "A", "B", "C"], axis="columns").to_csv("returns.csv")
    Path("plans").mkdir()
    (make_returns(120, 2) * 0 + 0.001).set_axis(["SMB", "RF"], axis="columns").to_csv("plans/factors.csv")
    Path("plans/old.toml").write_text(
        """
        windows = [24, 60]
        bounds = [0, 0.3]
        cost_bps = 10
        risk_free = "factors.csv"
        risk_free_column = "RF"
        risk_free_unit = "fraction"
        rebalance = 1.0
        seed = 1.0
        market_weights = { Gold = 1, Oil = 1, Coal = 1, A = 6, B = 4, C = 1 }
        views = [{ portfolio = "A", value = 0.01 }]

        [strategies]
        cautious = "ledoit-wolf"

        [asset_bounds]
        Gold = [0.02, 0.05]

        [groups]
        energy = { members = ["Oil", "Coal"], upper = 0.15 }
        """
    )
    assert main(["compare", "returns.csv", "--config", "plans/old.toml"]) == 0
    weights = pd.read_csv("comparison/weights.csv").query("strategy == 'cautious' and window == 60")
    weights = weights.set_index("asset")["weight"].round(9)
    assert 0.02 <= weights["Gold"] <= 0.05 and weights["Oil"] + weights["Coal"] <= 0.15 + 1e-8
    tables = {"summary", "against_equal_weight", "paths", "trading", "weights"}
    assert tables <= {path.stem for path in Path("comparison").glob("*.csv")}


@pytest.mark.slow
@pytest.mark.parametrize("by_flags", [True, False])
def test_a_mandate_in_files_is_the_same_as_in_python(capsys, make_returns, by_flags):
    returns, factors = make_returns(120, 4), make_returns(120, 2, seed=1).set_axis(["F", "RF"], axis="columns")
    forecasts, targets = returns.rolling(12, 1).mean(), (0 * returns + [0.4, 0.3, 0.2, 0.1])[::12]
    universe = (0 * returns + 1).assign(A3=returns.index.year > 1994)
    by_asset = {"holdings": [0.4, 0.3, 0.2, 0.1], "cost_bps": [5, 10, 20, 40], "benchmark": [0.1, 0.2, 0.3, 0.4]}
    given = {name: pd.Series(values, returns.columns) for name, values in by_asset.items()}
    given |= {"forecasts": forecasts, "universe": universe, "factors": factors}
    Path("plan").mkdir()
    for name, table in (given | {"mine": targets}).items():
        table.to_csv(f"plan/{name}.csv")
    recipe, numbers = "mean-variance+forecast+observed-factors", {"lag": 1, "max_turnover": 0.3, "windows": 24}
    if by_flags:
        flags = [f"--{name.replace('_', '-')}=plan/{name}.csv" for name in given]
        flags += [f"--{name.replace('_', '-')}={value}" for name, value in numbers.items()]
        flags += f"--active-bounds -0.2 0.2 --factor-columns F --strategies {recipe} plan/mine.csv".split()
    else:
        lines = [f'{name} = "{name}.csv"' for name in given if name != "factors"]
        lines += [f"{name} = {value}" for name, value in numbers.items()]
        lines += ['factors = {path = "factors.csv", columns = ["F"]}', f'strategies = ["{recipe}", "mine.csv"]']
        Path("plan/all.toml").write_text("\n".join([*lines, "active_bounds = [-0.2, 0.2]"]))
        flags = ["--config", "plan/all.toml"]
    assert main(["compare", "returns.csv", *flags]) == 0
    assert "To move from your holdings" in capsys.readouterr().out

    index = given["benchmark"]
    rule = mc.MeanVariance(5, max_turnover=0.3, benchmark=index, active_bounds=(-0.2, 0.2))
    strategy = mc.Strategy(rule, mc.PlugIn(mc.Forecast(mc.Dated(forecasts)), mc.FactorModel(factors=factors[["F"]])))
    settings = {"cost_bps": given["cost_bps"], "universe": universe, "benchmark": index, "lag": 1}
    expected = mc.backtest(returns, {recipe: strategy, "mine": targets}, 24, **settings).summary().set_index("strategy")
    table, columns = pd.read_csv("comparison/summary.csv").set_index("strategy"), ["sharpe", "costs", "tracking_error"]
    pd.testing.assert_frame_equal(table.loc[expected.index, columns], expected[columns])


def test_a_config_describes_groups_and_views():
    Path("plan.toml").write_text(
        'groups.some = {members = ["A0", "A1"], upper = 0.3}\nviews = [{portfolio = "A0", value = 0.01}]\n'
    )
    options = read_config(Path("plan.toml"))
    assert (options["groups"]["some"].upper, options["views"][0].value) == (0.3, 0.01)


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("compare absent.csv", "", "absent.csv"),
        ("compare returns.csv --columns Z", "", "--columns can name"),
        ("compare returns.csv --columns A0", "", "at least two assets"),
        ("compare returns.csv --cost-bps -1", "", "--cost-bps"),
        ("compare returns.csv --bounds 0 0.1", "", "bound"),
        ("compare returns.csv --risk-free returns.csv", "", "--risk-free-column"),
        ("compare returns.csv --holdings absent.csv", "", "absent.csv"),
        ("compare returns.csv --strategies forecast", "", "needs --forecasts"),
        ("compare returns.csv --benchmark plan.toml", "", "plan.toml"),
        ("compare returns.csv --active", "", "--active needs weights by asset as --benchmark"),
        ("compare absent.csv --out returns.csv", "", "cannot be written"),
        ("compare returns.csv --config plan.toml", "window = 3", "did you mean 'windows'"),
        ("compare returns.csv --config plan.toml", 'long_only = "no"', "true or false"),
        ("compare returns.csv --config plan.toml", 'groups.a = {members = ["A0"], cap = 1}', "'cap'"),
        ("compare returns.csv --config plan.toml", "windows = [", "plan.toml"),
        ("study --data absent", "", "does not exist"),
        ("study --reps 0", "", "--reps"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(capsys, arguments, config, message):
    Path("plan.toml").write_text(config)
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and "unexpected" not in line
    assert sorted(path.name for path in Path().iterdir()) == ["plan.toml", "returns.csv"]


def test_advice_names_flags_but_leaves_the_users_words(capsys):
    assert main(["compare", "returns.csv", "--columns", "cost_bps", "kind='log'"]) == 1
    message = capsys.readouterr().err
    assert "cost_bps" in message and "kind='log'" in message and "--columns can name" in message


def test_fetch_says_how_to_use_the_panels(monkeypatch, capsys):
    monkeypatch.setattr(io, "fetch_panels", lambda folder: [folder / "one.csv"])
    assert main(["fetch", "--out", "here"]) == 0
    assert "mcalloc study --data here" in capsys.readouterr().out


@pytest.mark.slow
@posix_only
def test_ctrl_c_is_quiet_and_writes_nothing():
    # A background job inherits an ignored SIGINT, so put back what a terminal would give.
    code = "import signal, mcalloc.cli as cli; signal.signal(signal.SIGINT, signal.default_int_handler); cli.main()"
    with subprocess.Popen([sys.executable, "-c", code, "study"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        _, errors = run.communicate()
    assert run.returncode == -signal.SIGINT and b"Traceback" not in errors
    assert not Path("results").exists()
