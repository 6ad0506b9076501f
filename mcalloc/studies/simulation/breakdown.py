"""Where the opportunity cost comes from."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import pandas as pd
from jaxtyping import Array

from mcalloc.core.arrays import Scalar
from mcalloc.core.status import first_failure
from mcalloc.engine import Tally
from mcalloc.estimators.moments import Moments
from mcalloc.markets.base import AbstractMarket
from mcalloc.sample import Sample
from mcalloc.studies import charts
from mcalloc.studies.arguments import named_strategies, repetitions
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.averages import Averages
from mcalloc.studies.simulation.cost import DEFAULT_REPETITIONS, Cost, Ideal, by_name_and_size
from mcalloc.studies.simulation.trial import Score, Simulation, sample_sizes

SOURCES = ("rule", "mean", "covariance", "interaction", "total")


class Breakdown(Score):
    cost: Cost

    @property
    def n_columns(self) -> int:
        return len(SOURCES) * self.cost.n_columns

    def reference(self, truth: Moments) -> Any:
        return self.cost.reference(truth), [strategy.rule.checked_allocate(truth) for strategy in self.cost.strategies]

    def __call__(self, sample: Sample, truth: Moments, reference: Any) -> tuple[Array, Array]:
        values: list[Scalar] = []
        statuses = []
        for strategy, best, informed in zip(self.cost.strategies, *reference, strict=True):
            both = strategy.estimator.checked_estimate(sample)
            mixtures = (
                dataclasses.replace(both, covariance=truth.covariance),
                dataclasses.replace(both, mean=truth.mean),
                both,
            )
            allocations = [informed, *map(strategy.rule.checked_allocate, mixtures)]
            rule, mean, cov, total = (
                best - truth.certainty_equivalent(a.weights, self.cost.risk_aversion) for a in allocations
            )
            values += [rule, mean - rule, cov - rule, total - mean - cov + rule, total]
            on_rule, on_mean, on_cov, on_total = (allocation.status for allocation in allocations)
            on_mean, on_cov = first_failure(on_rule, on_mean), first_failure(on_rule, on_cov)
            statuses += [on_rule, on_mean, on_cov, first_failure(on_mean, on_cov, on_total), on_total]
        return jnp.stack(values), jnp.stack(statuses)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class CostBreakdown(Result):
    truth: str
    ideal: Ideal
    _names: list[Hashable]
    _tallies: dict[int, Tally]

    def summary(self) -> pd.DataFrame:
        """A row for each strategy, source and sample size. The first four sources sum to the total."""
        cells = []
        for tally in self._tallies.values():
            value, error, _, note = Averages.of(tally)
            cells.append({"cost": value, "std_error": error, "failures": tally.failures, "note": note})
        labels = {
            "strategy": [name for name in self._names for _ in SOURCES],
            "source": list(SOURCES) * len(self._names),
        }
        return by_name_and_size(labels, list(self._tallies), cells)

    @property
    def caption(self) -> str:
        return f"Against the {self.ideal} ideal. Market: {self.truth}."

    def plot(self, ax: Any = None) -> Any:
        table = self.summary()
        table["case"] = table["strategy"].astype(str) + ", T = " + table["n_obs"].astype(str)
        wide = table.pivot(index="case", columns="source", values="cost").loc[
            table["case"].unique(), list(SOURCES[:-1])
        ]
        return charts.bars(wide, ax, axis_label="opportunity cost per period")


def cost_breakdown(
    market: AbstractMarket,
    strategies: Any,
    n_obs: Any,
    risk_aversion: float,
    n_reps: int = DEFAULT_REPETITIONS,
    seed: int = 0,
    *,
    ideal: Ideal = "unconstrained",
) -> CostBreakdown:
    """Split the opportunity cost by giving each rule the true mean, the true covariance, or both.

    "rule" is what it loses even knowing the truth. "mean" and "covariance" are what estimating only that
    adds, and "interaction" is the rest.
    """
    simulation = Simulation.of(market, seed)
    named, sizes = named_strategies(strategies, simulation.assets), sample_sizes(n_obs)
    tallies = simulation.run(Breakdown(Cost(named.values(), risk_aversion, ideal)), sizes, repetitions(n_reps))
    return CostBreakdown(simulation.description, ideal, list(named), dict(zip(sizes, tallies, strict=True)))
