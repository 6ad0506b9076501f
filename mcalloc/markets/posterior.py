"""A market whose truth is itself uncertain."""

from typing import Any

from jaxtyping import PRNGKeyArray

from mcalloc.bayes.niw import NIW
from mcalloc.bayes.priors import Prior
from mcalloc.core.arrays import Matrix, Parameter, Vector
from mcalloc.core.rng import Rng
from mcalloc.core.settings import require_kind
from mcalloc.markets.base import prepared
from mcalloc.markets.built_in import AbstractBuiltInMarket, fitting
from mcalloc.markets.gaussian import GaussianWorld
from mcalloc.markets.world import World


class PosteriorMarket(AbstractBuiltInMarket):
    """Gaussian returns, with a new μ and Σ from an NIW in each repetition. `mean` and `cov` are predictive.

    Args:
        belief: the NIW to draw from.
        history: the (T, N) rows behind the belief, if any.

    Example:
        `PosteriorMarket.fit(returns)`.
    """

    belief: NIW
    history: Parameter

    moving = False
    gaussian = True

    def __init__(self, belief: NIW, *, history: Any = None) -> None:
        self.belief, self.history = require_kind(belief, NIW, "belief", "posterior(returns)"), history

    @classmethod
    def fit(cls, returns: Any, prior: Prior = None) -> "PosteriorMarket":
        """The market of `posterior(returns, prior)`."""
        return cls(fitting().posterior(returns, prior), history=fitting().as_table(returns).values.copy())

    @property
    def mean(self) -> Any:
        return self.belief.mean

    @property
    def cov(self) -> Any:
        return self.belief.predictive().cov

    @property
    def summary(self) -> str:
        return (
            f"Gaussian, with moments drawn in each repetition from an NIW worth {self.belief.mean_strength:g} periods"
        )

    def world(self, rng: Rng) -> World:
        return self._drawn(rng)

    def _drawn(self, rng: Rng) -> GaussianWorld:
        mean, root = self.belief.sampler().draw(rng)
        return GaussianWorld(mean, root.T @ root, root)

    def init(self, key: PRNGKeyArray) -> GaussianWorld:
        market, rng = prepared(self, key)
        return market._drawn(rng)

    def step(self, key: PRNGKeyArray, state: GaussianWorld) -> tuple[GaussianWorld, Vector]:
        return state, state.rows(prepared(self, key)[1], 0, 1, ())[0][0]

    def truth(self, state: GaussianWorld) -> tuple[Vector, Matrix]:
        return state.mean, state.cov
