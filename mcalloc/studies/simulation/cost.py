"""Opportunity cost: the certainty equivalent that estimation error takes from an investor."""

import dataclasses
import functools
import warnings
from collections.abc import Hashable
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from mcalloc.core.arrays import Parameter, Scalar
from mcalloc.core.settings import scalar_setting
from mcalloc.engine import Tally
from mcalloc.errors import EstimationError, InputError
from mcalloc.estimators.moments import Moments
from mcalloc.markets.base import AbstractMarket
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.optimisers import MeanVariance
from mcalloc.sample import Sample
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of, named_strategies, repetitions
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.averages import Averages, mean_of_successes, paired_errors, quantiles
from mcalloc.studies.simulation.trial import Score, Simulation, sample_sizes

Ideal = Literal["unconstrained", "constrained"]

DEFAULT_REPETITIONS = 20_000
_PILOT_REPETITIONS = 2_000


class Cost(Score):
    strategies: tuple[Strategy, ...]
    risk_aversion: Parameter
    ideal: Ideal = eqx.field(static=True)

    def __init__(self, strategies: Any, risk_aversion: Any, ideal: Ideal = "unconstrained") -> None:
        self.strategies = tuple(strategies)
        self.risk_aversion = scalar_setting(risk_aversion, "risk_aversion", above=0)
        self.ideal = key_of(ideal, ("unconstrained", "constrained"), "ideal")  # type: ignore[assignment]

    @property
    def n_columns(self) -> int:
        return len(self.strategies)

    def reference(self, truth: Moments) -> list[Scalar]:
        """For each strategy, the certainty equivalent of an investor who knows the truth."""
        investor = MeanVariance(self.risk_aversion)

        def best(constraints: Constraints | None) -> Scalar:
            rule = eqx.tree_at(lambda r: r.constraints, investor, constraints, is_leaf=lambda x: x is None)
            return truth.certainty_equivalent(rule.checked_allocate(truth).weights, self.risk_aversion)

        free = best(None)
        limits = [next((p for p in s.parts() if isinstance(p, Constraints)), None) for s in self.strategies]
        return [best(limit) if limit is not None and self.ideal == "constrained" else free for limit in limits]

    def __call__(self, sample: Sample, truth: Moments, reference: list[Scalar]) -> tuple[Array, Array]:
        allocations = [strategy.decide(sample) for strategy in self.strategies]
        earned = [truth.certainty_equivalent(allocation.weights, self.risk_aversion) for allocation in allocations]
        return jnp.stack(reference) - jnp.stack(earned), jnp.stack([allocation.status for allocation in allocations])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class OpportunityCost(Result):
    """Costs are per period, in the market's units. `truth` and `ideal` say what they are measured against."""

    truth: str
    ideal: Ideal
    risk_aversion: float
    _names: list[Hashable]
    _tallies: dict[int, Tally]

    @functools.cached_property
    def _averages(self) -> dict[int, Averages]:
        return {n_obs: Averages.of(tally) for n_obs, tally in self._tallies.items()}

    def summary(self) -> pd.DataFrame:
        """A row for each strategy and sample size. `note` explains any NaN, and flags heavy tails."""
        cells = []
        for n_obs, tally in self._tallies.items():
            averages, (low, median, high) = self._averages[n_obs], quantiles(tally, [0.05, 0.5, 0.95])
            cells.append(
                {
                    "cost": averages.value,
                    "std_error": averages.std_error,
                    "median": median,
                    "failures": tally.failures,
                    "q05": low,
                    "q95": high,
                    "heavy_tailed": averages.heavy_tailed,
                    "mean_of_successes": mean_of_successes(tally),
                    "n_reps": [tally.n_items] * len(median),
                    "ideal": [self.ideal] * len(median),
                    "note": averages.note,
                }
            )
        return by_name_and_size({"strategy": self._names}, list(self._tallies), cells)

    def compare(self, benchmark: Hashable) -> pd.DataFrame:
        """Each strategy's cost less the benchmark's, with the standard error of the paired difference."""
        column = self._names.index(key_of(benchmark, self._names, "benchmark"))
        cells = []
        for n_obs, tally in self._tallies.items():
            costs = self._averages[n_obs].value
            errors = paired_errors(tally, column) + 0 * (costs - costs[column])
            cells.append({"cost_diff": costs - costs[column], "std_error": errors})
        table = by_name_and_size({"strategy": self._names}, list(self._tallies), cells)
        return table[table["strategy"] != benchmark].reset_index(drop=True)

    def _preview(self) -> pd.DataFrame:
        table = super()._preview()
        lead = ["strategy", "n_obs", "median", "q05", "q95"] if table["heavy_tailed"].any() else []
        return table[[*lead, *table.columns.drop(lead)]]

    @property
    def caption(self) -> str:
        return f"Against the {self.ideal} ideal at risk aversion {self.risk_aversion:g}. Market: {self.truth}."

    def plot(self, ax: Any = None) -> Any:
        """Cost against sample size, with two standard errors. Where a mean is withheld, the median shows."""
        table = self.summary()
        withheld = table["cost"].isna() & (table["failures"] == 0)
        table["cost"] = table["cost"].mask(withheld, table["median"])
        label = "opportunity cost per period" + " (median where no mean exists)" * bool(withheld.any())
        return charts.lines(
            table,
            "n_obs",
            "cost",
            "strategy",
            ax,
            error="std_error",
            log="xy",
            labels=("observations", label),
        )


