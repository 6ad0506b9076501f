"""The time to an answer: whole processes, the first time ever and later."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness.commands import Finished, first_and_later, run_python
from benchmarks.harness.workload import Answer, disagreement, duration
from benchmarks.workloads import inputs

_FIRST_CALL = """
import sys, time, pandas as pd, mcalloc as mc
returns, market = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True), mc.GaussianMarket.equicorrelated(8)
long_only, shrunk = (mc.Strategy(mc.MinVariance(bounds), mc.LedoitWolf()) for bounds in ((0, None), None))
mc.backtest, mc.opportunity_cost
def seconds():
    start = time.perf_counter()
    {}.summary()
    return time.perf_counter() - start
print(seconds() - min(seconds(), seconds()))
"""


def report(figures: dict[str, Any], only: str, out: Path) -> Iterator[str]:
    yield "| Time to the answer | First time ever | Later process | NumPy and DAQP | Over NumPy's time: first, later |"
    yield "| --- | --: | --: | --: | --: |"
    with tempfile.TemporaryDirectory() as scratch:
        returns, path = inputs.industries(), f"{scratch}/returns.csv"
        returns.set_axis(pd.date_range(end="2024-12-31", periods=len(returns), freq="ME")).to_csv(path)
        rows: dict[str, Callable[[], dict[str, float]]] = {
            "Ten edits to a backtest of 48 industries, whole process": partial(_edits, "backtests", path),
            "Ten edits to a simulation of 20,000 repetitions, whole process": partial(_edits, "simulations", "20000"),
            "A first long-only `backtest`, N=48, after imports and beyond its warm time": partial(
                _first_call, "mc.backtest(returns, long_only, 120)", path
            ),
            "A first `opportunity_cost`, N=8, after imports and beyond its warm time": partial(
                _first_call, "mc.opportunity_cost(market, shrunk, 60, 0.5)", path
            ),
            "`mcalloc study`, whole process": lambda: _seconds(
                first_and_later(["-m", "mcalloc", "study", "--out", f"{scratch}/study"], 1)
            ),
        }
        for title, measure in rows.items():
            if re.search(only, title):
                try:
                    figures[title] = measure()
                except (AssertionError, subprocess.SubprocessError) as error:
                    figures[title] = {"error": str(error)}
                yield _line(title, figures[title])


def _line(title: str, times: dict[str, Any]) -> str:
    if "error" in times:
        return f"| {title} | {times['error']} | | | |"
    cells = [duration(times[name]) if name in times else "" for name in ("first", "later", "numpy")]
    ratios = ", ".join(f"{times[name] / times['numpy']:.1f}" for name in ("first", "later") if "numpy" in times)
    return f"| {' | '.join([title, *cells, ratios])} |"


def _seconds(runs: list[Finished]) -> dict[str, float]:
    return {"first": runs[0].seconds, "later": min(run.seconds for run in runs[1:]), "megabytes": runs[0].megabytes}


def _edits(kind: str, argument: str) -> dict[str, float]:
    rival = partial(run_python, ["-m", f"benchmarks.edits.{kind}_numpy", argument], "off")
    # The rival runs before and after, so that a slow spell on the machine does not favour mcalloc.
    before = rival()
    ours = first_and_later(["-m", f"benchmarks.edits.{kind}_mcalloc", argument], 2)
    theirs = [before, rival(), rival()] if before.seconds < 3 else [before]
    for run in ours:
        answers = (Answer(*map(np.array, json.loads(each.output))) for each in (run, before))
        if not (gap := disagreement(next(answers), next(answers), 1e-7)) <= 1:
            raise AssertionError(f"NumPy and mcalloc disagree, by {gap:.3g} times what is allowed")
    return _seconds(ours) | {"numpy": min(run.seconds for run in theirs)}


def _first_call(call: str, path: str) -> dict[str, float]:
    runs = first_and_later(["-c", _FIRST_CALL.format(call), path], 2)
    return _seconds([run._replace(seconds=float(run.output)) for run in runs])
