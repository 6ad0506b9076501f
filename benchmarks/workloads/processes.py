"""Whole processes: the commands, peak memory, and how time grows with size."""

import functools
import importlib.util
import re
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.commands import first_and_later
from benchmarks.harness.workload import duration
from benchmarks.reference import studies as reference
from benchmarks.workloads import inputs
from benchmarks.workloads.headline import STUDY_SIZES
from benchmarks.workloads.inputs import RISK_AVERSION
from mcalloc.studies import charts

_SETUP = """
import mcalloc as mc
from benchmarks.workloads import inputs
rule = mc.MeanVariance(0.5)
three = {k: mc.Strategy(rule, estimator) for k, estimator in enumerate([mc.PlugIn(), mc.LedoitWolf(), mc.Bayes()])}
market, shrunk = mc.GaussianMarket.equicorrelated(8), mc.Strategy(mc.MinVariance(), mc.LedoitWolf())
"""
_SKFOLIO_GRID = """
import mcalloc as mc, sys
from benchmarks.rivals import with_skfolio
returns = mc.read_returns(sys.argv[1], unit="percent").to_numpy()
with_skfolio.window_sweep(returns, list(with_skfolio.COVARIANCES), [60, 120, 240], n_jobs=-1)
"""


def report(figures: dict[str, Any], only: str, out: Path) -> Iterator[str]:
    yield "| Whole process | Empty cache | Filled cache | Peak memory |"
    yield "| --- | --: | --: | --: |"
    with tempfile.TemporaryDirectory() as scratch:
        for title, arguments, again in _processes(scratch):
            if re.search(only, title):
                try:
                    runs = first_and_later(arguments, again)
                except subprocess.SubprocessError as error:
                    figures[title] = {"error": str(error)}
                    yield f"| {title} | {error} | | |"
                    continue
                figures[title] = {"seconds": [run.seconds for run in runs], "megabytes": runs[0].megabytes}
                later = duration(runs[1].seconds) if again else ""
                yield f"| {title} | {duration(runs[0].seconds)} | {later} | {runs[0].megabytes:.0f} MB |"
    if re.search(only, "scaling plot"):
        yield from _scaling(figures, out)


def _processes(scratch: str) -> Iterator[tuple[str, list[str], bool]]:
    """A title, Python's arguments, and whether to run it again with the cache that it filled."""

    def command(*arguments: Any) -> list[str]:
        return ["-m", "mcalloc", *map(str, arguments), "--out", f"{scratch}/{arguments[0]}"]

    def program(line: str) -> list[str]:
        return ["-c", _SETUP + line]

    yield "`mcalloc --help`", ["-m", "mcalloc", "--help"], False
    if industries := inputs.panel_file("ff_industries_monthly.csv"):
        yield "`mcalloc compare`, 48 industries", command("compare", industries), True
        if importlib.util.find_spec("skfolio"):
            grid = "--strategies sample ledoit-wolf oas --windows 60 120 240".split()
            yield "The same on 3 estimators that skfolio has × 3 windows", command("compare", industries, *grid), True
            yield "skfolio on that grid, backtests alone, every core", ["-c", _SKFOLIO_GRID, str(industries)], False
    if ragged := inputs.panel_file("sp500_members_2013_2018_daily_prices.csv"):
        yield (
            "`mcalloc compare`, 640 ragged stocks, monthly",
            command("compare", ragged, "--rebalance", "monthly"),
            True,
        )
    for t, n in ((131, 7), (523, 37), (523, 370)):
        returns, *mandate = _mandate_files(Path(scratch, str(n)), t, n)
        yield f"`mcalloc compare` with a mandate, {t} weeks × {n}", command("compare", returns, *mandate), True
        if n < 100:
            yield f"`mcalloc compare --simulate`, {t} weeks × {n}", command("compare", returns, "--simulate"), True
    yield (
        "Imports and set-up for the rows below",
        program("mc.backtest, mc.opportunity_cost, inputs.industries()"),
        False,
    )
    yield (
        "First `backtest`, three strategies, N=48",
        program("mc.backtest(inputs.industries(), three, 120).summary()"),
        True,
    )
    for n_reps in (20_000, 1_000_000, 10_000_000, 100_000_000):
        line = f"mc.opportunity_cost(market, mc.Strategy(rule), 40, 0.5, {n_reps}).summary()"
        yield f"`opportunity_cost`, N=8, {n_reps:,} repetitions", program(line), False
    yield (
        "First `opportunity_cost`, three strategies, N=8",
        program("mc.opportunity_cost(market, three, 40, 0.5).summary()"),
        True,
    )
    yield (
        "`backtest`, 452 stocks, daily, ten years",
        program("mc.backtest(inputs.stocks(), shrunk, 252).summary()"),
        True,
    )


