import inspect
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
        [sys.executable, "-X", "importtime", "-m", "mcalloc", "--help"], capture_output=True, text=True
    )
    assert run.returncode == 0 and "compare" in run.stdout
    assert not {line.split()[-1] for line in run.stderr.splitlines()} & {"jax", "numpy", "pandas", "matplotlib"}


def test_every_keyword_of_the_reader_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        main(["compare", "--help"])
    text = capsys.readouterr().out
    for name in list(inspect.signature(mc.read_returns).parameters)[1:]:
        assert name in OPTIONS and f"--{name.replace('_', '-')}" in text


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
