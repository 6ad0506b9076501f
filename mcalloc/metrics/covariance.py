"""How far a decision's covariance S is from the true Σ. These do not fail when only the rule does."""

import jax.numpy as jnp
from jaxtyping import Array

from mcalloc.core.arrays import Integer, Matrix, Scalar, Vector, row_sums
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import solve_with_pivots
from mcalloc.metrics.base import AbstractDecisionMetric
from mcalloc.strategy import Decision


class FrobeniusLoss(AbstractDecisionMetric):
    """‖S − Σ‖² / ‖Σ‖², which a singular S has too."""

    def reference(self, truth: Moments) -> Scalar:
        return truth.covariance.squared_norm()

    def of(self, decision: Decision, truth: Moments, reference: Scalar) -> tuple[Array, Array]:
        return row_sums((decision.moments.cov - truth.cov) ** 2).sum() / reference, jnp.asarray(decision.moments.status)


class SteinLoss(AbstractDecisionMetric):
    """tr(SΣ⁻¹) − log det(SΣ⁻¹) − N."""

    def reference(self, truth: Moments) -> tuple[Matrix, Vector]:
        return solve_with_pivots(truth.cov, jnp.eye(len(truth.mean), dtype=truth.mean.dtype))

    def of(self, decision: Decision, truth: Moments, reference: tuple[Matrix, Vector]) -> tuple[Array, Array]:
        (precision, true_pivots), (_, pivots, status) = reference, _inverted(decision.moments)
        return jnp.sum(row_sums(decision.moments.cov * precision) - jnp.log(pivots / true_pivots) - 1), status


class MinVarianceLoss(AbstractDecisionMetric):
    """The true variance of the minimum-variance portfolio of S, over the least possible."""

    def reference(self, truth: Moments) -> Scalar:
        return truth.covariance.solve(truth.ones).sum()

    def of(self, decision: Decision, truth: Moments, reference: Scalar) -> tuple[Array, Array]:
        direction, _, status = _inverted(decision.moments)
        return truth.variance_of(direction / direction.sum()) * reference, status


def _inverted(moments: Moments) -> tuple[Vector, Vector, Integer]:
    """S⁻¹1, the pivots of S, and the status. The compiler merges the calls that two losses make."""
    dense = moments.covariance.dense()
    (direction,), pivots = solve_with_pivots(dense.matrix, dense.ones[None])
    singular = fail_if(dense.deficient | jnp.isnan(direction[0]), Status.SINGULAR)
    return direction, pivots, first_failure(moments.status, singular)


frobenius_loss, stein_loss, min_variance_loss = FrobeniusLoss(), SteinLoss(), MinVarianceLoss()
