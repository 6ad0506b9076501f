"""The cost's derivatives in a strategy's settings, which are named by paths such as "estimator.intensity"."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.arrays import Parameter
from mcalloc.estimators.moments import Moments
from mcalloc.metrics.base import AbstractMetric, Outcome
from mcalloc.metrics.utility import Cost
from mcalloc.strategy import Strategy


class CostAndGradient(AbstractMetric):
    """One strategy's cost, and then its derivative in each chosen setting."""

    cost: Cost
    values: Parameter
    paths: tuple[str, ...] = eqx.field(static=True)

    reruns_estimator = True

    @property
    def size(self) -> int:
        return 1 + len(self.paths)

    def reference(self, truth: Moments) -> Any:
        return self.cost.reference(truth)

    def measure(self, outcome: Outcome, reference: Any) -> tuple[Array, Array]:
        def evaluate(values: Array) -> Any:
            strategy = with_settings(outcome.strategy, self.paths, values)
            value, status = self.cost.measure(Outcome(strategy, outcome.sample, outcome.truth), reference)
            return value, (value, status)

        # Forward mode passes through loops whose length is data, and there are few settings.
        gradient, (value, status) = jax.jacfwd(evaluate, has_aux=True)(self.values)
        return jnp.append(value, gradient), jnp.broadcast_to(status, self.size)


def with_settings(strategy: Strategy, paths: tuple[str, ...], values: Any) -> Strategy:
    def replace(path: Any, leaf: Any) -> Any:
        return values[paths.index(_name(path))] if _name(path) in paths else leaf

    return jax.tree.map_with_path(replace, strategy)


def settings_of(strategy: Strategy) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(strategy)}


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path).lstrip(".")
