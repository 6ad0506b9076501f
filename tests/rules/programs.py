"""Seeded constrained problems, and their answers from Clarabel and DAQP."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy import sparse

import mcalloc as mc
from mcalloc.linalg import Dense

RULES = ["MinVariance", "MeanVariance", "TargetReturn", "MaxSharpe"]
COVARIANCES = ["factor", "ties", "ill conditioned", "wide"]
BOUNDS = ["long only", "capped", "vertex", "one point", "per asset", "shorts", "none"]
GROUPS = ["none", "overlapping", "partition", "equalities", "redundant"]
N_GROUPS = 3
NO_LIMIT = 1e15  # of leverage


class Case(NamedTuple):
    mean: Any
    cov: Any
    ones: Any
    lower: Any
    upper: Any
    members: Any
    group_lower: Any
    group_upper: Any
    max_leverage: Any
    penalty: Any
    holdings: Any
    guess: Any
    risk_aversion: Any
    target: Any


def allocation(name, case, *, plain=False):
    """mcalloc's answer. With `plain` it is told of the bounds alone, which is a different program."""
    return rule_for(name, case, plain=plain).checked_allocate(moments_of(case))


def moments_of(case):
    return mc.Moments(case.mean, Dense.of(case.cov, case.ones)).at(mc.Position(case.holdings, case.guess))


def rule_for(name, case, *, plain=False, **settings):
    settings |= {"bounds": (case.lower, case.upper)}
    if not plain:
        groups = [
            eqx.tree_at(lambda g: (g.members, g.lower, g.upper), mc.Group([0]), limits)
            for limits in zip(case.members, case.group_lower, case.group_upper, strict=True)
        ]
        settings |= {"groups": groups, "max_leverage": case.max_leverage, "turnover_penalty": case.penalty}
    first = {"MeanVariance": [case.risk_aversion], "TargetReturn": [case.target], "TargetRisk": [case.target]}
    return getattr(mc, name)(*first.get(name, []), **settings)


def stacked(cases):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *cases)


def draw(name, n, seed, *, plain=False, covariances=COVARIANCES):
    return draw_around(name, n, seed, plain=plain, covariances=covariances)[0]


