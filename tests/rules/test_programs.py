"""The constrained rules against independent solvers, on seeded problems built to be awkward."""

import functools

import jax
import numpy as np
import pytest
from scipy.optimize import linprog

from mcalloc import Status
from mcalloc.engine.lanes import in_lanes
from tests.rules.programs import NO_LIMIT, RULES, allocation, draw, objective, oracle, stacked, violation

N_CASES = 250
WELL_CONDITIONED = ["factor", "ties", "wide"]


@functools.cache
def solver(name, plain=False):
    return jax.jit(lambda cases: jax.lax.map(lambda case: allocation(name, case, plain=plain), cases))


def assert_optimal(name, cases, answers, *, limits=1e-9, distance=1e-6):
    compared = 0
    for seed, (case, weights, status) in enumerate(zip(cases, *map(np.asarray, answers), strict=True)):
        best = oracle(name, case)
        if best is None:
            # No allowed portfolio gains, or the ratio keeps rising as leverage grows.
            assert name == "MaxSharpe", seed
            assert status in (Status.NO_POSITIVE_MEAN, Status.NOT_CONVERGED), seed
            assert np.isnan(weights).all(), seed
            continue
        size = max(1, np.abs(best).max())
        assert status == Status.OK, seed
        assert violation(name, case, weights.astype(float)) <= limits, seed
        if np.abs(weights - best).max() <= distance * size:
            compared += 1
        else:
            # At condition numbers of 1e8 the oracle can be the less accurate of the two.
            assert objective(name, case, weights) <= objective(name, case, best), seed
    assert compared > 0.7 * len(cases)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n_assets"),
    [*((name, 6) for name in RULES), ("MeanVariance", 1), ("MinVariance", 2), ("TargetReturn", 3)],
)
def test_every_kind_of_constraint_at_once(x64, name, n_assets):
    cases = [draw(name, n_assets, seed) for seed in range(N_CASES)]
    assert_optimal(name, cases, solver(name)(stacked(cases)))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "plain"), [("MinVariance", True), ("MeanVariance", False)])
def test_many_assets(x64, name, plain):
    cases = [draw(name, 48, seed, plain=plain) for seed in range(60)]
    assert_optimal(name, cases, solver(name, plain)(stacked(cases)))


@pytest.mark.slow
def test_the_engines_batching(x64):
    cases = [draw("MeanVariance", 6, seed) for seed in range(64)]
    answers = jax.jit(in_lanes(lambda case: allocation("MeanVariance", case)))(stacked(cases))
    assert_optimal("MeanVariance", cases, answers)


@pytest.mark.slow
def test_float32():
    cases = [draw("MeanVariance", 6, seed, covariances=WELL_CONDITIONED) for seed in range(N_CASES)]
    with jax.enable_x64(False):
        answers = solver("MeanVariance")(stacked(cases))
    assert answers.weights.dtype == np.float32
    assert_optimal("MeanVariance", cases, answers, limits=5e-5, distance=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("beyond", "expected"), [(0, Status.OK), (1e-8, Status.INFEASIBLE), (1e3, Status.INFEASIBLE)])
def test_a_target_at_or_past_the_highest_mean(x64, beyond, expected):
    cases = []
    for seed in range(N_CASES):
        case = draw("TargetReturn", 6, seed)
        lower, upper = np.maximum(case.lower, -2) * case.ones, np.minimum(case.upper, 2) * case.ones
        size = np.abs(case.mean).max()
        highest = -linprog(-case.mean / size, A_eq=np.ones((1, 6)), b_eq=[1], bounds=np.c_[lower, upper]).fun
        free = {"group_lower": np.full(3, -np.inf), "group_upper": np.full(3, np.inf), "max_leverage": NO_LIMIT}
        cases.append(case._replace(lower=lower, upper=upper, target=(highest + beyond) * size, **free))
    weights, statuses = solver("TargetReturn")(stacked(cases))
    np.testing.assert_array_equal(statuses, expected)
    np.testing.assert_array_equal(np.isnan(weights), expected != Status.OK)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MeanVariance", "MaxSharpe"])
def test_gradients_match_finite_differences(x64, name):
    rng = np.random.default_rng(0)
    probe, step = rng.normal(size=6), 1e-6
    cases = stacked([draw(name, 6, seed, covariances=["factor"]) for seed in range(N_CASES)])
    # Holdings that sit on other limits make vertices where only one-sided derivatives exist.
    cases = cases._replace(holdings=rng.normal(1 / 6, 0.1, cases.holdings.shape) * cases.ones)
    gradients = jax.jit(lambda cases: jax.lax.map(jax.grad(lambda c: allocation(name, c).weights @ probe), cases))(
        cases
    )

    def value(**changed):
        return np.asarray(solver(name)(cases._replace(**changed)).weights) @ probe

    fields = ["mean", "cov", "lower", "upper", "group_upper", "max_leverage", "penalty", "holdings"]
    for field in fields + ["risk_aversion"] * (name == "MeanVariance"):
        at = getattr(cases, field)
        direction = rng.normal(size=at.shape) * (1 if field.endswith(("lower", "upper")) else at)
        direction = direction + direction.mT if field == "cov" else direction
        up, down = (value(**{field: at + sign * step * direction}) for sign in (1, -1))
        smooth = np.abs(up + down - 2 * value()) < 1e-10
        slopes = (np.asarray(getattr(gradients, field)) * direction).reshape(N_CASES, -1).sum(axis=1)
        assert np.count_nonzero(np.abs(slopes[smooth]) > 1e-4) >= 3, field
        np.testing.assert_allclose(slopes[smooth], ((up - down) / (2 * step))[smooth], 1e-5, 1e-6, err_msg=field)
