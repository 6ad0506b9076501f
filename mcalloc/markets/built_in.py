"""What the built-in markets share: long-run moments that they can state, and where those came from."""

import abc
from collections.abc import Hashable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import Matrix, Parameter, Vector
from mcalloc.core.labels import bare, shown
from mcalloc.core.rng import Rng
from mcalloc.errors import InputError
from mcalloc.markets.base import AbstractMarket, overridden, prepared
from mcalloc.markets.world import StillWorld, World


def fitting() -> Any:
    """The host code of `.fit`. It reads labelled data and runs the engine, so it lives above this layer."""
    from mcalloc.studies import fitting

    return fitting


class AbstractBuiltInMarket(AbstractMarket):
    @property
    @abc.abstractmethod
    def summary(self) -> str:
        """The description of the class as it is built in."""

    @property
    def assets(self) -> list[Hashable]:
        return list(getattr(self.mean, "index", range(len(self.mean))))

    @property
    def description(self) -> str:
        changed = overridden(type(self), "init", "step", "truth")
        return f"{type(self).__name__}, a custom market built on: {self.summary}" if changed else self.summary

    def _require_honoured(self) -> None:
        super()._require_honoured()
        if overridden(type(self), "mean", "cov") and not overridden(type(self), "truth"):
            raise InputError(
                f"{type(self).__name__} overrides mean or cov, which changes no draw: "
                "pass them to the constructor, or override step(key, state) and truth(state) too"
            )

    def _host_only(self) -> dict[str, Any]:
        return {"origin": "", "history": None}


class AbstractMomentMarket(AbstractBuiltInMarket):
    """A market that is given its long-run mean and covariance."""

    _mean: Parameter
    _cov: Parameter
    history: Parameter
    origin: str = eqx.field(static=True)

    @property
    def mean(self) -> Any:
        return shown(self._mean)

    @property
    def cov(self) -> Any:
        return shown(self._cov)


class AbstractStillMarket(AbstractMomentMarket):
    """A market whose every row has those moments."""

    moving: ClassVar[bool] = False
    fixed: ClassVar[bool] = True

    @abc.abstractmethod
    def still_world(self) -> StillWorld: ...

    def world(self, rng: Rng) -> World:
        return self.still_world()

    def init(self, key: PRNGKeyArray) -> Any:
        return prepared(self, key)[0].still_world().start()

    def step(self, key: PRNGKeyArray, state: Any) -> tuple[Any, Vector]:
        market, rng = prepared(self, key)
        rows, state = market.still_world().rows(rng, 0, 1, state)
        return state, rows[0]

    def truth(self, state: Any) -> tuple[Vector, Matrix]:
        return jnp.asarray(bare(self._mean)), jnp.asarray(bare(self._cov))