def draw_around(name, n, seed, *, plain=False, covariances=COVARIANCES):
    """A feasible problem, and the portfolio around which its limits are laid."""
    rng = np.random.default_rng([n, seed])
    ones = np.ones(n)
    if n > 2 and rng.random() < 0.25:
        ones[rng.choice(n, n // 3, replace=False)] = 0
    listed = ones > 0
    mean, cov = np.zeros(n), np.zeros((n, n))
    mean[listed], cov[np.ix_(listed, listed)] = _moments(rng, listed.sum(), rng.choice(covariances))
    lower, upper, inside = np.zeros((3, n))
    lower[listed], upper[listed], inside[listed] = _bounds(rng, listed.sum(), rng.choice(BOUNDS))
    lower[~listed], upper[~listed] = 0.01, 0.5
    groups = _groups(rng, inside, "none" if plain else rng.choice(GROUPS))
    leverage = NO_LIMIT if plain else np.abs(inside).sum() + rng.choice([0, 0.3, 2, NO_LIMIT])

    scale = 10.0 ** rng.choice([-8, -2, 0, 4])
    risk_aversion = 10 ** rng.uniform(-2, 2) / scale
    penalty = 0 if plain else rng.choice([0, 0.001, 0.03, 1]) * scale ** (2 if name in RULES[::2] else 1)
    holdings = [inside, rng.dirichlet(np.ones(n)) * ones, np.round(rng.normal(1 / n, 0.2, n), 1), np.zeros(n)]
    # Holdings a rounding error away from a limit, or from zero, make two kinks with almost nothing between them.
    kinks = np.nan_to_num([lower + 1e-15, upper - 1e-15, np.full(n, 1e-17)], posinf=1 / n, neginf=0)
    holdings.append(kinks[rng.integers(3, size=n), np.arange(n)])
    guesses = [np.full(n, np.nan), rng.normal(0, 3, n), np.eye(n)[0], np.zeros(n), inside]
    position = holdings[rng.integers(5)], guesses[rng.integers(5)]
    limits = lower, upper, *groups, max(leverage, 1.0)
    aims = risk_aversion, mean @ inside * scale
    return Case(mean * scale, cov * scale**2, ones, *limits, penalty, *position, *aims), inside


def _moments(rng, n, kind):
    mean = rng.normal(0.15, 0.2, n)
    if kind == "ties":
        return np.round(mean, 1), 0.5 * np.eye(n) + 0.5
    if kind == "ill conditioned":
        vectors, _ = np.linalg.qr(rng.normal(size=(n, n)))
        cov = vectors * np.logspace(0, -8, n) @ vectors.T
        return mean, (cov + cov.T) / 2
    periods = n // 2 + 2 if kind == "wide" else 2 * n + 5
    rows = rng.normal(size=(periods, n)) * rng.uniform(0.3, 1.5, n) + rng.normal(size=(periods, 1))
    return mean, rows.T @ rows / periods + 0.05 * (kind == "wide") * np.eye(n)


def _bounds(rng, n, kind):
    """Lower and upper bounds, and a portfolio between them."""
    equal, spread, far = np.full(n, 1 / n), rng.dirichlet(np.ones(n)), np.full(n, np.inf)
    match kind:
        case "long only":
            return 0 * equal, far, spread
        case "capped":
            return 0 * equal, 1.7 * equal, equal
        case "vertex":
            held = rng.permutation(n) < max(n // 2, 1)
            return 0 * equal, np.full(n, 1 / held.sum()), held / held.sum()
        case "one point":
            return [(equal, far, equal), (0 * equal, spread, spread), (spread, spread, spread)][rng.integers(3)]
        case "per asset":
            below, above = rng.choice([0, 0.05, 0.3, np.inf], (2, n))
            return spread - below, spread + above, spread
        case "shorts":
            return -equal, 3 * equal, 1.9 * (rng.permutation(n) + 0.5) * 2 / n**2 - 0.9 * equal
    return -far, far, spread


def _groups(rng, inside, kind):
    n = len(inside)
    members = (rng.random((N_GROUPS, n)) < 0.5).astype(float)
    below, above = rng.choice([0, 0.02, 0.1, np.inf], (2, N_GROUPS))
    if kind in ("partition", "equalities"):
        members = (rng.permutation(n) % N_GROUPS == np.arange(N_GROUPS)[:, None]).astype(float)
    if kind == "redundant":
        members[1], members[2] = members[0], np.eye(n)[0] if rng.random() < 0.5 else 1
    if kind in ("none", "equalities"):
        below = above = np.inf if kind == "none" else 0
    return members, members @ inside - below, members @ inside + above


def violation(name, case, weights):
    """How far the weights are outside their limits, relatively once rounding at their size would show."""
    lower, upper = (np.where(case.ones > 0, bound, 0) for bound in (case.lower, case.upper))
    sums = case.members @ weights
    missed = abs(weights @ case.mean - case.target) / (np.abs(case.mean).max() or 1) if name == "TargetReturn" else 0
    beyond = lower - weights, weights - upper, case.group_lower - sums, sums - case.group_upper
    excess = np.abs(weights).sum() - case.max_leverage
    return np.max(np.r_[*beyond, abs(weights.sum() - 1), excess, missed]) / max(1, np.abs(weights).max() / 1000)


def objective(name, case, weights):
    """What the rule minimises."""
    cost = case.penalty * np.abs(weights - case.holdings).sum() * case.holdings.any()
    variance, gain = weights @ case.cov @ weights, weights @ case.mean - cost
    if name == "MaxSharpe":
        return -gain / np.sqrt(variance)
    return case.risk_aversion / 2 * variance - gain if name == "MeanVariance" else variance + cost


def oracle(name, case):
    """The best weights, or `None` if there are none.

    Clarabel finds the side of each absolute value. On that side the problem is smooth, and DAQP solves it exactly.
    Maximum Sharpe is solved in y = w / gain, where it is a minimum-variance problem.
    """
    listed, sharpe = case.ones > 0, name == "MaxSharpe"
    n, mean, cov = listed.sum(), case.mean[listed], case.cov[np.ix_(listed, listed)]
    variance, size = np.trace(cov) / n, np.abs(mean).max() or 1
    unit = {"MaxSharpe": size, "MeanVariance": case.risk_aversion * variance}.get(name, 2 * variance)
    reward = mean / unit * (name in ("MeanVariance", "MaxSharpe"))
    penalty, holdings = case.penalty * case.holdings.any() / unit, case.holdings[listed]
    # Selling an unlisted asset costs the same whatever is chosen.
    reward = reward - sharpe * penalty * np.abs(case.holdings[~listed]).sum()

    eye, one = np.eye(n), np.ones((1, n))
    rows = np.r_[eye, case.members[:, listed], one, [mean / size]]
    target = [case.target / size] * 2 if name == "TargetReturn" else [-np.inf, np.inf]
    low = np.r_[case.lower[listed], case.group_lower, 1, target[0]]
    high = np.r_[case.upper[listed], case.group_upper, 1, target[1]]
    rows, limits = np.r_[rows, -rows], np.r_[high, -low]
    rows, limits = rows[np.isfinite(limits)], limits[np.isfinite(limits)]
    leverage = case.max_leverage < NO_LIMIT

    def solved(solver, hessian, gain, rows, limits):
        if not sharpe:
            return solver(hessian, -gain, rows, limits)
        budget = np.r_[np.ones(n), np.zeros(len(gain) - n)]
        rows = np.r_[rows - np.outer(limits, budget), [-budget, -gain]]
        rows[np.abs(rows) < 1e-14] = 0  # DAQP would scale a row of rounding errors up to a real constraint
        y = solver(hessian, 0 * gain, rows, np.r_[0 * limits, 0, -1])
        return None if y is None or y @ budget < 1e-7 * np.abs(y).max() else y / (y @ budget)

    gain = reward
    if leverage or penalty:
        # The variables are the weights, then their sizes, then the sizes of the trades.
        zero, blank = 0 * eye, np.zeros((len(rows), n))
        wide = np.block(
            [
                [rows, blank, blank],
                *([sign * eye, -eye, zero] for sign in (1, -1)),
                *([sign * eye, zero, -eye] for sign in (1, -1)),
                [0 * one, one * leverage, 0 * one],
            ]
        )
        wide_limits = np.r_[limits, np.zeros(2 * n), holdings, -holdings, case.max_leverage if leverage else 1]
        wide_gain = np.r_[reward, np.zeros(n), np.full(n, -penalty)]
        rough = solved(_clarabel, np.pad(cov / variance, (0, 2 * n)), wide_gain, wide, wide_limits)
        if rough is None:
            return None
        long, bought = np.where(rough[:n] >= 0, 1, -1), np.where(rough[:n] >= holdings, 1, -1)
        if leverage:
            rows, limits = np.r_[rows, -np.diag(long), [long]], np.r_[limits, np.zeros(n), case.max_leverage]
        if penalty:
            rows, limits = np.r_[rows, -np.diag(bought)], np.r_[limits, -bought * holdings]
            gain = reward - penalty * (bought - sharpe * (bought @ holdings))
    found = solved(_daqp, cov / variance, gain, rows, limits)
    if found is None:
        return None
    weights = np.zeros(len(listed))
    weights[listed] = found
    return weights


def _clarabel(hessian, linear, rows, limits):
    clarabel = pytest.importorskip("clarabel")
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    cones = [clarabel.NonnegativeConeT(len(rows))]
    upper = sparse.csc_matrix(np.triu(hessian))
    result = clarabel.DefaultSolver(upper, linear, sparse.csc_matrix(rows), limits, cones, settings).solve()
    return None if "Infeasible" in str(result.status) else np.array(result.x)


def _daqp(hessian, linear, rows, limits):
    daqp = pytest.importorskip("daqp")
    x, _, flag, _ = daqp.solve(hessian, linear, np.ascontiguousarray(rows), limits, primal_tol=1e-11)
    # DAQP gives up on some problems whose limits leave no interior.
    return x if flag == 1 and np.max(rows @ x - limits) < 1e-10 else _clarabel(hessian, linear, rows, limits)
