"""Draws of the mean and covariance, however they were made."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.bayes.convergence import diagnose
from mcalloc.bayes.niw import MeanAndCov
from mcalloc.bayes.student_t import DOF_GRID, MOST_AT_LEAST_DOF
from mcalloc.errors import EstimationError
from mcalloc.io.frames import ReturnsData
from mcalloc.rules.base import AbstractRule
from mcalloc.studies import charts
from mcalloc.studies.posterior.portfolios import (
    FrontierBands,
    WeightIntervals,
    frontier_bands,
    weight_intervals,
)
from mcalloc.studies.result import Result

_WORST_R_HAT = 1.05
_LEAST_EFFECTIVE_DRAWS = 100


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Draws(Result):
    """`mean` is (draws, N) and `cov` is (draws, N, N), after a chain axis if they come from chains."""

    mean: np.ndarray
    cov: np.ndarray
    _table: ReturnsData
    dof: np.ndarray | None = None  # for a Student-t model
    _dof_estimated: bool = False

    @property
    def assets(self) -> pd.Index:
        return self._table.assets

    def summary(self) -> pd.DataFrame:
        """For each parameter: mean, sd, the 5% and 95% quantiles, and for chains R-hat and effective draws."""
        return self._summary.copy()

    @functools.cached_property
    def _summary(self) -> pd.DataFrame:
        names, (rows, columns) = self._table.names, np.triu_indices(len(self.assets))
        labels = [f"mean[{name}]" for name in names] + [
            f"cov[{names[i]}, {names[j]}]" for i, j in zip(rows, columns, strict=True)
        ]
        parts = [self.mean, self.cov[..., rows, columns]]
        if self.dof is not None and np.ptp(self.dof) > 0:
            labels, parts = [*labels, "dof"], [*parts, self.dof[..., None]]
        draws = np.concatenate(parts, axis=-1)
        flat = draws.reshape(-1, len(labels))
        low, high = np.quantile(flat, [0.05, 0.95], axis=0)
        table = pd.DataFrame(
            {"parameter": labels, "mean": flat.mean(axis=0), "sd": flat.std(axis=0), "q05": low, "q95": high}
        )
        if draws.ndim == 3:
            table["r_hat"], table["ess"] = diagnose(draws)
        return table

    def predictive(self) -> MeanAndCov:
        """The mean and covariance of the next return, which `optimise` takes with any rule."""
        mean, cov = self._usable()
        spread = mean - mean.mean(axis=0)
        return MeanAndCov(
            self._table.vector(mean.mean(axis=0)),
            self._table.matrix(cov.mean(axis=0) + spread.T @ spread / len(mean)),
        )

    def weights(self, rule: AbstractRule, level: float = 0.9) -> WeightIntervals:
        """Credible intervals for the weights that the rule would choose if it knew the truth, and their average."""
        return weight_intervals(*self._usable(), self._table, rule, level)

    def frontier(self, targets: Any = None, level: float = 0.9, **constraints: Any) -> FrontierBands:
        """Credible bands for the efficient frontier. `constraints` are those of `TargetReturn`."""
        return frontier_bands(*self._usable(), self._table, targets, level, constraints)

    def plot(self, ax: Any = None) -> Any:
        """Each asset's mean, with its 90% credible interval."""
        table = self._summary.iloc[: len(self.assets)].assign(asset=self.assets)
        return charts.intervals(table, "asset", "mean", "q05", "q95", ax, axis_label="mean return per period")

    @property
    def caption(self) -> str:
        return self._doubt() or ""

    def _usable(self) -> tuple[np.ndarray, np.ndarray]:
        if doubt := self._doubt():
            raise EstimationError(doubt)
        return self.mean.reshape(-1, len(self.assets)), self.cov.reshape(-1, *self.cov.shape[-2:])

    def _doubt(self) -> str | None:
        if self.mean.ndim == 2:
            return None
        if self._dof_estimated and (share := np.mean(np.asarray(self.dof) < DOF_GRID[:2].mean())) > MOST_AT_LEAST_DOF:
            return (
                f"the degrees of freedom are piled on the edge of their grid: {share:.0%} of the draws are "
                f"{DOF_GRID[0]:g}, where the covariance barely exists. Look for bad prices or a prior "
                "that does not suit the data, or fix dof="
            )
        table = self._summary
        unmixed = table[~((table["r_hat"] <= _WORST_R_HAT) & (table["ess"] >= _LEAST_EFFECTIVE_DRAWS))]
        if unmixed.empty:
            return None
        worst = unmixed.sort_values("ess").iloc[0]
        return (
            f"the chains have not mixed: {worst['parameter']} has R-hat {worst['r_hat']:.2f} and "
            f"{worst['ess']:.0f} effective draws, where at most {_WORST_R_HAT} and at least "
            f"{_LEAST_EFFECTIVE_DRAWS} are needed. Raise n_draws and n_burn"
        )
