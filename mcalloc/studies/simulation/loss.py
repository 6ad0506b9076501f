"""How far covariance estimates fall from the truth."""

from typing import Any

from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics import frobenius_loss, min_variance_loss, stein_loss
from mcalloc.rules.heuristics import EqualWeight
from mcalloc.strategy import Strategy
from mcalloc.studies.arguments import assets_of, key_of, named_estimators
from mcalloc.studies.simulation.experiment import DEFAULT_REPETITIONS, Experiment
from mcalloc.studies.simulation.simulate import Simulation

LOSSES = {
    "frobenius": "relative squared Frobenius loss",
    "stein": "Stein loss",
    "min_variance": "true variance of the minimum-variance\nportfolio, over the best",
}


class EstimationLoss(Simulation):
    _labels = "estimator", "loss", "value"
    _statistics = "std_error failures mean_of_successes note"

    def plot(self, ax: Any = None, loss: str = "stein", *, x: str | None = None) -> Any:  # type: ignore[override]
        """One loss against sample size, or a grid's axis, with two standard errors."""
        return self._lines(key_of(loss, LOSSES, "loss"), LOSSES[loss], ax, x, log="")


def estimation_loss(
    market: AbstractMarket, estimators: Any, n_obs: Any, n_reps: int = DEFAULT_REPETITIONS, seed: int = 0
) -> EstimationLoss:
    """Three average losses of each covariance estimate S from `n_obs` periods, on the same draws.

    "frobenius" is ‖S − Σ‖² / ‖Σ‖², "stein" is tr(SΣ⁻¹) − log det(SΣ⁻¹) − N, and "min_variance" is the true
    variance of the minimum-variance portfolio built from S, over the least possible.

    Args:
        market, n_obs, n_reps, seed: as for `simulate`.
        estimators: one, a dict of them by name, or a `grid`.

    Example:
        `estimation_loss(market, {"sample": PlugIn(), "shrunk": LedoitWolf()}, [20, 40]).compare("sample")`
    """
    named = {
        name: Strategy(EqualWeight(), each) for name, each in named_estimators(estimators, assets_of(market)).items()
    }
    cells = Experiment.of(market, named, [frobenius_loss, stein_loss, min_variance_loss], seed).run(n_obs, n_reps)
    return EstimationLoss(market.description, list(named), list(LOSSES), cells)
