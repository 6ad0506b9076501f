"""A market whose truth is itself uncertain."""

from typing import Any

from mcalloc.bayes.niw import NIW
from mcalloc.bayes.priors import Prior
from mcalloc.core.rng import Rng
from mcalloc.core.settings import require_kind
from mcalloc.markets.base import AbstractMarket
from mcalloc.markets.gaussian import GaussianWorld


class PosteriorMarket(AbstractMarket):
    """Gaussian returns, with a new μ and Σ from an NIW in each repetition. `mean` and `cov` are predictive."""

    belief: NIW

    fixed = False
    gaussian = True

    def __init__(self, belief: NIW) -> None:
        self.belief = require_kind(belief, NIW, "belief", "posterior(returns)")

    @classmethod
    def fit(cls, returns: Any, prior: Prior = None) -> "PosteriorMarket":
        from mcalloc.studies.posterior.conjugate import posterior

        return cls(posterior(returns, prior))

    @property
    def mean(self) -> Any:
        return self.belief.mean

    @property
    def cov(self) -> Any:
        return self.belief.predictive().cov

    @property
    def description(self) -> str:
        return (
            f"Gaussian, with moments drawn in each repetition from an NIW worth {self.belief.mean_strength:g} periods"
        )

    def world(self, rng: Rng) -> GaussianWorld:
        mean, root = self.belief.sampler().draw(rng)
        return GaussianWorld(mean, root.T @ root, root)