def _mandate_files(folder: Path, n_weeks: int, n_assets: int) -> list[str]:
    """Writes returns, dated forecasts and an index. Gives the first file, and the flags of a mandate on them."""
    folder.mkdir()
    weeks = pd.date_range("2005", periods=n_weeks, freq="W-FRI", name="date")
    returns = 2 * inputs.synthetic(n_weeks, n_assets).set_axis(weeks).rename(columns="S{}".format)
    returns.to_csv(history := folder / "returns.csv")
    (0.1 * returns.rolling(52, min_periods=1).mean()).to_csv(forecasts := folder / "forecasts.csv")
    pd.Series(1 / n_assets, returns.columns.rename("asset"), name="weight").to_csv(index := folder / "index.csv")
    limits = "--long-only --active-bounds -0.02 0.02 --max-turnover 0.2 --cost-bps 10 --rebalance monthly --windows 52"
    files = ["--forecasts", str(forecasts), "--benchmark", str(index), "--holdings", str(index)]
    return [str(history), *files, *limits.split(), "--strategies", "mean-variance+forecast+ledoit-wolf"]


def _scaling(figures: dict[str, Any], out: Path) -> Iterator[str]:
    from matplotlib.figure import Figure

    market = inputs.gaussian(8)
    pairs, shrunk = inputs.sample_and_bayes(market), inputs.strategy("minimum variance", "Ledoit-Wolf")
    ours = functools.partial(
        mc.opportunity_cost, market.ours, dict(enumerate(p.ours for p in pairs)), STUDY_SIZES, RISK_AVERSION
    )
    theirs = functools.partial(
        reference.opportunity_cost, market.theirs, [p.theirs for p in pairs], STUDY_SIZES, RISK_AVERSION
    )
    panel = inputs.synthetic(54_120, 48)
    curves: dict[tuple[str, str], tuple[Any, list[int]]] = {
        ("repetitions", "mcalloc"): (ours, [200, 2_000, 20_000, 200_000, 2_000_000]),
        ("repetitions", "NumPy"): (theirs, [200, 2_000, 20_000]),
        ("dates", "mcalloc"): (lambda n: mc.backtest(panel[: n + 120], shrunk.ours, 120), [540, 5_400, 54_000]),
        ("dates", "NumPy"): (
            lambda n: reference.backtest(panel[: n + 120].to_numpy(), shrunk.theirs, 120),
            [540, 5_400, 54_000],
        ),
    }
    rows = []
    with mc.configure(progress=False):
        compiling = timeit.timeit(lambda: ours(200), number=1)
        for (unit, name), (run, counts) in curves.items():
            rows += [(unit, name, n, min(timeit.repeat(functools.partial(run, n), number=1, repeat=3))) for n in counts]
    table = pd.DataFrame(rows, columns=["unit", "contender", "count", "seconds"])
    figures["scaling"] = {"points": rows, "compiling": compiling}

    figure = Figure((9, 3.4), layout="constrained")
    titles = {"repetitions": "Opportunity cost, N=8, six sizes", "dates": "Ledoit-Wolf backtest, N=48"}
    for ax, (unit, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        charts.lines(
            table[table["unit"] == unit], "count", "seconds", "contender", ax, log="xy", labels=(unit, "seconds, warm")
        )
        ax.set_title(title, fontsize="medium")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    figure.savefig(out / "scaling.png", dpi=110)

    largest = table[table["unit"] == "repetitions"].groupby("contender").last()
    each = largest["seconds"] / largest["count"]
    pays_off = np.round(compiling / (each["NumPy"] - each["mcalloc"]), -3)
    yield f"\nCompiling takes {duration(compiling)}, and pays off from {pays_off:,.0f} repetitions."
