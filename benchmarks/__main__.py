"""`python -m benchmarks`: check that mcalloc and its alternatives agree, and then time them side by side."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import psutil
import threadpoolctl

from benchmarks.harness.tables import report
from benchmarks.workloads import inputs, processes, tables, waiting
from mcalloc.engine.limits import usable_cores

_LIBRARIES = (
    "mcalloc",
    "jax",
    "jaxlib",
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "scikit-learn",
    "skfolio",
    "numpyro",
    "daqp",
)
# Tables of whole processes, which write their own lines.
_REPORTS = {"waiting": waiting.report, "scale": processes.report}


def main() -> None:
    rows = tables()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--table", nargs="+", choices=[*_REPORTS, *rows], help="default: waiting headline")
    modes.add_argument("--wide", action="store_true", help="every method, interface and size, not the main rows")
    modes.add_argument("--scale", action="store_true", help="whole commands, memory, and time against size")
    parser.add_argument("--gpu", action="store_true", help="check a GPU's answers against the CPU's, and time both")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only rows whose title matches")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), help="default: %(default)s")
    options = parser.parse_args()
    # Each row has a process of its own, and this one must not keep a GPU's memory from it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # No cache may make a first call look quick. Each row is given an empty one.
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    jax.config.update("jax_compilation_cache_dir", None)
    os.environ["MCALLOC_CACHE"] = "off"
    if data := os.environ.get("MCALLOC_DATA"):
        os.environ["MCALLOC_DATA"] = str(Path(data).resolve())
    if options.gpu and jax.default_backend() == "cpu":
        parser.exit(1, "JAX sees no GPU: install a GPU build of JAX, and unset JAX_PLATFORMS\n")

    chosen = {name: [(name, row) for row in table] for name, table in rows.items()}
    chosen["wide"] = [pair for name in rows if name != "headline" for pair in chosen[name]]
    default = ["headline"] if options.gpu else ["waiting", "headline"]
    machine, failed = _machine(), []
    print(json.dumps(machine))
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.table or (["wide"] if options.wide else ["scale"] if options.scale else default):
        figures: dict[str, Any] = {}
        if name in _REPORTS:
            lines = _REPORTS[name](figures, options.only, options.out)
        else:
            lines = report(
                figures, [pair for pair in chosen[name] if re.search(options.only, pair[1].title)], options.gpu
            )
        _write(options.out / (f"{name}-gpu" if options.gpu else name), lines, {"machine": machine, "rows": figures})
        failed += [title for title, entry in figures.items() if "error" in entry]
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


def _write(stem: Path, lines: Iterator[str], record: dict[str, Any]) -> None:
    """Row by row, so that a run that is stopped keeps what it has measured."""
    print()
    with stem.with_suffix(".md").open("w", encoding="utf-8") as table:
        for line in lines:
            print(line, flush=True)
            print(line, file=table, flush=True)
            stem.with_suffix(".json").write_text(json.dumps(record, indent=1, default=float), encoding="utf-8")


def _machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "devices": [device.device_kind for device in jax.devices()],
        "blas": sorted(
            {f"{pool['internal_api']} {pool.get('architecture')}" for pool in threadpoolctl.threadpool_info()}
        ),
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in _LIBRARIES if name in installed},
        "data": "real panels" if inputs.panel_file("ff_industries_monthly.csv") else "synthetic",
    }


if __name__ == "__main__":
    main()
