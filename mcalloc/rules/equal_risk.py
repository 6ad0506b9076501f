"""Equal risk contribution (Maillard, Roncalli and Teïletche 2010), by Spinu's (2013) damped Newton method."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import (
    Integer,
    Matrix,
    Parameter,
    Scalar,
    Vector,
    diagonal_matrix,
    negligible,
    repeat,
    safe_divide,
    safe_sqrt,
)
from mcalloc.core.settings import check_length
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import solve
from mcalloc.rules.base import AbstractRule, Allocation
from mcalloc.rules.settings import shares_setting

_MOST_STEPS = 200


class EqualRiskContribution(AbstractRule):
    """The long-only weights for which wᵢ(Σw)ᵢ is the same for every asset, or in proportion to its budget bᵢ.

    They are in proportion to y/σ, where y minimises ½y'Cy − Σ bᵢ log yᵢ for the correlation matrix C.

    Args:
        budgets: each asset's share of the variance, as a sequence, by name or `Dated`. They are rescaled over
            the listed assets. An asset with no budget is not held.

    Example:
        `EqualRiskContribution(budgets={"stocks": 2, "bonds": 1, "gold": 1})`
    """

    budgets: Parameter | None

    masks = iterates = True

    def __init__(self, budgets: Any = None) -> None:
        self.budgets = None if budgets is None else shares_setting(budgets, "the risk budgets")

    def check(self, assets: list[Hashable]) -> None:
        if self.budgets is not None:
            check_length(self.budgets, "the risk budgets", assets)

    def allocate(self, moments: Moments) -> Allocation:
        dense, budgets = moments.covariance.dense(), jnp.ones_like(moments.ones)
        if self.budgets is not None:
            self.check(list(range(len(budgets))))  # a rule called on bare arrays has not been bound
            held = jnp.where(self.budgets > 0, moments.ones, 0)
            # An asset that is not held is solved for as if it were independent, and then dropped.
            budgets = jnp.where(held > 0, safe_divide(self.budgets * held.sum(), self.budgets @ held), 1)
            dense = dataclasses.replace(
                dense.rescaled(held), ones=held, deficient=dense.deficient & jnp.all(held == dense.ones)
            )
        inverse_scales = safe_divide(dense.ones, safe_sqrt(dense.variances()))
        correlation = dense.rescaled(inverse_scales).padded()
        fixed = lax.stop_gradient((correlation, budgets))
        close = negligible(correlation.dtype) ** 0.5

        def improve(carry: tuple[Integer, Vector, Scalar]) -> tuple[Integer, Vector, Scalar]:
            steps, y, _ = carry
            step = _newton_step(*fixed, y)
            size = jnp.abs(step / y).max()
            return steps + 1, y - step / jnp.where(size > 0.3, 1 + size, 1), size

        # Newton's method squares the error, so stopping early costs nothing: the last step follows.
        _, y, size = lax.while_loop(
            lambda carry: (carry[0] < _MOST_STEPS) & (carry[2] > close**0.6),
            improve,
            (jnp.int32(0), _first_guess(*fixed), jnp.ones_like(budgets[0])),
        )
        # At the solution, the derivative of a Newton step is the derivative of the solution.
        weights = (y - _newton_step(correlation, budgets, y)) * inverse_scales
        status = first_failure(
            0 if self.budgets is None else fail_if(~dense.ones.any(), Status.NO_RISK_BUDGET),
            fail_if(dense.is_singular(), Status.SINGULAR),
            fail_if(~(size <= close**0.6), Status.NOT_CONVERGED),
        )
        return Allocation(weights / weights.sum(), status)


def _newton_step(correlation: Matrix, budgets: Vector, y: Vector) -> Vector:
    hessian = lax.stop_gradient(correlation + diagonal_matrix(budgets / y**2))
    return solve(hessian, correlation @ y - budgets / y)


def _first_guess(correlation: Matrix, budgets: Vector) -> Vector:
    """A few rounds of solving for each y given the others, which cost far less than a Newton step."""

    def rescaled(y: Vector) -> Vector:
        return y * lax.rsqrt(y @ (correlation @ y) / len(y))

    def relax(_: Integer, y: Vector) -> Vector:
        others = correlation @ y - y
        return rescaled(y + (jnp.sqrt(others**2 + 4 * budgets) - others) / 2)

    return repeat(8, relax, rescaled(budgets))
