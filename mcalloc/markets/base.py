"""What a market is: a state, a step, and the truth of the next row."""

import abc
import copy
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import Matrix, Returns, Scalar, Vector, is_traced
from mcalloc.core.component import Component, entry_point, is_built_in
from mcalloc.core.labels import bare, is_by_name, is_pandas
from mcalloc.core.rng import KeyRng, Rng
from mcalloc.core.settings import whole_number
from mcalloc.core.tracing import tracing_user_code
from mcalloc.errors import InputError
from mcalloc.markets.stepped import SteppedWorld, checked_truth
from mcalloc.markets.world import World

# What the default `mean` and `cov` average over.
_PATHS, _ROWS = 128, 1024

if TYPE_CHECKING:
    default = property
else:

    class default:
        """A property that gives way to a subclass's field of the same name, as a plain one would not."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, market: Any, owner: type | None = None) -> Any:
            if market is None:
                raise AttributeError  # or a dataclass would take this for the field's default value
            return self._compute(market)


class AbstractMarket(Component):
    """Subclass this for a market of your own: declare its fields, and write `init`, `step` and `truth` in JAX.

    Fields hold arrays or floats, and a new value compiles nothing. `mean`, `cov`, `assets` and `description` have
    defaults, which a field or a property of the same name replaces.

    Example:
        ```
        class Arch(mc.AbstractMarket):
            alpha: float

            def init(self, key):
                return jnp.ones(3)

            def step(self, key, variances):
                row = jnp.sqrt(variances) * jax.random.normal(key, (3,))
                return 1 - self.alpha + self.alpha * row**2, row

            def truth(self, variances):
                return jnp.zeros(3), jnp.diag(variances)
        ```
    """

    # Whether the truth changes from row to row.
    moving: ClassVar[bool] = True
    # Whether every row of every repetition has the same truth.
    fixed: ClassVar[bool] = False
    # Whether its worlds can draw sample moments without drawing rows.
    gaussian: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if overridden(cls, "init", "step", "truth"):
            # A parent's fast path would pass these methods by.
            cls.world = AbstractMarket.world  # type: ignore[method-assign]
            cls.fixed = cls.gaussian = False
            cls.moving = vars(cls).get("moving", True)

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Any:
        """The state before the first row: any pytree of arrays."""

    @abc.abstractmethod
    def step(self, key: PRNGKeyArray, state: Any) -> tuple[Any, Vector]:
        """The next state, and one (N,) row of returns drawn with the moments `truth(state)`."""

    @abc.abstractmethod
    def truth(self, state: Any) -> tuple[Vector, Matrix]:
        """The mean and covariance of the next row."""

    @default
    def mean(self) -> Any:
        """The long-run mean. By default, `truth` is averaged along simulated paths."""
        return self._long_run()[0]

    @default
    def cov(self) -> Any:
        """The long-run covariance. By default, `truth` is averaged along simulated paths."""
        return self._long_run()[1]

    @default
    def assets(self) -> list[Hashable]:
        """By default, the labels of a pandas field with an entry for each asset, or else 0 to N − 1."""
        market = self._arrays_only()
        with tracing_user_code():
            shapes = eqx.filter_eval_shape(lambda m: checked_truth(m, m.init(jax.random.key(0)), float), market)
        n_assets = shapes[0].shape[0]
        labels = (value.axes[-1] for value in vars(self).values() if is_pandas(value))
        return list(next((names for names in labels if len(names) == n_assets), range(n_assets)))

    @default
    def description(self) -> str:
        """The truth that results on this market assume."""
        return f"{type(self).__name__}, a custom market"

    @default
    def history(self) -> Any:
        """The (T, N) rows that it was fitted to, or `None`."""
        return None

    @default
    def fit_size(self) -> int | None:
        """How many rows it was fitted to, or `None`."""
        return None if self.history is None else len(self.history)

    def sample(self, key: PRNGKeyArray, n_obs: int) -> Returns:
        """(n_obs, N) returns from one path, in JAX's working precision."""
        return _sample(self._arrays_only(), key, whole_number(n_obs, "n_obs"))

    def certainty_equivalent(self, weights: Any, risk_aversion: Any) -> Scalar:
        """w'μ − γ/2 w'Σw under the market's own long-run moments."""
        return weights @ self.mean - risk_aversion / 2 * (weights @ self.cov @ weights)

    def world(self, rng: Rng) -> World:
        return SteppedWorld.of(self, rng)

    def require_size(self, n_obs: int) -> None:
        """Raise `InputError` if samples of this size would mislead."""

    def bind(self, assets: Any) -> Self:
        self._require_honoured()
        return super().bind(assets)

    def canonical(self, n_assets: int) -> Self:
        self._require_honoured()
        market = self._arrays_only()
        promised = not self.moving and overridden(type(self), "init", "step", "truth")
        if promised and not is_traced(market) and _truth_moves(market):
            raise InputError(f"{type(self).__name__} sets moving = False, but step changes its truth: remove that line")
        return market

    def _require_honoured(self) -> None:
        if overridden(type(self), "sample"):
            raise InputError(
                f"{type(self).__name__} overrides sample, but studies draw rows with step: "
                "override step(key, state) and truth(state) instead, and sample will follow them"
            )

    def _require_one_order(self) -> None:
        """The methods see bare arrays, so labels in two orders would pair one asset's mean with another's risk."""
        seen: dict[frozenset[Hashable], tuple[str, list[Hashable]]] = {}
        for name, value in vars(self).items():
            for labels in _labels_of(name, value):
                first, order = seen.setdefault(frozenset(labels), (name, labels))
                if len(order) == len(labels) and order != labels:
                    raise InputError(
                        f"{type(self).__name__}'s {first} and {name} have the same labels in different orders, and "
                        "its methods see bare arrays: put them in one order, with reindex"
                    )

    def _arrays_only(self) -> Self:
        """A copy without the labels and text that only the host reads, which would each force a compilation."""
        if not is_built_in(type(self)):
            self._require_one_order()
        market = copy.copy(self)
        for name, value in vars(self).items():
            object.__setattr__(market, name, self._host_only().get(name, value))
        return jax.tree.map(lambda x: x.to_numpy(float) if is_pandas(x) else bare(x), market, is_leaf=is_by_name)

    def _host_only(self) -> dict[str, Any]:
        """Fields that compiled code never reads, and what to put in their place."""
        return {"description": ""}

    def _long_run(self) -> tuple[Any, Any]:
        market = self._arrays_only()
        if is_traced(market):
            return _long_run(market)
        with jax.enable_x64(True):
            mean, cov = map(np.asarray, _long_run(market))
        assets = self.assets
        if assets == list(range(len(mean))):
            return mean, cov
        import pandas as pd

        return pd.Series(mean, assets), pd.DataFrame(cov, assets, assets)


