"""Certainty equivalents, and what is lost against an investor who knows the truth."""

import dataclasses
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcalloc.core.arrays import Integer, Parameter, Scalar, Vector
from mcalloc.core.settings import scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.metrics.base import AbstractDecisionMetric, AbstractMetric, Outcome, as_estimate
from mcalloc.rules.base import Allocation
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.optimisers import AbstractOptimiser, MaxSharpe, MeanVariance
from mcalloc.rules.target_risk import VolatilityTarget
from mcalloc.strategy import Decision, Strategy

Ideal = Literal["unconstrained", "constrained"]

SOURCES = ("rule", "mean", "covariance", "interaction", "total")


class CertaintyEquivalent(AbstractDecisionMetric):
    risk_aversion: Parameter

    degree = 2

    def of(self, decision: Decision, truth: Moments, reference: None) -> tuple[Array, Array]:
        return truth.certainty_equivalent(decision.weights, self.risk_aversion), decision.status


class Cost(AbstractDecisionMetric):
    risk_aversion: Parameter
    cash: Parameter  # data, so that both kinds of investor share a kernel
    ideal: Ideal = eqx.field(static=True)

    degree = 2

    def reference(self, truth: Moments) -> Scalar:
        reach = jnp.where(self.cash, jnp.inf, 0).astype(truth.mean.dtype)
        limits = eqx.tree_at(lambda limits: limits.budget, Constraints(), (1 - reach, 1 + reach))
        return self._best_within(limits, truth)

    def own_reference(self, strategy: Strategy, truth: Moments) -> Scalar | None:
        parts = strategy.rule.parts()
        optimiser = next((part for part in parts if isinstance(part, AbstractOptimiser)), None)
        # A rule's limits do not hold once its weights are scaled to a volatility.
        if self.ideal == "unconstrained" or optimiser is None or any(isinstance(x, VolatilityTarget) for x in parts):
            return None
        return self._best_within(optimiser.constraints, truth)

    def _best_within(self, limits: Constraints | None, truth: Moments) -> Scalar:
        """What a mean-variance investor earns. With no limits, the weights need only sum to 1."""
        rule = eqx.tree_at(
            lambda r: r.constraints, MeanVariance(self.risk_aversion), limits, is_leaf=lambda x: x is None
        )
        seen = truth
        if limits is not None and (benchmark := limits.benchmark_weights(truth.ones)) is not None:
            # The rule maximises active utility, which with these means is total utility less a constant.
            seen = dataclasses.replace(truth, mean=truth.mean - self.risk_aversion * truth.cov @ benchmark)
        return truth.certainty_equivalent(rule.checked_allocate(seen).weights, self.risk_aversion)

    def of(self, decision: Decision, truth: Moments, reference: Scalar) -> tuple[Array, Array]:
        return reference - truth.certainty_equivalent(decision.weights, self.risk_aversion), decision.status

    def measure(self, outcome: Outcome, reference: Scalar) -> tuple[Array, Array]:
        cost, status = super().measure(outcome, reference)
        if _may_sum_to_minus_one(outcome.strategy):
            return cost, status
        return cost, first_failure(status, jnp.where(self.cash, 0, _holds_cash(outcome.decision.weights)))


class CostBySource(AbstractMetric):
    """The cost of each of `SOURCES`, from giving the rule the true mean, the true covariance, or both."""

    cost: Cost

    reruns_rule = True

    @property
    def size(self) -> int:
        return len(SOURCES)

    def own_reference(self, strategy: Strategy, truth: Moments) -> tuple[Scalar, Allocation]:
        best = self.cost.own_reference(strategy, truth)
        return self.cost.reference(truth) if best is None else best, strategy.rule.checked_allocate(as_estimate(truth))

    def measure(self, outcome: Outcome, reference: tuple[Scalar, Allocation]) -> tuple[Array, Array]:
        (best, informed), truth, both = reference, outcome.truth, outcome.decision.moments
        mixtures = dataclasses.replace(both, covariance=truth.covariance), dataclasses.replace(both, mean=truth.mean)
        allocations = [informed, *map(outcome.strategy.rule.checked_allocate, mixtures)]
        rule, mean, cov = (best - truth.certainty_equivalent(a.weights, self.cost.risk_aversion) for a in allocations)
        total, on_total = self.cost.measure(outcome, best)
        on_rule, on_mean, on_cov = (first_failure(informed.status, allocation.status) for allocation in allocations)
        return (
            jnp.stack([rule, mean - rule, cov - rule, total - mean - cov + rule, total]),
            jnp.stack([on_rule, on_mean, on_cov, first_failure(on_mean, on_cov, on_total), on_total]),
        )


def certainty_equivalent(risk_aversion: float) -> CertaintyEquivalent:
    """The metric w'μ − γ/2 w'Σw. What the weights leave in cash earns nothing.

    Args:
        risk_aversion: γ, in the market's units.

    Example:
        `simulate(market, strategies, 120, {"utility": certainty_equivalent(3)})`
    """
    return CertaintyEquivalent(scalar_setting(risk_aversion, "risk_aversion", above=0))


def cost(risk_aversion: float, *, cash: bool = False, ideal: Ideal = "unconstrained") -> Cost:
    """The metric of opportunity cost: the certainty equivalent of an investor who knows the truth, less a decision's.

    Args:
        risk_aversion: γ, in the market's units.
        cash: read the market as excess returns, and let the ideal investor hold cash. Without it, weights
            must sum to 1.
        ideal: that investor is "unconstrained", or "constrained" as each strategy is.

    Example:
        `simulate(market, strategies, 120, {"cost": cost(3, cash=True)})`
    """
    if ideal not in ("unconstrained", "constrained"):
        raise InputError(f"ideal must be 'unconstrained' or 'constrained', not {ideal!r}", option="ideal")
    if cash not in (True, False):
        raise InputError(f"cash must be True or False, not {cash!r}", option="cash")
    return Cost(scalar_setting(risk_aversion, "risk_aversion", above=0), np.bool_(cash), ideal)


def _may_sum_to_minus_one(strategy: Any) -> bool:
    return any(isinstance(part, MaxSharpe) and part.constraints is None for part in strategy.rule.parts())


def _holds_cash(weights: Vector) -> Integer:
    """Rounding grows with leverage, and an iterative rule may meet its budget only to a few digits."""
    tolerance = max(1e-5, 1e3 * float(jnp.finfo(weights.dtype).eps))
    return fail_if(jnp.abs(weights.sum() - 1) > tolerance * jnp.abs(weights).sum(), Status.HOLDS_CASH)
