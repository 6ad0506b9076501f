"""Choosing among the cells of a finished backtest. Running that backtest is not timed."""

from functools import partial

import numpy as np
import pandas as pd

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference import choosing as reference
from benchmarks.workloads.inputs import synthetic

_WINDOW, _COST_BPS, _LOOKBACK, _EVERY, _BLOCKS = 43, 10, 101, 17, 16


def choosing(question: str, n_cells: int, n_periods: int, n_draws: int) -> Workload:
    """`n_draws` is as many as mcalloc takes to adjust the p-values of so many cells."""
    returns = synthetic(_WINDOW + n_periods, 7)
    strategies = mc.grid(lambda a: mc.Strategy(mc.MinVariance(), mc.LedoitWolf(a)), a=np.linspace(0.01, 0.99, n_cells))
    result, names = mc.backtest(returns, strategies, _WINDOW, cost_bps=_COST_BPS), list(strategies)
    series = np.column_stack([result.returns(name) for name in names])
    weights = np.stack([result.weights(name) for name in names], axis=1)
    forward = returns.to_numpy()[_WINDOW:], series, weights, _LOOKBACK, _EVERY, _COST_BPS / 10_000

    def p_values(column: str, table: pd.DataFrame) -> Answer:
        """Each side's have a standard error of at most 0.5 / √draws."""
        return Answer(table.sort_values("a")[column], (0.5 / n_draws) ** 0.5)

    ours, theirs = {
        "ranking": (
            Contender(result.ranking, partial(p_values, "p_against_best")),
            partial(reference.adjusted_p_values, series, n_draws),
        ),
        # mcalloc tests the volatilities too, and its rival does not.
        "compare": (
            Contender(partial(result.compare, names[-1]), partial(p_values, "sharpe_p_adjusted")),
            lambda: reference.adjusted_p_values(series, n_draws, against=-1)[:-1],
        ),
        "walk_forward": (
            Contender(lambda: result.walk_forward(lookback=_LOOKBACK, every=_EVERY).returns()),
            partial(reference.walk_forward, *forward),
        ),
        "overfitting": (
            Contender(
                partial(result.overfitting, n_blocks=_BLOCKS), lambda r: Answer([r.probability, r.deflated_sharpe])
            ),
            partial(reference.overfitting, series, _BLOCKS),
        ),
    }[question]
    return Workload(ours, {"NumPy batched": Contender(theirs)}, n_cells)  # type: ignore[arg-type]


ROWS = [
    Row(
        f"A backtest's `{question}`, {cells} cells × {periods:,} periods",
        partial(choosing, question, cells, periods, draws),
        {},
    )
    for question in ("ranking", "compare", "walk_forward", "overfitting")
    for cells, periods, draws in ((5, 311, 1_999), (43, 1_103, 1_999), (430, 1_103, 542))
]