def _labels_of(name: str, value: Any) -> list[list[Hashable]]:
    if name == "assets":
        return [list(value)] if np.iterable(value) else []
    return [list(axis) for axis in value.axes] if is_pandas(value) else []


def overridden(kind: type, *names: str) -> bool:
    """Whether a user's class, among this one and its parents, defines any of these."""
    return any(name in vars(base) for base in kind.__mro__ if not is_built_in(base) for name in names)


def worlds_of(market: AbstractMarket, rng: Rng) -> Callable[[Rng], Any]:
    """From a repetition's noise to its world, which a fixed market makes only once."""
    shared = market.world(rng) if market.fixed else None
    return lambda noise: shared or market.world(noise.fold(0))


def prepared(market: Any, key: PRNGKeyArray) -> tuple[Any, KeyRng]:
    """A market in JAX's working precision, and a caller's key as its source of noise."""
    rng = KeyRng(key, jnp.result_type(float))
    return market._arrays_only().prepared(rng.dtype, 0), rng


@entry_point
def _sample(market: AbstractMarket, key: PRNGKeyArray, n_obs: int) -> Returns:
    market, rng = prepared(market, key)
    return market.world(rng.fold(0)).path(rng.fold(1), n_obs)[0]


@entry_point
def _long_run(market: AbstractMarket) -> tuple[Vector, Matrix]:
    market, rng = prepared(market, jax.random.key(0))

    def along_path(index: Any) -> tuple[Vector, Matrix]:
        return SteppedWorld.of(market, rng.fold(index).fold(0)).average_moments(rng.fold(index).fold(1), _ROWS)

    means, covs = lax.map(along_path, jnp.arange(_PATHS))
    gaps = means - means.mean(axis=0)
    return means.mean(axis=0), covs.mean(axis=0) + gaps.T @ gaps / _PATHS


@entry_point
def _truth_moves(market: AbstractMarket) -> Any:
    market, rng = prepared(market, jax.random.key(0))

    def along_path(index: Any) -> Any:
        world = SteppedWorld.of(market, rng.fold(index).fold(0))
        first, last = world.truth_at(world.state), world.truth_at(world.state_after(rng.fold(index).fold(1), index))
        pairs = (first.mean, last.mean), (first.cov, last.cov)
        return jnp.any(jnp.stack([jnp.abs(a - b).max() > 1e-5 * jnp.abs(a).max() for a, b in pairs]))

    return lax.map(along_path, jnp.arange(1, _PATHS)).any()
