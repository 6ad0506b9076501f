"""The seeded problems again, with a budget, a benchmark, active bounds and a turnover cap, and cvxpy's answers."""

import warnings
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
import pytest

from tests.rules.programs import NO_LIMIT, Case, draw_around, moments_of, rule_for

WELL_CONDITIONED = ["factor", "ties", "wide"]
RATIOS = ("MaxSharpe", "MaxDiversification")


class Mandate(NamedTuple):
    case: Case  # its target is a volatility for `TargetRisk`
    budget: Any
    max_turnover: Any
    benchmark: Any = None
    active_bounds: Any = None


def allocation(name, mandate):
    case, budget, *rest = mandate
    rule = rule_for(name, case, **dict(zip(Mandate._fields[2:], rest, strict=True)))
    # A traced end of a range cannot be infinite.
    return eqx.tree_at(lambda r: r.constraints.budget, rule, tuple(budget)).checked_allocate(moments_of(case))


def draw(name, n, seed, *, relative, covariances=WELL_CONDITIONED):
    """A feasible mandate, which has a benchmark if it is `relative`."""
    case, inside = draw_around("MeanVariance" if name == "TargetRisk" else name, n, seed, covariances=covariances)
    rng = np.random.default_rng([n, seed, 1])
    total = rng.choice([1, 1, 1, 0, 0.6])
    shift = (total - 1) * case.ones / case.ones.sum()
    inside, moved = inside + shift, case.members @ shift
    budget = total + np.array([[0, 0], [0, 0], [-0.2, 0.1], [-1, 0], [-np.inf, np.inf]][rng.integers(5)])
    cap = np.abs(inside * case.ones - case.holdings).sum() + rng.choice([0, 0.02, 0.3, NO_LIMIT])
    benchmark, bounds, active = None, None, inside
    if relative:
        weights = np.maximum(inside, 0) if rng.random() < 0.3 and total == 1 else rng.dirichlet(np.ones(n))
        benchmark, active = 50 * weights, inside - weights * case.ones / (weights @ case.ones)
        below, above = rng.choice([0, 0.05, 0.3, np.inf], (2, n), p=[0.1, 0.3, 0.3, 0.3])
        bounds = active - below - 1e-15, active + above + 1e-15
    risk = max(np.sqrt(active @ case.cov @ active), 0.01 * np.sqrt(case.cov.max())) * rng.choice([1.001, 1.3, 30])
    case = case._replace(
        lower=case.lower + shift,
        upper=case.upper + shift,
        group_lower=case.group_lower + moved,
        group_upper=case.group_upper + moved,
        # A limit keeps a ratio's best weights finite.
        guess=case.guess + 1e-300,  # not all zero, which would say that the rule chose cash
        max_leverage=np.abs(inside).sum() + rng.choice([0, 0.3, 2, 5 if name in RATIOS else NO_LIMIT]),
        target=risk if name == "TargetRisk" else case.mean @ active,
    )
    return Mandate(case, budget, cap, benchmark, bounds)


class Statement:
    """A mandate in cvxpy's terms, in units of the average volatility, with the weights times `size`."""

    def __init__(self, name, mandate):
        self.cp = pytest.importorskip("cvxpy")
        self.name, self.mandate, case = name, mandate, mandate.case
        unit = np.sqrt(np.trace(case.cov) / case.ones.sum())
        self.root = np.linalg.cholesky(case.cov / unit**2 + np.diag(1 - case.ones)).T
        self.mean = (np.sqrt(np.diag(case.cov)) if name == "MaxDiversification" else case.mean) / unit
        self.penalty = (
            case.penalty * case.holdings.any() / unit ** (2 if name in ("MinVariance", "TargetReturn") else 1)
        )
        self.risk_aversion, self.target = case.risk_aversion * unit, case.target / unit
        self.benchmark = 0 * case.ones
        if mandate.benchmark is not None:
            self.benchmark = mandate.benchmark * case.ones / (mandate.benchmark @ case.ones)
        self.centre = self.benchmark * (name != "MaxDiversification")

    def limits(self, w, size=1):
        cp, (case, budget, cap, _, active_bounds) = self.cp, self.mandate
        listed = case.ones > 0
        ranges = [(w, np.where(listed, case.lower, 0), np.where(listed, case.upper, 0))]
        ranges += [
            (case.members @ w, case.group_lower, case.group_upper),
            (case.ones[None] @ w, budget[:1], budget[1:]),
        ]
        if active_bounds is not None:
            ranges += [(w[listed], *((self.benchmark + side)[listed] for side in active_bounds))]
        limits = []
        for values, low, high in ranges:
            for sign, side in ((-1, np.asarray(low)), (1, np.asarray(high))):
                if (finite := np.isfinite(side)).any():
                    limits.append(sign * values[finite] <= sign * side[finite] * size)
        if case.max_leverage < NO_LIMIT:
            limits.append(cp.norm1(w) <= case.max_leverage * size)
        if cap < NO_LIMIT and case.holdings.any():
            limits.append(cp.norm1(w - case.holdings * size) <= cap * size)
        if self.name == "TargetReturn":
            limits.append(self.mean @ (w - self.centre) == self.target)
        if self.name == "TargetRisk":
            limits.append(cp.norm2(self.root @ (w - self.centre)) <= self.target)
        return limits

    def terms(self, w, size=1):
        """Variance, return and the cost of trading."""
        active = w - self.centre * size
        cost = self.penalty * self.cp.norm1(w - self.mandate.case.holdings * size)
        return self.cp.sum_squares(self.root @ active), self.mean @ active, cost

    def objective(self, w):
        variance, gain, cost = self.terms(w)
        if self.name in RATIOS:
            return (cost - gain) / self.cp.sqrt(variance)
        risk = {"MeanVariance": self.risk_aversion / 2 * variance, "TargetRisk": 0}
        return risk[self.name] - gain + cost if self.name in risk else variance + cost

    def scored(self, weights):
        """The objective, and how far the weights are outside their limits."""
        w = self.cp.Constant(weights)
        violation = max((np.max(limit.violation()) for limit in self.limits(w)), default=0)
        return float(self.objective(w).value), violation

    def solve(self, objective, limits):
        problem = self.cp.Problem(self.cp.Minimize(objective), limits)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # at these tolerances Clarabel often calls a good answer inaccurate
            problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12, max_threads=1)
        return problem.value

    def best(self):
        """The best weights, or `None` if no allowed portfolio gains. A ratio is solved in w / gain."""
        w = self.cp.Variable(len(self.mean))
        if self.name not in RATIOS:
            self.solve(self.objective(w), self.limits(w))
            return w.value
        _, gain, cost = self.terms(w)
        if self.solve(cost - gain, self.limits(w)) > -1e-9:
            return None
        size = self.cp.Variable(nonneg=True)
        variance, gain, cost = self.terms(w, size)
        self.solve(variance, [*self.limits(w, size), gain - cost >= 1])
        return w.value / size.value
