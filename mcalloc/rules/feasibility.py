"""Refusing constraints that no portfolio can meet, before any work is done."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mcalloc.errors import InputError

_SLACK = 1e-12
_INFEASIBLE = 2  # linprog's status


class KnownLimits(NamedTuple):
    assets: list[Hashable]
    lower: np.ndarray
    upper: np.ndarray
    groups: dict[Hashable, tuple[np.ndarray, float, float]]
    max_leverage: float | None
    budget: tuple[float, float]
    bounds: str  # what messages call them

    def refuse_if_infeasible(self) -> None:
        if conflict := self._plain_conflict() or self._joint_conflict():
            raise InputError(f"the constraints are infeasible: {conflict}")

    @property
    def _total(self) -> str:
        low, high = self.budget
        if low == high:
            return f"{low:g}"
        return (
            f"at most {high:g}"
            if np.isinf(low)
            else f"at least {low:g}"
            if np.isinf(high)
            else f"between {low:g} and {high:g}"
        )

    def _plain_conflict(self) -> str | None:
        low, high = self.budget
        if len(crossed := np.flatnonzero(self.lower > self.upper)):
            asset, lower, upper = self.assets[crossed[0]], self.lower[crossed[0]], self.upper[crossed[0]]
            note = self.bounds.removeprefix("bounds")
            return f"the lower bound of {asset!r}, {lower:g}, is above its upper bound, {upper:g}{note}"
        if self.lower.sum() > high + _SLACK:
            return f"the lower {self.bounds} sum to {self.lower.sum():g}, but the weights must sum to {self._total}"
        if self.upper.sum() < low - _SLACK:
            return f"the upper {self.bounds} sum to {self.upper.sum():g}, but the weights must sum to {self._total}"
        if self.max_leverage is not None and self.max_leverage < (least := max(low, -high, 0)):
            weights = f"weights that sum to {self._total}" if least else "any weights"
            return f"max_leverage is {self.max_leverage:g}, but {weights} have a leverage of at least {least:g}"
        for name, (_, lower, upper) in self.groups.items():
            if lower > upper:
                return f"the lower limit of group {name!r}, {lower:g}, is above its upper limit, {upper:g}"
        return None

    def _joint_conflict(self) -> str | None:
        """Drop each constraint in turn, unless the rest are then feasible. What stays is a minimal conflict."""
        if self._plainly_feasible() or self._feasible():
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
        parts += [
            f"the {side} {self.bounds}" for side in ("lower", "upper") if np.isfinite(getattr(limits, side)).any()
        ]
        weights = f"weights that sum to {self._total}" if np.isfinite(self.budget).any() else "weights"
        return f"no {weights} meet {' and '.join(parts)}"

    def _plainly_feasible(self) -> bool:
        """Groups that do not overlap need no linear program: each can take any sum in one interval."""
        counts = sum((members for members, _, _ in self.groups.values()), np.zeros(len(self.assets)))
        if self.max_leverage is not None or (counts > 1).any():
            return False
        parts = [*self.groups.values(), (1 - counts, -np.inf, np.inf)]
        least = np.array([max(self.lower[members > 0].sum(), lower) for members, lower, _ in parts])
        most = np.array([min(self.upper[members > 0].sum(), upper) for members, _, upper in parts])
        low, high = self.budget
        return bool((least <= most).all() and least.sum() <= high + _SLACK and most.sum() >= low - _SLACK)

    def _or_else(self, **looser: Any) -> "KnownLimits":
        candidate = self._replace(**looser)
        return self if candidate._feasible() else candidate

    def _feasible(self) -> bool:
        """A linear program in the long and short parts of the weights."""
        from scipy.optimize import linprog  # slow to import, and seldom needed

        n = len(self.assets)
        rows, limits = [np.ones(2 * n)], [np.inf if self.max_leverage is None else self.max_leverage]
        for members, lower, upper in [*self.groups.values(), (np.ones(n), *self.budget)]:
            rows += [np.r_[members, -members], np.r_[-members, members]]
            limits += [upper, -lower]
        finite = np.isfinite(limits)
        result = linprog(
            np.zeros(2 * n),
            A_ub=np.array(rows)[finite],
            b_ub=np.array(limits)[finite],
            bounds=np.maximum(np.c_[np.r_[self.lower, -self.upper], np.r_[self.upper, -self.lower]], 0),
            options={"primal_feasibility_tolerance": 1e-10},
        )
        return result.status != _INFEASIBLE
