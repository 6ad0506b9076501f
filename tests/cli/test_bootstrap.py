import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def bootstrap(tmp_path):
    """The module as it would be in another checkout."""
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "scripts" / "bootstrap.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_requirements_are_checked_by_version(bootstrap):
    assert bootstrap.is_met("pytest>=8,!=7.1")
    assert not any(map(bootstrap.is_met, ["pytest>=999", f"pytest!={pytest.__version__}", "no-such-package"]))


def test_it_installs_again_only_when_it_must(bootstrap, monkeypatch):
    installs, interrupted = [], []

    def run(command, **_):
        if "install" in command:
            installs.append(command[-1])
            if interrupted:
                raise interrupted.pop()
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", run)
    bootstrap._PYTHON.parent.mkdir(parents=True)
    bootstrap._PYTHON.touch()
    for extras in [(), (), ("test",), ("test",), ()]:
        bootstrap._install(extras)
    assert installs == [".", ".[test]"]

    (bootstrap.ROOT / "pyproject.toml").write_text("changed")
    interrupted.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        bootstrap._install(())
    bootstrap._install(())
    assert installs == [".", ".[test]", ".", "."]
