"""Choosing hyperparameters by differentiating through the simulation."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from mcalloc.core.arrays import Parameter
from mcalloc.core.settings import require_kind, whole_number
from mcalloc.errors import EstimationError, InputError
from mcalloc.estimators.moments import Moments
from mcalloc.markets.base import AbstractMarket
from mcalloc.sample import Sample
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.arguments import as_list, repetitions, rng_from
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.cost import DEFAULT_REPETITIONS, Cost, OpportunityCost
from mcalloc.studies.simulation.trial import Score, Simulation, sample_sizes

_SHARES = ("intensity", "weight")  # searched from 0 to 1
_STRENGTHS = ("mean_strength", "cov_strength", "halflife")  # searched on a log scale
_STRONGEST = 1e6
_MOST_STEPS = 100


class CostAndGradient(Score):
    """One strategy's cost, and then its derivative in each chosen setting."""

    cost: Cost
    values: Parameter
    paths: tuple[str, ...] = eqx.field(static=True)

    @property
    def n_columns(self) -> int:
        return 1 + len(self.paths)

    def reference(self, truth: Moments) -> Any:
        return self.cost.reference(truth)

    def __call__(self, sample: Sample, truth: Moments, reference: Any) -> tuple[Array, Array]:
        def evaluate(values: Array) -> Any:
            strategy = with_settings(self.cost.strategies[0], self.paths, values)
            cost, status = Cost([strategy], self.cost.risk_aversion)(sample, truth, reference)
            return cost[0], (cost, status)

        # Forward mode passes through loops whose length is data, and there are few settings.
        gradient, (cost, status) = jax.jacfwd(evaluate, has_aux=True)(self.values)
        return jnp.concatenate([cost, gradient]), jnp.broadcast_to(status, self.n_columns)


def with_settings(strategy: Strategy, paths: tuple[str, ...], values: Any) -> Strategy:
    def replace(path: Any, leaf: Any) -> Any:
        return values[paths.index(_name(path))] if _name(path) in paths else leaf

    return jax.tree.map_with_path(replace, strategy)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Tuning(Result):
    """`strategy` is the tuned one. `costs` holds "start" and "tuned", on draws that the search did not see."""

    strategy: Strategy
    parameters: pd.DataFrame  # parameter, start, tuned, at_limit
    costs: OpportunityCost

    def summary(self) -> pd.DataFrame:
        """A row for each parameter, then one for the cost, with the standard error of its paired change."""
        start, tuned = self.costs.summary()["cost"]
        cost = {
            "parameter": "cost",
            "start": start,
            "tuned": tuned,
            "at_limit": False,
            "std_error": self.gain_std_error,
        }
        return pd.concat([self.parameters, pd.DataFrame([cost])], ignore_index=True)

    @property
    def gain(self) -> float:
        return -float(self.costs.compare("start")["cost_diff"].item())

    @property
    def gain_std_error(self) -> float:
        return float(self.costs.compare("start")["std_error"].item())

    @property
    def caption(self) -> str:
        return self.costs.caption

    def plot(self, ax: Any = None) -> Any:
        table = self.costs.summary().eval("low = cost - 2 * std_error\nhigh = cost + 2 * std_error")
        return charts.intervals(table, "strategy", "cost", "low", "high", ax, axis_label="opportunity cost per period")


def tune(
    market: AbstractMarket,
    strategy: Strategy,
    n_obs: int,
    risk_aversion: float,
    parameters: Any = None,
    n_reps: int = DEFAULT_REPETITIONS,
    seed: int = 0,
) -> Tuning:
    """Minimise a strategy's opportunity cost over its prior strengths, fixed intensity, half-life or blend weight.

    `parameters` names some of "mean_strength", "cov_strength", "intensity", "halflife" and "weight"; by
    default, all that the strategy has. The search starts from their present values.
    """
    from scipy.optimize import minimize  # slow to import, and seldom needed

    simulation, n_reps = Simulation.of(market, seed), repetitions(n_reps)
    bound = require_kind(strategy, Strategy, "strategy", "Strategy(MinVariance(), LedoitWolf(0.5))").bind(
        simulation.assets
    )
    sizes, settings = sample_sizes(whole_number(n_obs, "n_obs")), _settings(bound, parameters)
    paths, start, cost = tuple(settings), np.array(list(settings.values())), Cost([bound], risk_aversion)
    is_share = np.array([path.endswith(_SHARES) for path in paths])
    # An inverse Wishart is proper only above N − 1.
    offset = np.array([(len(simulation.assets) - 1) * path.endswith("cov_strength") for path in paths])
    limits = np.where(is_share[:, None], [0, 1], np.log([1e-2, _STRONGEST]))

    def values_at(point: np.ndarray) -> np.ndarray:
        return np.where(is_share, point, offset + np.exp(point))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = values_at(point)
        (tally,) = simulation.run(CostAndGradient(cost, values, paths), sizes, n_reps, keep_draws=False)
        if tally.failures.any():
            if point is origin:
                raise EstimationError(f"the strategy fails as it stands: {tally.reason(int(tally.failures.argmax()))}")
            return worst, np.zeros_like(point)
        # On a log scale, the tolerances hold in any units.
        size = max(tally.mean[0], 1e-300)
        return np.log(size), tally.mean[1:] / size * np.where(is_share, 1, values - offset)

    origin = np.clip(np.where(is_share, start, np.log(np.maximum(start - offset, 1e-300))), *limits.T)
    worst = objective(origin)[0] + 1
    best = minimize(
        objective,
        origin,
        jac=True,
        bounds=limits,
        method="L-BFGS-B",
        options={"maxfun": _MOST_STEPS, "ftol": 1e-7},
    )
    values = values_at(best.x)

    pair = Cost([bound, with_settings(bound, paths, values)], risk_aversion)
    fresh = dataclasses.replace(simulation, rng=rng_from(seed, stream=1)).run(pair, sizes, n_reps)
    costs = OpportunityCost(simulation.description, pair.ideal, risk_aversion, ["start", "tuned"], {sizes[0]: fresh[0]})
    at_limit = (best.x[:, None] == limits).any(axis=1)
    table = pd.DataFrame({"parameter": paths, "start": start, "tuned": values, "at_limit": at_limit})
    return Tuning(with_settings(strategy, paths, values), table, costs)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path).lstrip(".")


def _settings(strategy: Strategy, wanted: Any) -> dict[str, float]:
    """The tunable settings by path, such as "estimator.prior.mean_strength"."""
    leaves = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(strategy)}
    found = {path: float(leaf) for path, leaf in leaves.items() if path.rsplit(".")[-1] in _SHARES + _STRENGTHS}
    hint = f"only settings named {', '.join(_SHARES + _STRENGTHS)} are tuned, as in LedoitWolf(intensity=0.5)"
    if not found:
        raise InputError(f"the strategy has nothing to tune: {hint}")
    names = list(found) if wanted is None else as_list(wanted, "parameters")
    for name in names:
        if not any(f".{path}".endswith(f".{name}") for path in found):
            raise InputError(f"the strategy has no {name!r} to tune, only {list(found)}: {hint}")
    return {path: value for path, value in found.items() if any(f".{path}".endswith(f".{name}") for name in names)}