def by_name_and_size(labels: dict[str, Any], sizes: list[int], cells: list[dict[str, Any]]) -> pd.DataFrame:
    """A tidy table from each size's columns: the first label, then n_obs, then the other labels."""
    first, *others = labels
    columns = {name: [value for value in values for _ in sizes] for name, values in labels.items()}
    columns["n_obs"] = sizes * len(labels[first])
    columns |= {name: np.transpose([cell[name] for cell in cells]).ravel() for name in cells[0]}  # type: ignore[misc]
    return pd.DataFrame({name: columns[name] for name in (first, "n_obs", *others, *cells[0])})


def opportunity_cost(
    market: AbstractMarket,
    strategies: Any,
    n_obs: Any,
    risk_aversion: float,
    n_reps: int | None = None,
    seed: int = 0,
    *,
    rel_error: float | None = None,
    max_reps: int = 10_000_000,
    ideal: Ideal = "unconstrained",
) -> OpportunityCost:
    """What each strategy loses, in certainty equivalent, by estimating from `n_obs` periods of `market`.

    All strategies see the same draws. `n_reps` defaults to 20,000. `rel_error` instead runs until each
    standard error is that share of its cost, and raises if that would pass `max_reps`. The `ideal`
    investor knows the truth and is "unconstrained", or "constrained" as each strategy is.
    """
    simulation = Simulation.of(market, seed)
    named, sizes = named_strategies(strategies, simulation.assets), sample_sizes(n_obs)
    score = Cost(named.values(), risk_aversion, ideal)
    if rel_error is None:
        tallies = simulation.run(score, sizes, repetitions(DEFAULT_REPETITIONS if n_reps is None else n_reps))
    elif n_reps is not None:
        raise InputError("pass n_reps or rel_error, not both (max_reps caps rel_error)")
    else:
        goal = scalar_setting(rel_error, "rel_error", above=0)
        tallies = [_run_to(goal, repetitions(max_reps), simulation, score, size, list(named)) for size in sizes]
    by_size = dict(zip(sizes, tallies, strict=True))
    return OpportunityCost(simulation.description, ideal, float(risk_aversion), list(named), by_size)


def _run_to(goal: float, cap: int, simulation: Simulation, score: Cost, n_obs: int, names: list[Hashable]) -> Tally:
    (tally,) = simulation.run(score, [n_obs], min(_PILOT_REPETITIONS, cap))
    while True:
        averages = Averages.of(tally)
        errors = np.nan_to_num(averages.std_error)
        excess = np.divide(errors, goal * np.abs(averages.value), out=np.zeros_like(errors), where=errors > 0)
        # More draws cannot mend a failure, and do not make a heavy tail's standard error true.
        excess[averages.heavy_tailed & (tally.n_items >= min(10 * _PILOT_REPETITIONS, cap))] = 0
        if excess.max() <= 1:
            for name, note in zip(names, averages.note, strict=True):
                if note:
                    warnings.warn(f"rel_error cannot be met for {name!r} at n_obs={n_obs}: {note}", stacklevel=4)
            return tally
        needed = tally.n_items * excess.max() ** 2
        if tally.n_items >= cap or (needed > 4 * cap and not averages.heavy_tailed.any()):
            raise EstimationError(
                f"rel_error={goal:g} is out of reach for {names[excess.argmax()]!r} at n_obs={n_obs}: it needs about "
                f"{needed:.1e} repetitions, and max_reps is {cap:,}. Raise either"
            )
        # The margin makes stopping depend little on the luck of the draws so far.
        total = int(min(1.1 * needed, 10 * tally.n_items, cap))
        tally += simulation.run(score, [n_obs], total - tally.n_items, first=tally.n_items)[0]
