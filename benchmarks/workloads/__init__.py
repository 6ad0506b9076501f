"""What is timed. A module here that has `ROWS` is a table of the benchmarks."""

import importlib
import pkgutil

from benchmarks.harness.workload import Row


def tables() -> dict[str, list[Row]]:
    modules = {info.name: importlib.import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__)}
    return {name: module.ROWS for name, module in modules.items() if hasattr(module, "ROWS")}
