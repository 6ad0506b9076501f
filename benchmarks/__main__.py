"""`python -m benchmarks`: check that mcalloc and its alternatives agree, and then time them side by side."""

import argparse
import importlib.metadata
import json
import multiprocessing
import os
import platform
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import psutil
import threadpoolctl

from benchmarks.harness.measure import measure_row
from benchmarks.harness.workload import NUMPY_FORMS, Row, duration
from benchmarks.workloads import inputs, processes, tables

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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--wide", action="store_true", help="every method, interface and size, not the main rows")
    modes.add_argument("--scale", action="store_true", help="whole commands, memory, and time against size")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only rows whose title matches")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), help="default: %(default)s")
    options = parser.parse_args()
    # Each row has a process of its own, and this one must not keep a GPU's memory from it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    options.out.mkdir(parents=True, exist_ok=True)
    name = "scale" if options.scale else "wide" if options.wide else "headline"
    record: dict[str, Any] = {"machine": _machine(), "rows": {}}
    print(json.dumps(record["machine"]), end="\n\n")

    if options.scale:
        lines = processes.report(record["rows"], options.only, options.out)
    else:
        lines = _report(
            record["rows"],
            [
                row
                for table, rows in tables().items()
                if (table != "headline") == options.wide
                for row in rows
                if re.search(options.only, row.title)
            ],
        )
    with (options.out / f"{name}.md").open("w", encoding="utf-8") as table:
        for line in lines:
            print(line, flush=True)
            print(line, file=table)
    (options.out / f"{name}.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
    if failed := [title for title, figures in record["rows"].items() if "error" in figures]:
        raise SystemExit(f"failed: {', '.join(failed)}")


def _report(figures: dict[str, Any], rows: list[Row]) -> Iterator[str]:
    yield "| Workload | First call | Warm | Memory | NumPy | Ratio | Others, as ratios | Short of |"
    yield "| --- | --: | --: | --: | --: | --: | --- | --- |"
    for row in rows:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                figures[row.title] = process.submit(measure_row, row.title).result()
            except (AssertionError, ImportError) as error:
                figures[row.title] = (
                    {"error": str(error)} if isinstance(error, AssertionError) else {"skipped": str(error)}
                )
                yield f"| {row.title} | | | | | | {error} | |"
                continue
        yield _line(row, figures[row.title]["contenders"])


def _line(row: Row, contenders: dict[str, Any]) -> str:
    ours = contenders["mcalloc"]
    times = {name: entry["warm"] for name, entry in contenders.items() if name not in ("mcalloc", *NUMPY_FORMS)}
    others = ", ".join(f"{name} {_ratio(seconds / ours['warm'])}" for name, seconds in times.items())
    numpy = ["", ""]
    if forms := [contenders[name]["warm"] for name in NUMPY_FORMS if name in contenders]:
        times["NumPy"] = min(forms)
        numpy = [duration(min(forms)), _ratio(min(forms) / ours["warm"])]
    short = [
        f"{'the required' if ratio < must else 'the goal of'} {must if ratio < must else goal:g}× {name}"
        for name, (must, goal) in row.targets.items()
        if name in times and (ratio := times[name] / ours["warm"]) < goal
    ]
    cells = [duration(ours["first"]), duration(ours["warm"]), f"{ours['megabytes']:.0f} MB", *numpy]
    return f"| {' | '.join([row.title, *cells, others, ', '.join(short)])} |"


def _ratio(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def _machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": os.cpu_count(),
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
