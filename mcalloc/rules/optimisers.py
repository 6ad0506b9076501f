"""Rules on the efficient frontier: by formula if there is only a budget, and else by quadratic program.

All take the keywords of `Constraints`. With a benchmark, w in each objective is the active weights.
"""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Integer, Parameter, Scalar, Vector, negligible, safe_divide
from mcalloc.core.component import is_built_in
from mcalloc.core.settings import is_known, scalar_setting
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import InputError, option
from mcalloc.estimators.moments import Moments
from mcalloc.linalg.qp import maximise_ratio, minimise
from mcalloc.rules.base import AbstractRule, Allocation, solved
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.formulas import Budget, Frontier, average_variance, unit_scale
from mcalloc.rules.limits import Limits


class AbstractOptimiser(AbstractRule):
    constraints: Constraints | None

    masks = True

    @abc.abstractmethod
    def formula(self, moments: Moments) -> Allocation:
        """The weights, less any benchmark, when only their sum is limited."""

    @abc.abstractmethod
    def program(self, moments: Moments, limits: Limits) -> tuple[Vector, Integer]:
        """The weights under any limits, and a status."""

    @property
    def has_closed_form(self) -> bool:
        return self.constraints is None or self.constraints.has_closed_form

    @property
    def matrix_free(self) -> bool:  # type: ignore[override]
        return self.has_closed_form

    @property
    def iterates(self) -> bool:  # type: ignore[override]
        return not self.has_closed_form

    @property
    def reads_holdings(self) -> bool:
        return self.constraints is not None and self.constraints.reads_holdings

    @property
    def active_budget(self) -> Budget:
        if self.constraints is None:
            return Budget(1.0, 1.0)
        low, high = self.constraints.budget
        return Budget(low, high) if self.constraints.benchmark is None else Budget(low - 1, high - 1)

    def allocate(self, moments: Moments) -> Allocation:
        if self.constraints is None:
            return self.formula(moments)
        benchmark = self.constraints.benchmark_weights(moments.ones)
        no_benchmark = 0 if benchmark is None else fail_if(jnp.isnan(benchmark[0]), Status.NO_BENCHMARK)
        if self.has_closed_form:
            weights, status = self.formula(moments)
            return Allocation(
                weights if benchmark is None else weights + benchmark, first_failure(no_benchmark, status)
            )
        weights, status = self.program(moments, self.constraints.limits(moments))
        # The search sees only the assets that it frees, so it could miss a singular covariance.
        singular = fail_if(moments.covariance.is_singular(), Status.SINGULAR)
        return Allocation(weights, first_failure(no_benchmark, singular, status))

    def canonical(self, n_assets: int) -> "AbstractOptimiser":
        if self.constraints is None or self.has_closed_form or not is_built_in(type(self)):
            return self
        return self._with_constraints(self.constraints.canonical(n_assets))

    def _with_constraints(self, constraints: Constraints) -> "AbstractOptimiser":
        return eqx.tree_at(lambda rule: rule.constraints, self, constraints)


class AbstractUtility(AbstractOptimiser):
    """Minimises ½ w'Σw − risk_tolerance × w'μ + cost_weight × penalty × turnover."""

    @abc.abstractmethod
    def coefficients(self) -> tuple[Parameter, Parameter]:
        """The risk tolerance and the cost weight."""

    def formula(self, moments: Moments) -> Allocation:
        risk_tolerance, _ = self.coefficients()
        frontier = Frontier.of(moments, self.active_budget.split_mean(moments)[1])
        total = self.active_budget.nearest(risk_tolerance * frontier.free_total)
        return solved(frontier.weights(total, risk_tolerance))

    def program(self, moments: Moments, limits: Limits) -> tuple[Vector, Integer]:
        (risk_tolerance, cost_weight), variance = self.coefficients(), average_variance(moments)
        means = jnp.where(risk_tolerance == 0, 0, self.active_budget.split_mean(moments)[1])
        problem = limits.problem(moments, risk_tolerance / variance * means, cost_weight / variance)
        return minimise(problem, limits.guess(moments))

    def _with_constraints(self, constraints: Constraints) -> "Utility":
        risk_tolerance, cost_weight = (np.float64(x) if is_known(x) else x for x in self.coefficients())
        return Utility(constraints, risk_tolerance, cost_weight)


class Utility(AbstractUtility):
    """The one form in which constrained `MinVariance` and `MeanVariance` compile."""

    risk_tolerance: Parameter
    cost_weight: Parameter

    def coefficients(self) -> tuple[Parameter, Parameter]:
        return self.risk_tolerance, self.cost_weight


class MinVariance(AbstractUtility):
    """Minimises w'Σw. Unconstrained, w = Σ⁻¹1 / 1'Σ⁻¹1.

    Args:
        bounds: `(lower, upper)` limits on each weight.
        constraints: the other keywords of `Constraints`. With `benchmark=`, this minimises tracking error.

    Example:
        `MinVariance(bounds=(0, 0.1), max_turnover=0.2)`
    """

    def __init__(self, bounds: Any = None, **constraints: Any) -> None:
        self.constraints = Constraints.of(bounds, **constraints)

    def coefficients(self) -> tuple[Parameter, Parameter]:
        return 0.0, 0.5

    def formula(self, moments: Moments) -> Allocation:
        direction = moments.covariance.solve(moments.ones)
        return solved(self.active_budget.nearest(jnp.zeros_like(direction[0])) * direction / direction.sum())


