"""Refusing constraints that no portfolio can meet, before any work is done."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mcalloc.errors import InputError

_SLACK = 1e-12
_INFEASIBLE = 2  # linprog's status


class Limits(NamedTuple):
    assets: list[Hashable]
    lower: np.ndarray
    upper: np.ndarray
    groups: dict[Hashable, tuple[np.ndarray, float, float]]
    max_leverage: float | None

    def refuse_if_infeasible(self) -> None:
        if conflict := self._plain_conflict() or self._joint_conflict():
            raise InputError(f"the constraints are infeasible: {conflict}")

    def _plain_conflict(self) -> str | None:
        for asset, lower, upper in zip(self.assets, self.lower, self.upper, strict=True):
            if lower > upper:
                return f"the lower bound of {asset!r}, {lower:g}, is above its upper bound, {upper:g}"
        if self.lower.sum() > 1 + _SLACK:
            return f"the lower bounds sum to {self.lower.sum():g}, but the weights must sum to 1"
        if self.upper.sum() < 1 - _SLACK:
            return f"the upper bounds sum to {self.upper.sum():g}, but the weights must sum to 1"
        if self.max_leverage is not None and self.max_leverage < 1:
            return f"max_leverage is {self.max_leverage:g}, but weights that sum to 1 have a leverage of at least 1"
        for name, (_, lower, upper) in self.groups.items():
            if lower > upper:
                return f"the lower limit of group {name!r}, {lower:g}, is above its upper limit, {upper:g}"
        return None

    def _joint_conflict(self) -> str | None:
        """Drop each constraint in turn, unless the rest are then feasible. What stays is a minimal conflict."""
        if (not self.groups and self.max_leverage is None) or self._feasible():
            return None
        limits = self
        for name in self.groups:
            limits = limits._or_else(groups={key: group for key, group in limits.groups.items() if key != name})
        limits = limits._or_else(max_leverage=None)
        limits = limits._or_else(lower=np.full(len(self.assets), -np.inf))._or_else(
            upper=np.full(len(self.assets), np.inf)
        )
        parts = [f"group {name!r} ({lower:g} to {upper:g})" for name, (_, lower, upper) in limits.groups.items()]
        parts += [] if limits.max_leverage is None else [f"max_leverage={limits.max_leverage:g}"]
        parts += [f"the {side} bounds" for side in ("lower", "upper") if np.isfinite(getattr(limits, side)).any()]
        return f"no weights that sum to 1 meet {' and '.join(parts)}"

    def _or_else(self, **looser: Any) -> "Limits":
        candidate = self._replace(**looser)
        return self if candidate._feasible() else candidate

    def _feasible(self) -> bool:
        """A linear program in the long and short parts of the weights."""
        from scipy.optimize import linprog  # slow to import, and seldom needed

        n = len(self.assets)
        rows, limits = [np.ones(2 * n)], [np.inf if self.max_leverage is None else self.max_leverage]
        for members, lower, upper in self.groups.values():
            rows += [np.r_[members, -members], np.r_[-members, members]]
            limits += [upper, -lower]
        finite = np.isfinite(limits)
        result = linprog(
            np.zeros(2 * n),
            A_ub=np.array(rows)[finite],
            b_ub=np.array(limits)[finite],
            A_eq=np.repeat([[1.0, -1.0]], n, axis=1),
            b_eq=[1],
            bounds=np.maximum(np.c_[np.r_[self.lower, -self.upper], np.r_[self.upper, -self.lower]], 0),
            options={"primal_feasibility_tolerance": 1e-10},
        )
        return result.status != _INFEASIBLE
