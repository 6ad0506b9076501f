"""Measuring rows, each in processes of its own, and writing them as Markdown."""

import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.harness.measure import measure_row
from benchmarks.harness.workload import NUMPY_FORMS, Row, disagreement, duration

_SCALED = "†"
_COLUMNS = "Workload", "First call, empty cache", "First call, filled cache", "Warm", "Memory"


def report(figures: dict[str, Any], rows: list[tuple[str, Row]], against_cpu: bool) -> Iterator[str]:
    """`rows` are paired with the names of their tables. With `against_cpu`, mcalloc on the CPU is a rival too."""
    yield f"| {' | '.join(_COLUMNS)} | Strongest rival | Ratio | Others, as ratios |"
    yield "| --- | --: | --: | --: | --: | --- | --: | --- |"
    any_scaled = False
    for table, row in rows:
        try:
            figures[row.title] = _measured(table, row.title, against_cpu)
        except Exception as error:
            message = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            figures[row.title] = {"skipped" if isinstance(error, ImportError) else "error": message}
            yield f"| {row.title} | | | | | | | {message} |"
            continue
        figures[row.title]["targets"] = _against_targets(row, figures[row.title]["contenders"])
        line = _line(row.title, figures[row.title]["contenders"])
        any_scaled |= _SCALED in line
        yield line
    if any_scaled:
        yield f"\n{_SCALED} Scaled up: it did only part of the job, and its time was multiplied to match."


def _measured(table: str, title: str, against_cpu: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        figures = _in_new_process(table, title, cache, "all")
        ours, answer = figures["contenders"]["mcalloc"], figures.pop("answer")
        ours["first_cached"] = _in_new_process(table, title, cache, "first")["first"]
    if against_cpu:
        on_cpu = _in_new_process(table, title, "off", "cpu")
        if not (gap := disagreement(answer, on_cpu["answer"], 1e-6)) <= 1:
            raise AssertionError(f"the GPU and the CPU disagree, by {gap:.3g} times what is allowed")
        figures["contenders"]["mcalloc on the CPU"] = on_cpu["contenders"]["mcalloc"]
    return figures


def _in_new_process(*arguments: Any) -> dict[str, Any]:
    if sys.platform == "linux":
        # The server has only imported these, and has not started JAX, so each row is spared the wait.
        context: Any = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pandas", "mcalloc.engine", "benchmarks.harness.measure"])
    else:
        context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(measure_row, *arguments).result()


def _rivals(contenders: dict[str, Any]) -> dict[str, Any]:
    """The fastest first. NumPy's two forms count as one."""
    rivals: dict[str, Any] = {}
    for name, entry in sorted(contenders.items(), key=lambda item: item[1]["warm"]):
        if name != "mcalloc":
            rivals.setdefault("NumPy" if name in NUMPY_FORMS else name, entry)
    return rivals


def _against_targets(row: Row, contenders: dict[str, Any]) -> dict[str, Any]:
    """For the JSON record alone. A target against NumPy is against its strongest variant."""
    ratios = {name: entry["warm"] / contenders["mcalloc"]["warm"] for name, entry in _rivals(contenders).items()}
    return {
        rival: {"ratio": min(matching), "floor": floor, "goal": goal}
        for rival, (floor, goal) in row.targets.items()
        if (matching := [ratio for name, ratio in ratios.items() if name.startswith(rival)])
    }


def _line(title: str, contenders: dict[str, Any]) -> str:
    ours, rivals = contenders["mcalloc"], _rivals(contenders)

    def mark(entry: dict[str, Any]) -> str:
        return _SCALED if entry["share"] < 1 else ""

    ratios = {name: _ratio(entry["warm"] / ours["warm"]) + mark(entry) for name, entry in rivals.items()}
    strongest = ["", ""]
    if name := next(iter(rivals), None):
        strongest = [f"{name}, {duration(rivals[name]['warm'])}{mark(rivals[name])}", ratios.pop(name)]
    times = [duration(ours["first"]), duration(ours["first_cached"]), duration(ours["warm"]) + mark(ours)]
    others = ", ".join(f"{name} {ratio}" for name, ratio in ratios.items())
    memory = f"{ours['megabytes']:.0f} MB"
    return f"| {' | '.join([title, *times, memory, *strongest, others])} |"


def _ratio(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"
