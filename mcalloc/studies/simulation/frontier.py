"""The efficient frontier that is true, the one that a sample claims, and the one that it delivers."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from mcalloc.core.arrays import Parameter
from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.markets.base import AbstractMarket
from mcalloc.rules.base import Allocation
from mcalloc.rules.optimisers import TargetReturn
from mcalloc.sample import Sample
from mcalloc.studies import charts
from mcalloc.studies.arguments import as_list, repetitions
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.averages import Averages
from mcalloc.studies.simulation.cost import DEFAULT_REPETITIONS, by_name_and_size
from mcalloc.studies.simulation.trial import Score, Simulation, sample_sizes

_MEASURES = ("true_volatility", "claimed_volatility", "delivered_volatility", "delivered_mean")


def along_frontier(rule: TargetReturn, targets: Parameter, moments: Moments) -> Allocation:
    """The rule's allocation for each target. Unconstrained, all targets share one solve."""
    return jax.vmap(lambda target: rule.aimed_at(target).checked_allocate(moments))(targets)


def volatilities(weights: Array, moments: Moments) -> Array:
    return jnp.sqrt(jax.vmap(moments.variance_of)(weights))


def frontier_targets(targets: Any, mean: Any) -> np.ndarray:
    """As given, or else 25 that span the assets' means."""
    if targets is None:
        return np.unique(np.linspace(np.min(mean), np.max(mean), 25))
    return np.array([scalar_setting(target, "each target") for target in as_list(targets, "targets")])


class Frontiers(Score):
    estimator: AbstractEstimator
    rule: TargetReturn
    targets: Parameter

    @property
    def n_columns(self) -> int:
        return len(_MEASURES) * len(self.targets)

    def reference(self, truth: Moments) -> tuple[Array, Array]:
        weights, status = along_frontier(self.rule, self.targets, truth)
        return volatilities(weights, truth), status

    def __call__(self, sample: Sample, truth: Moments, reference: tuple[Array, Array]) -> tuple[Array, Array]:
        moments = self.estimator.checked_estimate(sample)
        weights, status = along_frontier(self.rule, self.targets, moments)
        values = [
            reference[0],
            volatilities(weights, moments),
            volatilities(weights, truth),
            weights @ truth.mean,
        ]
        return jnp.concatenate(values), jnp.concatenate([reference[1], status, status, status])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FrontierStudy(Result):
    truth: str
    _table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """A row for each target and sample size. The claimed mean and the true mean are the target."""
        return self._table.copy()

    @property
    def caption(self) -> str:
        return f"Market: {self.truth}."

    def plot(self, ax: Any = None) -> Any:
        curves = []
        several = self._table["n_obs"].nunique() > 1
        for n_obs, table in self._table.groupby("n_obs"):
            for name, mean in (("true", "target"), ("claimed", "target"), ("delivered", "delivered_mean")):
                label = name + f", T = {n_obs}" * several
                curves.append(pd.DataFrame({"frontier": label, "x": table[f"{name}_volatility"], "y": table[mean]}))
        labels = ("volatility per period", "mean return per period")
        return charts.lines(pd.concat(curves), "x", "y", "frontier", ax, labels=labels, ordered=False)


def frontier_study(
    market: AbstractMarket,
    estimator: AbstractEstimator,
    n_obs: Any,
    targets: Any = None,
    n_reps: int = DEFAULT_REPETITIONS,
    seed: int = 0,
    **constraints: Any,
) -> FrontierStudy:
    """For each target mean: the least volatility possible, what an estimate promises, and what its portfolio does.

    `constraints` are those of `TargetReturn`, such as `bounds=`.
    """
    simulation = Simulation.of(market, seed)
    require_kind(estimator, AbstractEstimator, "estimator", "PlugIn()")
    grid, sizes = frontier_targets(targets, market.mean), sample_sizes(n_obs)
    score = Frontiers(estimator, TargetReturn(0, **constraints), grid).bind(simulation.assets)
    cells = []
    for tally in simulation.run(score, sizes, repetitions(n_reps)):
        value, error, _, notes = (np.reshape(x, (len(_MEASURES), -1)) for x in Averages.of(tally))
        cell = dict(zip(_MEASURES, value, strict=True))
        cell |= {f"{name}_std_error": row for name, row in zip(_MEASURES[1:], error[1:], strict=True)}
        cell["failures"] = tally.failures[-len(grid) :]
        cells.append(cell | {"note": [next(filter(None, column), "") for column in notes.T]})
    return FrontierStudy(simulation.description, by_name_and_size({"target": list(grid)}, sizes, cells))
