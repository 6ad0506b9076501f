"""Choosing hyperparameters by differentiating through the simulation."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.settings import require_kind, whole_number
from mcalloc.engine import tracing_once
from mcalloc.errors import EstimationError, InputError
from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics.gradient import CostAndGradient, settings_of, with_settings
from mcalloc.metrics.utility import cost
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.arguments import as_list, assets_of, repetitions, rng_from, sample_sizes
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.cost import COST_LABEL, OpportunityCost
from mcalloc.studies.simulation.experiment import DEFAULT_REPETITIONS, Experiment

_SHARES = ("intensity", "weight")  # searched from 0 to 1
_STRENGTHS = ("mean_strength", "cov_strength", "halflife")  # searched on a log scale
_STRONGEST = 1e6
_MOST_STEPS = 100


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
        return charts.intervals(table, "strategy", "cost", "low", "high", ax, axis_label=COST_LABEL)


@tracing_once()
def tune(
    market: AbstractMarket,
    strategy: Strategy,
    n_obs: int,
    risk_aversion: float,
    parameters: Any = None,
    n_reps: int = DEFAULT_REPETITIONS,
    seed: int = 0,
    *,
    cash: bool = False,
) -> Tuning:
    """Minimise a strategy's opportunity cost over its prior strengths, fixed intensity, half-life or blend weight.

    Args:
        market, n_obs, risk_aversion, n_reps, seed, cash: as for `opportunity_cost`, with one sample size.
        strategy: where the search starts.
        parameters: some of "mean_strength", "cov_strength", "intensity", "halflife" and "weight"; by default,
            all that the strategy has.

    Example:
        `tune(market, Strategy(MinVariance(), LedoitWolf(0.5)), 36, risk_aversion=3).strategy`
    """
    from scipy.optimize import minimize  # slow to import, and seldom needed

    assets, n_obs, n_reps = assets_of(market), whole_number(n_obs, "n_obs"), repetitions(n_reps)
    require_kind(strategy, Strategy, "strategy", "Strategy(MinVariance(), LedoitWolf(0.5))")
    settings, metric = _settings(strategy, parameters), cost(risk_aversion, cash=cash)
    paths, start = tuple(settings), np.array(list(settings.values()))
    if not market.moving and any(path.endswith("halflife") for path in paths):
        raise InputError(
            "this market's truth does not move, so the longest halflife always wins, whatever real returns do: "
            "tune it on GarchMarket.fit(returns), or leave it out of parameters="
        )
    # The paths are those of the strategy as it was given.
    search, worst = Experiment.of(market, strategy, [metric], seed, canonical=False), None
    sizes = sample_sizes(n_obs, market)
    is_share = np.array([path.endswith(_SHARES) for path in paths])
    # An inverse Wishart is proper only above N − 1.
    offset = np.array([(len(assets) - 1) * path.endswith("cov_strength") for path in paths])
    limits = np.where(is_share[:, None], [0, 1], np.log([1e-2, _STRONGEST]))

    def values_at(point: np.ndarray) -> np.ndarray:
        return np.where(is_share, point, offset + np.exp(point))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = values_at(point)
        tally = dataclasses.replace(search, metrics=(CostAndGradient(metric, values, paths),)).tallies(
            sizes, n_reps, 0
        )[0]
        if tally.failures.any():
            if worst is None:
                raise EstimationError(f"the strategy fails as it stands: {tally.reason(int(tally.failures.argmax()))}")
            return worst, np.zeros_like(point)
        # On a log scale, the tolerances hold in any units.
        size = max(tally.mean[0], 1e-300)
        return np.log(size), tally.mean[1:] / size * np.where(is_share, 1, values - offset)

    origin = np.clip(np.where(is_share, start, np.log(np.maximum(start - offset, 1e-300))), *limits.T)
    worst = objective(origin)[0] + 1
    options = {"maxfun": _MOST_STEPS, "ftol": 1e-7}
    best = minimize(objective, origin, jac=True, bounds=limits, method="L-BFGS-B", options=options)
    values = values_at(best.x)

    pair = {"start": strategy, "tuned": with_settings(strategy, paths, values)}
    fresh = dataclasses.replace(Experiment.of(market, pair, [metric], seed), rng=rng_from(seed, stream=1))
    cells = fresh.run(n_obs, n_reps)
    costs = OpportunityCost(market.description, list(pair), ["cost"], cells, metric.ideal, risk_aversion, cash)
    at_limit = (best.x[:, None] == limits).any(axis=1)
    table = pd.DataFrame({"parameter": paths, "start": start, "tuned": values, "at_limit": at_limit})
    return Tuning(pair["tuned"], table, costs)


def _settings(strategy: Strategy, wanted: Any) -> dict[str, float]:
    """The tunable settings by path, such as "estimator.prior.mean_strength"."""
    leaves = settings_of(strategy)
    found = {path: float(leaf) for path, leaf in leaves.items() if path.rsplit(".")[-1] in _SHARES + _STRENGTHS}
    hint = f"only settings named {', '.join(_SHARES + _STRENGTHS)} are tuned, as in LedoitWolf(intensity=0.5)"
    if not found:
        raise InputError(f"the strategy has nothing to tune: {hint}")
    names = list(found) if wanted is None else as_list(wanted, "parameters")
    for name in names:
        if not any(f".{path}".endswith(f".{name}") for path in found):
            raise InputError(f"the strategy has no {name!r} to tune, only {list(found)}: {hint}")
    return {path: value for path, value in found.items() if any(f".{path}".endswith(f".{name}") for name in names)}
