"""The most diversified portfolio (Choueifaty and Coignard 2008, "Toward maximum diversification")."""

from typing import Any

from mcalloc.core.arrays import Integer, Vector, safe_sqrt
from mcalloc.errors import InputError, option
from mcalloc.estimators.moments import Moments
from mcalloc.rules.constraints import Constraints
from mcalloc.rules.limits import Limits
from mcalloc.rules.optimisers import AbstractRatio


class MaxDiversification(AbstractRatio):
    """Maximises w'σ / √(w'Σw), where σ holds the assets' volatilities. Unconstrained, w is in proportion to Σ⁻¹σ.

    Args:
        bounds: `(lower, upper)` limits on each weight. The usual portfolio is long only, `(0, None)`.
        constraints: the other keywords of `Constraints`. A benchmark only anchors `active_bounds`.

    Example:
        `MaxDiversification(bounds=(0, None))`
    """

    matrix_free = False

    def __init__(self, bounds: Any = None, **constraints: Any) -> None:
        if constraints.get("benchmark") is not None and constraints.get("active_bounds") is None:
            message = f"MaxDiversification has no active form, so its benchmark needs {option('active_bounds')}"
            raise InputError(message, option="benchmark")
        self.constraints = Constraints.of(bounds, **constraints)

    def reward(self, moments: Moments) -> Vector:
        return safe_sqrt(moments.covariance.dense().variances())

    def program(self, moments: Moments, limits: Limits) -> tuple[Vector, Integer]:
        return super().program(moments, limits._replace(benchmark=None))
