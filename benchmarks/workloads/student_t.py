"""The Student-t estimator on a stack of windows."""

from functools import partial
from typing import Any

import numpy as np

import mcalloc as mc
from benchmarks.harness.workload import Answer, Contender, Row, Workload
from benchmarks.reference.student_t import student_t
from benchmarks.workloads.inputs import synthetic

_DRAWS, _BURN = 400, 50


def windows(n_windows: int, n_periods: int, n_assets: int) -> Workload:
    stack = synthetic(n_windows * n_periods, n_assets).to_numpy().reshape(n_windows, n_periods, n_assets)

    def answer(moments: Any) -> Answer:
        """Each asset's variance over the sample's, averaged over the windows."""
        return Answer(np.mean(np.diagonal(moments.cov, 0, 1, 2) / stack.var(axis=1), axis=0))

    ours = Contender(partial(mc.estimate, stack, mc.StudentT(n_draws=_DRAWS, n_burn=_BURN)), answer)
    theirs = Contender(partial(student_t, stack, _DRAWS, _BURN), answer, tolerance=0.02)
    return Workload(ours, {"NumPy batched": theirs}, n_windows)


ROWS = [
    Row(f"StudentT, {n_windows} windows of {n_periods} × {n_assets}", partial(windows, n_windows, n_periods, n_assets))
    for n_windows, n_periods, n_assets in ((8, 120, 10), (80, 120, 10), (16, 240, 48))
]
