"""Budgets, benchmarks and turnover caps against cvxpy, on seeded problems built to be awkward."""

import functools

import jax
import numpy as np
import pytest

from mcalloc import Status
from mcalloc.engine.lanes import in_lanes
from tests.rules.mandates import RATIOS, Statement, allocation, draw
from tests.rules.programs import NO_LIMIT, stacked

N_CASES = 60
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


@functools.cache
def solver(name):
    return jax.jit(lambda mandates: jax.lax.map(lambda mandate: allocation(name, mandate), mandates))


def assert_optimal(name, mandates, answers):
    same = 0
    for seed, (mandate, weights, status) in enumerate(zip(mandates, *map(np.asarray, answers), strict=True)):
        statement = Statement(name, mandate)
        best = statement.best()
        if best is None:
            assert name in RATIOS and status == Status.NO_POSITIVE_MEAN, seed
            continue
        assert status == Status.OK, seed
        (ours, violation), (theirs, _) = statement.scored(weights), statement.scored(best)
        assert violation <= 1e-9 * max(1, np.abs(weights).max()), seed
        assert ours <= theirs + 1e-7 * (1 + abs(theirs)), seed
        same += np.abs(weights - best).max() <= 1e-6
    # Tied means, and a ratio that is flat along a ray, leave the weights open.
    assert same > 0.25 * len(mandates)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "relative"),
    [
        ("MeanVariance", True),
        slow("TargetRisk", True),
        slow("MaxSharpe", True),
        slow("MinVariance", False),
        slow("TargetReturn", True),
        slow("MaxDiversification", True),
    ],
)
def test_every_kind_of_constraint_at_once(x64, name, relative):
    mandates = [draw(name, 6, seed, relative=relative) for seed in range(N_CASES)]
    assert_optimal(name, mandates, solver(name)(stacked(mandates)))


@pytest.mark.slow
def test_enough_assets_for_the_interior_forecast(x64):
    mandates = [draw("MeanVariance", 80, seed, relative=True) for seed in range(N_CASES // 2)]
    assert_optimal("MeanVariance", mandates, solver("MeanVariance")(stacked(mandates)))


@pytest.mark.slow
def test_the_engines_batching(x64):
    mandates = stacked([draw("TargetRisk", 6, seed, relative=True) for seed in range(N_CASES)])
    weights, status = jax.jit(in_lanes(lambda mandate: allocation("TargetRisk", mandate)))(mandates)
    np.testing.assert_array_equal(status, Status.OK)
    np.testing.assert_allclose(weights, solver("TargetRisk")(mandates).weights, atol=1e-7)


def test_a_cap_under_the_least_trade_is_named(x64):
    cp = pytest.importorskip("cvxpy")
    mandates, least = [], []
    for seed in range(N_CASES):
        mandate = draw("MeanVariance", 6, seed, relative=True)._replace(max_turnover=NO_LIMIT)
        statement, w, case = Statement("MeanVariance", mandate), cp.Variable(6), mandate.case
        least.append(case.holdings.any() * statement.solve(cp.norm1(w - case.holdings), statement.limits(w)))
        mandates.append(mandate)
    least = np.array(least)
    assert np.count_nonzero(least > 1e-5) > N_CASES / 3
    for margin in (1e-6, -1e-6, -0.1):
        _, status = solver("MeanVariance")(stacked(mandates)._replace(max_turnover=np.maximum(least + margin, 0)))
        np.testing.assert_array_equal(status, np.where((least > 1e-9) & (margin < 0), Status.TURNOVER_CAP, Status.OK))


@pytest.mark.slow
def test_gradients_match_finite_differences(x64):
    rng = np.random.default_rng(0)
    probe, step = rng.normal(size=6), 1e-6
    mandates = stacked([draw("TargetRisk", 6, seed, relative=True, covariances=["factor"]) for seed in range(N_CASES)])
    # Limits that meet make vertices where only one-sided derivatives exist.
    case = mandates.case._replace(lower=mandates.case.lower - 0.03, holdings=mandates.case.holdings * 1.01)
    below, above = mandates.active_bounds
    mandates = mandates._replace(case=case, active_bounds=(below - 0.2, above + 0.2))
    mandates = mandates._replace(max_turnover=mandates.max_turnover + 0.05)
    gradient = jax.grad(lambda mandate: allocation("TargetRisk", mandate).weights @ probe)
    gradients = jax.jit(lambda mandates: jax.lax.map(gradient, mandates))(mandates)

    def value(field, at):
        inner = field in case._fields
        changed = {"case": case._replace(**{field: at})} if inner else {field: at}
        return np.asarray(solver("TargetRisk")(mandates._replace(**changed)).weights) @ probe

    for field in ["mean", "target", "holdings", "max_turnover", "benchmark"]:
        at, found = (getattr(m.case if field in case._fields else m, field) for m in (mandates, gradients))
        direction = rng.normal(size=at.shape) * at
        up, middle, down = (value(field, at + sign * step * direction) for sign in (1, 0, -1))
        smooth = np.abs(up + down - 2 * middle) < 1e-10
        slopes = (np.asarray(found) * direction).reshape(N_CASES, -1).sum(axis=1)
        assert np.count_nonzero(np.abs(slopes[smooth]) > 1e-4) >= 2, field
        np.testing.assert_allclose(slopes[smooth], ((up - down) / (2 * step))[smooth], 1e-4, 1e-5, err_msg=field)
