"""Limits on weights, and the quadratic program that they make."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Parameter, Scalar, Vector
from mcalloc.core.component import Component
from mcalloc.core.settings import array_setting, check_length, is_known, require_kind, scalar_setting
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments, Position
from mcalloc.linalg.qp import Problem
from mcalloc.rules.feasibility import Limits


class Group(Component):
    """Limits on the summed weight of some assets: `Group(["XOM", "CVX"], upper=0.2)`.

    Assets are named as in the data's columns, or by position if it has none.
    """

    members: Parameter
    lower: Parameter
    upper: Parameter

    def __init__(self, members: Iterable[Hashable], lower: Any = None, upper: Any = None) -> None:
        names = dict.fromkeys([members] if isinstance(members, str) else members, 1.0)
        if not names:
            raise InputError("a group needs at least one asset")
        self.members = array_setting(names, "a group", default=0.0)
        self.lower = np.float64(-np.inf) if lower is None else scalar_setting(lower, "a group's lower limit")
        self.upper = np.float64(np.inf) if upper is None else scalar_setting(upper, "a group's upper limit")


class Constraints(Component):
    """Everything that an optimising rule may be held to, beside the weights summing to 1."""

    lower: Parameter
    upper: Parameter
    groups: tuple[Group, ...]
    group_names: tuple[Hashable, ...] = eqx.field(static=True)
    max_leverage: Parameter | None
    turnover_penalty: Parameter | None

    def __init__(
        self, bounds: Any = None, groups: Any = None, max_leverage: Any = None, turnover_penalty: Any = None
    ) -> None:
        lower, upper = _split(bounds)
        self.lower, self.upper = (
            _limit(lower, "the lower bound", -np.inf),
            _limit(upper, "the upper bound", np.inf),
        )
        named = (
            groups
            if isinstance(groups, Mapping)
            else dict(enumerate([groups] if isinstance(groups, Group) else groups or ()))
        )
        self.groups = tuple(
            require_kind(g, Group, "each group", 'Group(["A", "B"], upper=0.3)') for g in named.values()
        )
        self.group_names = tuple(named)
        self.max_leverage = None if max_leverage is None else scalar_setting(max_leverage, "max_leverage")
        self.turnover_penalty = (
            None
            if turnover_penalty is None
            else scalar_setting(turnover_penalty, "turnover_penalty", within=(0, np.inf))
        )

    def _check_lengths(self, assets: list[Hashable]) -> None:
        check_length(self.lower, "the lower bound", assets)
        check_length(self.upper, "the upper bound", assets)

    def check(self, assets: list[Hashable]) -> None:
        self._check_lengths(assets)
        if is_known(self):
            groups = {
                name: (g.members, g.lower, g.upper) for name, g in zip(self.group_names, self.groups, strict=True)
            }
            lower, upper = (np.broadcast_to(limit, len(assets)) for limit in (self.lower, self.upper))
            Limits(assets, lower, upper, groups, self.max_leverage).refuse_if_infeasible()

    def problem(
        self,
        moments: Moments,
        position: Position | None,
        *,
        reward: Vector,
        cost_scale: Scalar | float,
        equality: tuple[Vector, Scalar] | None = None,
    ) -> tuple[Problem, Vector]:
        """The program, and a first guess, for: minimise ½ w'Σw / v − reward'w + cost_scale × penalty × turnover.

        v is the average variance. `equality` is one more row, and the value that it must take.
        """
        ones, dense = moments.ones, moments.covariance.dense()
        self._check_lengths(list(range(len(ones))))  # a rule called on bare arrays has not been bound
        one = jnp.ones_like(ones[0])
        rows = [(ones, one, one), *((g.members * ones, g.lower, g.upper) for g in self.groups)]
        rows += [] if equality is None else [(equality[0], equality[1], equality[1])]
        limits = [row[1:] for row in rows] + (
            [] if self.max_leverage is None else [(-jnp.inf * one, self.max_leverage)]
        )
        floor, ceiling = (
            jnp.concatenate([jnp.where(ones > 0, bound, 0), jnp.stack(side)])
            for bound, side in zip((self.lower, self.upper), zip(*limits, strict=True), strict=True)
        )
        guess, holdings, penalty = ones / ones.sum(), None, None
        if position is not None:
            guess = jnp.where(jnp.isnan(position.last_weights), guess, position.last_weights)
            if self.turnover_penalty is not None:
                # The first purchase is not turnover.
                invested = jnp.any(position.holdings != 0)
                holdings, penalty = (
                    position.holdings,
                    jnp.where(invested, cost_scale * self.turnover_penalty, 0),
                )
                guess = jnp.where(invested, holdings, guess)
        hessian = dense.scaled(ones.sum() / dense.trace()).padded()
        matrix = jnp.stack([row[0] for row in rows])
        return Problem(hessian, reward, matrix, floor, ceiling, holdings, penalty, self.max_leverage is not None), guess


def _split(bounds: Any) -> tuple[Any, Any]:
    """Lower and upper limits from `(lower, upper)`, `{asset: pair}`, or a list of one pair for each asset."""
    forms = "bounds must be (lower, upper), {asset: (lower, upper)} or a list with a pair for each asset"
    if bounds is None:
        return None, None
    try:
        if isinstance(bounds, Mapping):
            lower, upper = zip(*bounds.values(), strict=True)
            return dict(zip(bounds, lower, strict=True)), dict(zip(bounds, upper, strict=True))
        if len(bounds) != 2 or (isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds)):
            lower, upper = zip(*bounds, strict=True)
            return lower, upper
    except (TypeError, ValueError):
        raise InputError(forms) from None
    if not isinstance(bounds, tuple) and any(np.ndim(side) for side in bounds):
        raise InputError("2 × 2 bounds could be read either way: pass the tuple (lower, upper)")
    lower, upper = bounds
    return lower, upper


def _limit(value: Any, name: str, unlimited: float) -> Parameter:
    if isinstance(value, Mapping):
        value = {asset: unlimited if limit is None else limit for asset, limit in value.items()}
    elif isinstance(value, tuple | list):
        value = [unlimited if limit is None else limit for limit in value]
    return array_setting(unlimited if value is None else value, name, default=unlimited)
