"""The efficient frontier in closed form, when only the sum of the weights is limited.

Under a benchmark, weights and budget here are active ones. Each objective is concave in the sum of the
weights, so the best sum in a range is the one nearest to what the rule would choose freely.
"""

from typing import NamedTuple

import jax.numpy as jnp

from mcalloc.core.arrays import Parameter, Scalar, Vector, negligible, safe_divide
from mcalloc.estimators.moments import Moments


class Budget(NamedTuple):
    """The range of the sum of the weights, less the benchmark's sum."""

    low: Parameter
    high: Parameter

    def nearest(self, total: Scalar) -> Scalar:
        return jnp.where(self.low == self.high, self.low, jnp.clip(total, self.low, self.high))

    def split_mean(self, moments: Moments) -> tuple[Scalar, Vector]:
        """The return that every allowed portfolio earns, and the means that tell portfolios apart.

        With a fixed sum, the average mean is common to all, and taking it out saves digits.
        """
        fixed = self.low == self.high
        average = jnp.where(fixed, moments.universe.average(moments.mean), 0)
        return average * jnp.where(fixed, self.low, 0), moments.mean - average * moments.ones


class Frontier(NamedTuple):
    """Every efficient portfolio is some amount of `min_variance_weights` plus some amount of `tilt`."""

    min_variance_weights: Vector  # they sum to 1
    min_variance: Scalar
    tilt: Vector  # sums to 0
    tilt_variance: Scalar  # also its reward; zero if all rewards are equal
    free_total: Scalar  # 1'Σ⁻¹r
    free_variance: Scalar  # r'Σ⁻¹r

    @classmethod
    def of(cls, moments: Moments, reward: Vector) -> "Frontier":
        to_ones, to_reward = moments.covariance.solve(jnp.stack([moments.ones, reward]))
        weights = to_ones / to_ones.sum()
        tilt, free_variance = to_reward - to_reward.sum() * weights, reward @ to_reward
        tilt_variance = jnp.where(reward @ tilt > negligible(tilt.dtype) * free_variance, reward @ tilt, 0)
        return cls(weights, 1 / to_ones.sum(), tilt, tilt_variance, to_reward.sum(), free_variance)

    def weights(self, total: Scalar, amount_of_tilt: Scalar) -> Vector:
        return total * self.min_variance_weights + amount_of_tilt * self.tilt


def average_variance(moments: Moments) -> Scalar:
    return moments.covariance.trace() / moments.ones.sum()


def unit_scale(reward: Vector) -> Scalar:
    """The factor that makes the largest entry 1, or zero if there is none."""
    return safe_divide(jnp.ones_like(reward[0]), jnp.abs(reward).max())
