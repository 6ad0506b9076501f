"""What a simulation needs of a metric."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.component import Component
from mcalloc.core.rng import CounterRng
from mcalloc.core.tracing import arguments_read
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Context, Moments
from mcalloc.sample import Rows, Sample
from mcalloc.strategy import Decision, Strategy

# To a rule that reads `moments.count`, knowing the truth is having this many observations.
_COUNT_OF_TRUTH = 1e7


@dataclasses.dataclass
class Outcome:
    """One strategy on one sample. It decides when a metric first asks, and only once."""

    strategy: Strategy
    sample: Sample | None  # absent if another kernel made the estimate
    truth: Moments
    estimate: Moments | None = None  # if other strategies share it

    @functools.cached_property
    def decision(self) -> Decision:
        if self.estimate is None:
            assert self.sample is not None
            return self.strategy.decide(self.sample)
        return Decision(*self.strategy.rule.checked_allocate(self.estimate), self.estimate)


class AbstractMetric(Component):
    """A figure, or `size` of them. Work that does not depend on the sample goes in a reference, made once a truth."""

    # Whether it runs the strategy's rule on the truth, which has no rows.
    reruns_rule: ClassVar[bool] = False
    # Whether it runs the strategy's estimator itself.
    reruns_estimator: ClassVar[bool] = False
    # It grows as this power of the weights, so its tail index is theirs over this. 0 if it is bounded.
    degree: ClassVar[float | None] = None

    @property
    def size(self) -> int:
        return 1

    def reads_rows(self, n_assets: int) -> bool:
        """Whether it reads `decision.moments.scenarios`, so that every strategy must be given the exact rows."""
        return False

    def reference(self, truth: Moments) -> Any:
        """What all strategies are measured against."""

    def own_reference(self, strategy: Strategy, truth: Moments) -> Any:
        """What takes the place of `reference` for this strategy, if anything."""

    @abc.abstractmethod
    def measure(self, outcome: Outcome, reference: Any) -> tuple[Array, Array]:
        """Values, and the statuses that they answer to."""


class AbstractDecisionMetric(AbstractMetric):
    """One figure from a decision and the truth, so it can also be called as a plain function is."""

    @abc.abstractmethod
    def of(self, decision: Decision, truth: Moments, reference: Any) -> tuple[Array, Array]: ...

    def measure(self, outcome: Outcome, reference: Any) -> tuple[Array, Array]:
        return self.of(outcome.decision, outcome.truth, reference)

    def __call__(self, decision: Decision, truth: Moments) -> Array:
        return self.of(decision, truth, self.reference(truth))[0]


class Function(AbstractDecisionMetric):
    """A plain function, which fails where the decision does."""

    function: Callable[[Decision, Moments], Any]
    known_degree: float | None = eqx.field(static=True, default=None)

    @property
    def degree(self) -> float | None:  # type: ignore[override]
        return self.known_degree

    def reads_rows(self, n_assets: int) -> bool:
        if str(getattr(self.function, "__module__", "")).startswith("mcalloc."):
            return False

        def probe(rows: Array, mean: Array, cov: Array) -> Any:
            truth = Moments.of(mean, cov)
            return self.function(Decision(mean, jnp.int32(0), as_estimate(truth, Rows(rows))), truth)

        shapes = [(n_assets + 1000, n_assets), (n_assets,), (n_assets, n_assets)]
        try:
            return arguments_read(probe, shapes)[0]
        except Exception:
            # It may need the real sample's length or diagnostics. A true fault recurs when it is compiled.
            return "scenarios" in getattr(getattr(self.function, "__code__", None), "co_names", ())

    def of(self, decision: Decision, truth: Moments, reference: None) -> tuple[Array, Array]:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        try:
            value = self.function(decision, truth)
        except (TypeError, AttributeError) as error:
            if "Decision'" not in str(error):
                raise
            raise InputError(
                f"the metric {name} is called with (decision, truth), and a decision has .weights, .moments and "
                f".status: {error}"
            ) from error
        shape = () if isinstance(value, int | float) else getattr(value, "shape", None)
        if shape != ():
            given = type(value).__name__ if shape is None else f"shape {shape}"
            raise InputError(f"the metric {name} must give one number, not {given}: use a metric for each number")
        return jnp.asarray(value, truth.mean.dtype), decision.status


def as_estimate(truth: Moments, rows: Rows | None = None) -> Moments:
    """The truth as a rule expects to see an estimate, with a count and a key."""
    dtype = truth.mean.dtype
    context = Context(jnp.asarray(_COUNT_OF_TRUTH, dtype), rows, CounterRng(jnp.uint64(0), dtype))
    return dataclasses.replace(truth, context=context)
