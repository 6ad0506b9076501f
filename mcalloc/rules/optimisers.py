"""Rules that optimise over the efficient frontier: by formula when free, by quadratic program when constrained.

All take the same constraints. `bounds` is `(lower, upper)`, each `None`, a number, a sequence or a
mapping by asset name. `groups` holds `Group`s. `max_leverage` limits Σ|w|. In a backtest,
`turnover_penalty` times Σ|w − holdings| is charged to the objective.
"""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp

from mcalloc.core.arrays import Integer, Parameter, Scalar, Vector, negligible, safe_divide
from mcalloc.core.settings import scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.moments import Moments, Position
from mcalloc.linalg.qp import maximise_ratio, minimise
from mcalloc.rules.base import AbstractRule, Allocation, solved
from mcalloc.rules.constraints import Constraints


class AbstractOptimiser(AbstractRule):
    constraints: Constraints | None

    masks = True

    @abc.abstractmethod
    def formula(self, moments: Moments) -> Allocation: ...

    @abc.abstractmethod
    def program(
        self, constraints: Constraints, moments: Moments, position: Position | None
    ) -> tuple[Vector, Integer]: ...

    @property
    def matrix_free(self) -> bool:  # type: ignore[override]
        return self.constraints is None

    @property
    def reads_holdings(self) -> bool:
        return self.constraints is not None and self.constraints.turnover_penalty is not None

    def allocate(self, moments: Moments) -> Allocation:
        if self.constraints is None:
            return self.formula(moments)
        weights, status = self.program(self.constraints, moments, moments.position)
        # The search sees only the assets that it frees, so it could miss a singular covariance.
        return Allocation(weights, first_failure(fail_if(moments.covariance.is_singular(), Status.SINGULAR), status))


class MinVariance(AbstractOptimiser):
    """Minimises w'Σw. Unconstrained, w = Σ⁻¹1 / 1'Σ⁻¹1."""

    def __init__(
        self,
        bounds: Any = None,
        *,
        groups: Any = None,
        max_leverage: Any = None,
        turnover_penalty: Any = None,
    ) -> None:
        self.constraints = _constraints(bounds, groups, max_leverage, turnover_penalty)

    def formula(self, moments: Moments) -> Allocation:
        direction = moments.covariance.solve(moments.ones)
        return solved(direction / direction.sum())

    def program(self, constraints: Constraints, moments: Moments, position: Position | None) -> tuple[Vector, Integer]:
        scale = 1 / (2 * _average_variance(moments))
        return minimise(*constraints.problem(moments, position, reward=0 * moments.ones, cost_scale=scale))


class MeanVariance(AbstractOptimiser):
    """Maximises w'μ − γ/2 w'Σw. γ is in the data's units: 0.5 on percent is 50 on fractions."""

    risk_aversion: Parameter

    def __init__(
        self,
        risk_aversion: Any,
        bounds: Any = None,
        *,
        groups: Any = None,
        max_leverage: Any = None,
        turnover_penalty: Any = None,
    ) -> None:
        self.risk_aversion = scalar_setting(risk_aversion, "risk_aversion", above=0)
        self.constraints = _constraints(bounds, groups, max_leverage, turnover_penalty)

    def formula(self, moments: Moments) -> Allocation:
        safest, tilt = _frontier(moments, _spread(moments)[1])
        return solved(safest + tilt / self.risk_aversion)

    def program(self, constraints: Constraints, moments: Moments, position: Position | None) -> tuple[Vector, Integer]:
        scale = 1 / (self.risk_aversion * _average_variance(moments))
        return minimise(*constraints.problem(moments, position, reward=scale * _spread(moments)[1], cost_scale=scale))


class TargetReturn(AbstractOptimiser):
    """Minimises w'Σw with w'μ equal to `target`, a return per period."""

    target: Parameter

    def __init__(
        self,
        target: Any,
        bounds: Any = None,
        *,
        groups: Any = None,
        max_leverage: Any = None,
        turnover_penalty: Any = None,
    ) -> None:
        self.target = scalar_setting(target, "target")
        self.constraints = _constraints(bounds, groups, max_leverage, turnover_penalty)

    def aimed_at(self, target: Scalar) -> "TargetReturn":
        return eqx.tree_at(lambda rule: rule.target, self, target)

    def formula(self, moments: Moments) -> Allocation:
        row, value = self._equality(moments)
        safest, tilt = _frontier(moments, row)
        weights, status = solved(safest + tilt * safe_divide(value - row @ safest, row @ tilt))
        return Allocation(weights, first_failure(status, fail_if(jnp.all(row == 0) & (value != 0), Status.INFEASIBLE)))

    def program(self, constraints: Constraints, moments: Moments, position: Position | None) -> tuple[Vector, Integer]:
        scale, equality = 1 / (2 * _average_variance(moments)), self._equality(moments)
        return minimise(
            *constraints.problem(moments, position, reward=0 * moments.ones, cost_scale=scale, equality=equality)
        )

    def _equality(self, moments: Moments) -> tuple[Vector, Scalar]:
        """The target as row'w = value, with entries of about one. Equal means give a row of zeros."""
        average, spread = _spread(moments)
        rounding = negligible(spread.dtype) * jnp.abs(moments.mean).max()
        size, gap = jnp.abs(spread).max(), self.target - average
        size = jnp.where(size > rounding, size, 0)
        missed = (jnp.abs(gap) > rounding).astype(gap.dtype)
        return safe_divide(spread, size), jnp.where(size > 0, safe_divide(gap, size), missed)


class MaxSharpe(AbstractOptimiser):
    """Maximises w'μ / √(w'Σw). Unconstrained, w = Σ⁻¹μ / |1'Σ⁻¹μ|, which can sum to −1."""

    def __init__(
        self,
        bounds: Any = None,
        *,
        groups: Any = None,
        max_leverage: Any = None,
        turnover_penalty: Any = None,
    ) -> None:
        self.constraints = _constraints(bounds, groups, max_leverage, turnover_penalty)

    def formula(self, moments: Moments) -> Allocation:
        direction, status = solved(moments.covariance.solve(moments.mean))
        status = first_failure(status, fail_if(jnp.all(moments.mean == 0), Status.NO_POSITIVE_MEAN))
        return Allocation(direction / jnp.abs(direction.sum()), status)

    def program(self, constraints: Constraints, moments: Moments, position: Position | None) -> tuple[Vector, Integer]:
        scale = safe_divide(jnp.ones_like(moments.mean[0]), jnp.abs(moments.mean).max())
        return maximise_ratio(*constraints.problem(moments, position, reward=scale * moments.mean, cost_scale=scale))


def _constraints(*settings: Any) -> Constraints | None:
    return None if all(setting is None for setting in settings) else Constraints(*settings)


def _average_variance(moments: Moments) -> Scalar:
    return moments.covariance.trace() / moments.ones.sum()


def _spread(moments: Moments) -> tuple[Scalar, Vector]:
    """The average mean, and each mean less it. With weights that sum to 1, only the latter matters."""
    average = moments.mean.sum() / moments.ones.sum()
    return average, moments.mean - average * moments.ones


def _frontier(moments: Moments, reward: Vector) -> tuple[Vector, Vector]:
    """The minimum-variance weights, and the costless direction along which the frontier runs from them."""
    to_ones, to_reward = moments.covariance.solve(jnp.stack([moments.ones, reward]))
    safest = to_ones / to_ones.sum()
    return safest, to_reward - to_reward.sum() * safest