class MeanVariance(AbstractUtility):
    """Maximises w'μ − γ/2 w'Σw.

    Args:
        risk_aversion: γ, in the data's units: 0.5 on percent is 50 on fractions.
        bounds: `(lower, upper)` limits on each weight.
        constraints: the other keywords of `Constraints`.

    Example:
        `MeanVariance(5, bounds=(0, None))`, or `MeanVariance(5, budget=None)` for Σ⁻¹μ/γ and the rest in cash.
    """

    risk_aversion: Parameter

    def __init__(self, risk_aversion: Any, bounds: Any = None, **constraints: Any) -> None:
        self.risk_aversion = scalar_setting(risk_aversion, "risk_aversion", above=0)
        self.constraints = Constraints.of(bounds, **constraints)

    def coefficients(self) -> tuple[Parameter, Parameter]:
        return 1 / self.risk_aversion, 1 / self.risk_aversion


class TargetReturn(AbstractOptimiser):
    """Minimises w'Σw with w'μ equal to a target.

    Args:
        target: a return per period.
        bounds: `(lower, upper)` limits on each weight.
        constraints: the other keywords of `Constraints`.

    Example:
        `TargetReturn(0.01, bounds=(0, None))`
    """

    target: Parameter

    def __init__(self, target: Any, bounds: Any = None, **constraints: Any) -> None:
        self.target = scalar_setting(target, "target")
        self.constraints = Constraints.of(bounds, **constraints)

    def aimed_at(self, target: Scalar) -> "TargetReturn":
        return eqx.tree_at(lambda rule: rule.target, self, target)

    def formula(self, moments: Moments) -> Allocation:
        row, value = self._equality(moments)
        frontier = Frontier.of(moments, row)
        total = self.active_budget.nearest(safe_divide(value * frontier.free_total, frontier.free_variance))
        shortfall = value - total * (row @ frontier.min_variance_weights)
        weights, status = solved(frontier.weights(total, safe_divide(shortfall, frontier.tilt_variance)))
        out_of_reach = (frontier.tilt_variance == 0) & (jnp.abs(shortfall) > negligible(row.dtype))
        return Allocation(weights, first_failure(status, fail_if(out_of_reach, Status.INFEASIBLE)))

    def program(self, moments: Moments, limits: Limits) -> tuple[Vector, Integer]:
        row, value = self._equality(moments)
        limits = limits.with_equality(row, value if limits.benchmark is None else value + row @ limits.benchmark)
        problem = limits.problem(moments, jnp.zeros_like(row), 1 / (2 * average_variance(moments)))
        return minimise(problem, limits.guess(moments))

    def _equality(self, moments: Moments) -> tuple[Vector, Scalar]:
        """The target as row'w = value, with entries of about one. Equal means give a row of zeros."""
        common, means = self.active_budget.split_mean(moments)
        rounding = negligible(means.dtype) * jnp.abs(moments.mean).max()
        size, gap = jnp.abs(means).max(), self.target - common
        size = jnp.where(size > rounding, size, 0)
        missed = (jnp.abs(gap) > rounding).astype(gap.dtype)
        return safe_divide(means, size), jnp.where(size > 0, safe_divide(gap, size), missed)


class AbstractRatio(AbstractOptimiser):
    """Maximises w'r / √(w'Σw). Where scaling the weights leaves the ratio alone, it takes the most that is allowed."""

    @abc.abstractmethod
    def reward(self, moments: Moments) -> Vector:
        """r."""

    def __check_init__(self) -> None:
        budget = self.active_budget
        if self.has_closed_form and is_known(budget) and all(end == 0 or np.isinf(end) for end in budget):
            raise InputError(
                f"{type(self).__name__} has the same ratio at any size, and nothing here sets the size: "
                f"add {option('bounds')} or {option('max_leverage')}, or use TargetRisk",
                option="budget",
            )

    def formula(self, moments: Moments) -> Allocation:
        reward, (low, high) = self.reward(moments), self.active_budget
        direction, status = solved(moments.covariance.solve(reward))
        size = jnp.where(direction.sum() > 0, high, low) / direction.sum()
        no_reward = fail_if(jnp.all(reward == 0), Status.NO_POSITIVE_MEAN)
        # If no multiple of the best direction is the largest within the budget, the weights grow without end.
        unbounded = fail_if(~((size > 0) & jnp.isfinite(size)), Status.NOT_CONVERGED)
        return Allocation(size * direction, first_failure(status, no_reward, unbounded))

    def program(self, moments: Moments, limits: Limits) -> tuple[Vector, Integer]:
        reward = self.reward(moments)
        scale = unit_scale(reward)
        return maximise_ratio(limits.problem(moments, scale * reward, scale), limits.guess(moments))


class MaxSharpe(AbstractRatio):
    """Maximises w'μ / √(w'Σw). Unconstrained, w = Σ⁻¹μ / |1'Σ⁻¹μ|, which can sum to −1.

    Args:
        bounds: `(lower, upper)` limits on each weight.
        constraints: the other keywords of `Constraints`. With `benchmark=`, this maximises the information ratio.

    Example:
        `MaxSharpe(bounds=(0, 0.2))`
    """

    def __init__(self, bounds: Any = None, **constraints: Any) -> None:
        self.constraints = Constraints.of(bounds, **constraints)

    @property
    def active_budget(self) -> Budget:
        return Budget(-1.0, 1.0) if self.constraints is None else super().active_budget

    def reward(self, moments: Moments) -> Vector:
        return moments.mean
