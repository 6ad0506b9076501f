"""Equal risk contribution (Maillard, Roncalli and Teïletche 2010), by Spinu's (2013) damped Newton method."""

import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import (
    Integer,
    Matrix,
    Scalar,
    Vector,
    diagonal_matrix,
    negligible,
    repeat,
    safe_divide,
    safe_sqrt,
)
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import solve
from mcalloc.rules.base import AbstractRule, Allocation

_MOST_STEPS = 200


class EqualRiskContribution(AbstractRule):
    """The long-only weights for which wᵢ(Σw)ᵢ is the same for every asset.

    They are in proportion to y/σ, where y minimises ½y'Cy − Σ log yᵢ for the correlation matrix C.
    """

    masks = True

    def allocate(self, moments: Moments) -> Allocation:
        dense = moments.covariance.dense()
        inverse_scales = safe_divide(moments.ones, safe_sqrt(dense.variances()))
        correlation = dense.rescaled(inverse_scales).padded()
        fixed = lax.stop_gradient(correlation)
        close = negligible(correlation.dtype) ** 0.5

        def improve(carry: tuple[Integer, Vector, Scalar]) -> tuple[Integer, Vector, Scalar]:
            steps, y, _ = carry
            step = _newton_step(fixed, y)
            size = jnp.abs(step / y).max()
            return steps + 1, y - step / jnp.where(size > 0.3, 1 + size, 1), size

        # Newton's method squares the error, so stopping early costs nothing: the last step follows.
        _, y, size = lax.while_loop(
            lambda carry: (carry[0] < _MOST_STEPS) & (carry[2] > close**0.6),
            improve,
            (jnp.int32(0), _first_guess(fixed), jnp.ones_like(fixed[0, 0])),
        )
        # At the solution, the derivative of a Newton step is the derivative of the solution.
        weights = (y - _newton_step(correlation, y)) * inverse_scales
        status = first_failure(
            fail_if(dense.is_singular(), Status.SINGULAR),
            fail_if(~(size <= close**0.6), Status.NOT_CONVERGED),
        )
        return Allocation(weights / weights.sum(), status)


def _newton_step(correlation: Matrix, y: Vector) -> Vector:
    return solve(lax.stop_gradient(correlation) + diagonal_matrix(y**-2), correlation @ y - 1 / y)


def _first_guess(correlation: Matrix) -> Vector:
    """A few rounds of solving for each y given the others, which cost far less than a Newton step."""

    def rescaled(y: Vector) -> Vector:
        return y * lax.rsqrt(y @ (correlation @ y) / len(y))

    def relax(_: Integer, y: Vector) -> Vector:
        others = correlation @ y - y
        return rescaled(y + (jnp.sqrt(others**2 + 4) - others) / 2)

    return repeat(8, relax, rescaled(jnp.ones_like(correlation[0])))
