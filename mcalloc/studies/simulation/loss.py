"""How far covariance estimates fall from the truth."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax.numpy as jnp
import pandas as pd
from jaxtyping import Array

from mcalloc.core.arrays import Matrix, Scalar, row_sums
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.engine import Tally
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import solve_with_pivots
from mcalloc.markets.base import AbstractMarket
from mcalloc.sample import Sample
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of, named_estimators, repetitions
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.averages import Averages, mean_of_successes, paired_errors
from mcalloc.studies.simulation.cost import DEFAULT_REPETITIONS, by_name_and_size
from mcalloc.studies.simulation.trial import Score, Simulation, sample_sizes

LOSSES = {
    "frobenius": "relative squared Frobenius loss",
    "stein": "Stein loss",
    "min_variance": "true variance of the minimum-variance\nportfolio, over the best",
}


class _Truth(NamedTuple):
    precision: Matrix
    pivots: Array
    squared_norm: Scalar


class Loss(Score):
    estimators: tuple[AbstractEstimator, ...]

    @property
    def n_columns(self) -> int:
        return len(LOSSES) * len(self.estimators)

    def reference(self, truth: Moments) -> _Truth:
        identity = jnp.eye(len(truth.mean), dtype=truth.mean.dtype)
        return _Truth(*solve_with_pivots(truth.cov, identity), truth.covariance.squared_norm())

    def __call__(self, sample: Sample, truth: Moments, reference: _Truth) -> tuple[Array, Array]:
        values, statuses = [], []
        for estimator in self.estimators:
            moments = estimator.checked_estimate(sample)
            dense = moments.covariance.dense()
            (direction,), pivots = solve_with_pivots(dense.matrix, dense.ones[None])
            values += [
                row_sums((dense.matrix - truth.cov) ** 2).sum() / reference.squared_norm,
                jnp.sum(row_sums(dense.matrix * reference.precision) - jnp.log(pivots / reference.pivots) - 1),
                truth.variance_of(direction / direction.sum()) * reference.precision.sum(),
            ]
            inverted = first_failure(
                moments.status, fail_if(dense.deficient | jnp.isnan(direction[0]), Status.SINGULAR)
            )
            statuses += [moments.status, inverted, inverted]
        return jnp.stack(values), jnp.stack(statuses)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class EstimationLoss(Result):
    truth: str
    _names: list[Hashable]
    _tallies: dict[int, Tally]

    def _table(self, cells: list[dict[str, Any]]) -> pd.DataFrame:
        labels = {
            "estimator": [name for name in self._names for _ in LOSSES],
            "loss": list(LOSSES) * len(self._names),
        }
        return by_name_and_size(labels, list(self._tallies), cells)

    def summary(self) -> pd.DataFrame:
        """A row for each estimator, loss and sample size."""
        cells = []
        for tally in self._tallies.values():
            value, error, _, note = Averages.of(tally)
            successes = mean_of_successes(tally)
            cells.append(
                {
                    "value": value,
                    "std_error": error,
                    "failures": tally.failures,
                    "mean_of_successes": successes,
                    "note": note,
                }
            )
        return self._table(cells)

    def compare(self, benchmark: Hashable) -> pd.DataFrame:
        """Each loss less the benchmark's, with the standard error of the paired difference."""
        first = len(LOSSES) * self._names.index(key_of(benchmark, self._names, "benchmark"))
        against = [first + loss for _ in self._names for loss in range(len(LOSSES))]
        cells = []
        for tally in self._tallies.values():
            values = Averages.of(tally).value
            errors = [paired_errors(tally, other)[column] for column, other in enumerate(against)]
            cells.append({"value_diff": values - values[against], "std_error": errors + 0 * (values - values[against])})
        table = self._table(cells)
        return table[table["estimator"] != benchmark].reset_index(drop=True)

    @property
    def caption(self) -> str:
        return f"Market: {self.truth}."

    def plot(self, ax: Any = None, loss: str = "stein") -> Any:
        """One loss against sample size, with two standard errors."""
        table = self.summary()
        table, labels = table[table["loss"] == key_of(loss, LOSSES, "loss")], ("observations", LOSSES[loss])
        return charts.lines(table, "n_obs", "value", "estimator", ax, error="std_error", log="x", labels=labels)


def estimation_loss(
    market: AbstractMarket, estimators: Any, n_obs: Any, n_reps: int = DEFAULT_REPETITIONS, seed: int = 0
) -> EstimationLoss:
    """Three average losses of each covariance estimate S from `n_obs` periods, on the same draws.

    "frobenius" is ‖S − Σ‖² / ‖Σ‖², "stein" is tr(SΣ⁻¹) − log det(SΣ⁻¹) − N, and "min_variance" is the true
    variance of the minimum-variance portfolio built from S, over the least possible.
    """
    simulation = Simulation.of(market, seed)
    named, sizes = named_estimators(estimators, simulation.assets), sample_sizes(n_obs)
    tallies = simulation.run(Loss(tuple(named.values())), sizes, repetitions(n_reps))
    return EstimationLoss(simulation.description, list(named), dict(zip(sizes, tallies, strict=True)))
