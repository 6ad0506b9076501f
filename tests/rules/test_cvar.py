"""Minimum CVaR against HiGHS and skfolio."""

import collections

import jax
import numpy as np
import pytest

import mcalloc as mc
from benchmarks.reference.allocation import cvar, min_cvar
from tests.rules import cvar_programs as programs

LONG_ONLY = mc.Strategy(mc.MinCVaR(0.9, bounds=(0, None)))


def outcomes_equal_to_highs(panel, shape, everything, count):
    rng, compiled = np.random.default_rng(0), jax.jit(lambda problem: programs.allocate(problem, everything))
    seen = collections.Counter()
    for _ in range(count):
        problem = programs.random_problem(rng, panel, *shape)
        (weights, status), (expected, least) = jax.device_get(compiled(problem)), programs.highs(problem, everything)
        assert status == expected
        if expected == mc.Status.OK:
            assert programs.objective(problem, weights, everything) == pytest.approx(least, abs=1e-8)
            assert programs.violation(problem, weights, everything) < 1e-8
        seen[expected] += 1
    return set(seen)


@pytest.mark.slow
def test_every_constraint_with_ties_and_unlisted_assets(x64, make_returns):
    seen = outcomes_equal_to_highs(make_returns(200, 12).to_numpy(), (30, 8), everything=True, count=120)
    assert seen == {mc.Status.OK, mc.Status.INFEASIBLE, mc.Status.TURNOVER_CAP}


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "everything"), [(120, True), (30, False)])
def test_the_industries(x64, shared_table, n_rows, everything):
    panel = shared_table("ff_industries_monthly.csv", index_col=0).to_numpy() / 100
    assert mc.Status.OK in outcomes_equal_to_highs(panel, (n_rows, 48), everything, count=60)


@pytest.mark.slow
def test_a_backtest_with_late_listings_holds_no_dust(make_returns):
    returns = make_returns(70, 6)
    returns.iloc[:15, 3] = np.nan
    weights = mc.backtest(returns, {"cvar": LONG_ONLY}, 40).weights("cvar", 40)
    for start, (_, row) in enumerate(weights.iterrows()):
        window = returns.iloc[start : start + 40].dropna(axis=1)
        expected = min_cvar(window.to_numpy(), 0.9)
        np.testing.assert_allclose(row[window.columns], expected, atol=1e-7)
        assert np.count_nonzero(row) == np.count_nonzero(expected)


def test_skfolio(make_returns):
    skfolio, peer = pytest.importorskip("skfolio"), pytest.importorskip("skfolio.optimization")
    returns = make_returns(40, 6)
    theirs = peer.MeanRisk(risk_measure=skfolio.RiskMeasure.CVAR, cvar_beta=0.9, portfolio_params={"cvar_beta": 0.9})
    theirs.fit(returns)
    ours = mc.allocate(returns, LONG_ONLY)
    np.testing.assert_allclose(ours, theirs.weights_, atol=1e-6)
    assert cvar(returns.to_numpy() @ ours.to_numpy(), 0.9) == pytest.approx(theirs.predict(returns).cvar, rel=1e-6)


def test_failures_name_their_cause(make_returns):
    returns = make_returns(40, 6)
    with pytest.raises(mc.EstimationError, match="level leaves no row in the tail"):
        mc.allocate(returns, mc.Strategy(mc.MinCVaR(0.99, bounds=(0, None))))
    assert mc.allocate(returns, mc.Strategy(mc.MinCVaR(0.975, bounds=(0, None)))).sum() == pytest.approx(1)
    with pytest.raises(mc.EstimationError, match="no minimum"):
        mc.allocate(returns.assign(A1=returns["A0"] + 0.01), mc.Strategy(mc.MinCVaR(0.9, bounds=(None, None))))


@pytest.mark.slow
def test_gradients_are_those_of_the_solution(x64, make_returns):
    rows, direction = (make_returns(40, 6, seed).to_numpy() for seed in (0, 1))

    def probed(rows, cap):
        return mc.Strategy(mc.MinCVaR(0.9, bounds=(0, cap)))(rows).weights @ np.arange(6.0)

    def slope(along_rows, along_cap):
        up, down = (min_cvar(rows + t * along_rows, 0.9, (0, 0.3 + t * along_cap)) for t in (1e-6, -1e-6))
        return (up - down) @ np.arange(6) / 2e-6

    by_rows, by_cap = jax.device_get(jax.jit(jax.grad(probed, (0, 1)))(rows, 0.3))
    assert (by_rows * direction).sum() == pytest.approx(slope(direction, 0), rel=1e-4)
    assert by_cap != 0 and by_cap == pytest.approx(slope(0, 1), rel=1e-4)


@pytest.mark.slow
def test_float32_under_a_users_vmap(make_returns):
    stack = make_returns(40 * 20, 6).to_numpy().reshape(20, 40, 6)
    weights, status = jax.device_get(jax.vmap(LONG_ONLY)(stack.astype(np.float32)))
    assert weights.dtype == np.float32 and not status.any()
    for rows, ours in zip(stack, weights, strict=True):
        assert cvar(rows @ ours, 0.9) == pytest.approx(cvar(rows @ min_cvar(rows, 0.9), 0.9), rel=1e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.MinCVaR(95), "between 0 and 1"),
        (lambda: mc.MinCVaR(1), "below 1"),
        (lambda: mc.MinCVaR(cardinality=3), "not a constraint"),
        (lambda: mc.allocate(np.eye(40, 3) + 1, mc.Strategy(mc.MinCVaR(bounds=(0, 0.2)))), "upper bounds sum"),
        (lambda: mc.optimise(mc.GaussianMarket.equicorrelated(3), mc.MinCVaR()), "needs returns"),
    ],
)
def test_bad_use_is_refused(build, message):
    with pytest.raises(mc.InputError, match=message):
        build()
