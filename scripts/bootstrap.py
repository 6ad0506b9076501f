"""Gives the scripts an interpreter that has the project's dependencies. Uses only the standard library."""

import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
_STAMP = VENV / "mcalloc-installed"


def prepare(*extras: str) -> None:
    """Return if this interpreter will do. Otherwise run the script again in .venv, and exit."""
    if sys.version_info < (3, 14):
        sys.exit("mcalloc needs Python 3.14 or newer.")
    is_inside = Path(sys.prefix).resolve() == VENV.resolve()
    try:
        if is_inside:
            _install(extras)
        elif not all(map(is_met, _requirements(extras))):
            _install(extras)
            _run_again()
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Setting up {VENV} failed: {error}")
    sys.path.insert(0, str(ROOT))


def is_met(requirement: str) -> bool:
    """Whether a requirement such as "jax>=0.12.2,!=0.12.3" is installed."""
    try:
        installed = _release(importlib.metadata.version(re.split(r"[^\w.-]", requirement)[0]))
    except importlib.metadata.PackageNotFoundError:
        return False
    return all(
        {">=": installed >= _release(bound), "!=": installed != _release(bound), "<": installed < _release(bound)}[sign]
        for sign, bound in re.findall(r"(>=|!=|<)\s*([\d.]+)", requirement)
    )


def _release(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0][:3]


def _requirements(extras: tuple[str, ...]) -> list[str]:
    import tomllib  # not in the older Pythons that `prepare` turns away

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]


def _install(extras: tuple[str, ...]) -> None:
    """The stamp is written last, so an install that was cut short is done again."""
    wanted = {hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest(), *extras}
    if _PYTHON.exists() and _STAMP.exists() and wanted <= set(_STAMP.read_text().split()):
        return
    print(f"Installing mcalloc and its dependencies in {VENV}. This takes a few minutes, once.", file=sys.stderr)
    _STAMP.unlink(missing_ok=True)
    pip = [str(_PYTHON), "-m", "pip", "--disable-pip-version-check"]
    if not _PYTHON.exists() or subprocess.run([*pip, "--version"], capture_output=True).returncode:
        # Some of the tests' libraries lag behind the newest Python.
        pinned = shutil.which(f"python{(ROOT / '.python-version').read_text().strip()}")
        subprocess.run([pinned or sys.executable, "-m", "venv", str(VENV)], cwd=ROOT, check=True)
    target = f".[{','.join(extras)}]" if extras else "."
    subprocess.run([*pip, "install", "--quiet", "--editable", target], cwd=ROOT, check=True)
    _STAMP.write_text(" ".join(sorted(wanted)))


def _run_again() -> None:
    command = [str(_PYTHON), *sys.argv]
    if os.name == "nt":  # where exec would hand the prompt back before the script ends
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
