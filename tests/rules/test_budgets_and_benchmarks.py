"""Budgets, benchmarks and turnover caps as users write them."""

import jax
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc import Status
from mcalloc.linalg import Dense
from mcalloc.linalg.qp.search import search
from tests.rules.mandates import Mandate, Statement
from tests.rules.programs import NO_LIMIT, Case

NAMES = ["A0", "A1", "A2", "A3", "A4"]
INDEX = dict(zip(NAMES, [0.4, 0.3, 0.2, 0.1, 0], strict=True))


@pytest.fixture
def returns(make_returns):
    return make_returns(90, 5)


def mandate_of(mean, cov, target=0, budget=(1, 1), cap=NO_LIMIT, benchmark=None, active=None, **changes):
    n, far = len(mean), np.full(len(mean), np.inf)
    no_groups = np.zeros((1, n)), -far[:1], far[:1]
    case = Case(mean, cov, np.ones(n), -far, far, *no_groups, NO_LIMIT, 0, np.zeros(n), None, 8, target)
    return Mandate(case._replace(**changes), np.array(budget, float), cap, benchmark, active)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    ("name", "first"), [("MinVariance", []), ("MeanVariance", [8]), ("TargetReturn", [0.01]), ("TargetRisk", [0.06])]
)
def test_closed_forms_for_every_budget(x64, returns, name, first, relative):
    mean, cov = returns.mean().to_numpy(), returns.cov().to_numpy()
    benchmark = np.array([4.0, 3, 2, 1, 0]) if relative else None
    for budget in (0, 0.7, (0, 0.1), (1.2, None), (-9, 9), None):
        rule = getattr(mc, name)(*first, budget=budget, benchmark=benchmark)
        assert rule.matrix_free
        mandate = mandate_of(mean, cov, *first, budget=rule.constraints.budget, benchmark=benchmark)
        statement, weights = Statement(name, mandate), np.asarray(rule(mc.Moments.of(mean, cov)).weights)
        best = statement.best()
        # On a curved limit, a conic solver's weights have half the digits of its objective.
        np.testing.assert_allclose(weights, best, atol=1e-5 if name == "TargetRisk" else 1e-6)
        assert statement.scored(weights) == pytest.approx((statement.scored(best)[0], 0), abs=1e-9)


def test_cash_gives_the_textbook_weights(x64, returns):
    mean, cov = returns.mean().to_numpy(), returns.cov().to_numpy()
    moments, tangency = mc.Moments.of(mean, cov), np.linalg.solve(cov, mean)
    np.testing.assert_allclose(mc.MeanVariance(8, budget=None)(moments).weights, tangency / 8, atol=1e-13)
    np.testing.assert_allclose(mc.MaxSharpe(budget=(0, 0.5))(moments).weights, 0.5 * tangency / tangency.sum())
    assert mc.MaxSharpe(budget=0.5)(mc.Moments.of(-mean, cov)).status == Status.NOT_CONVERGED


def test_one_asset_and_cash(x64):
    moments = mc.Moments.of(np.array([0.01]), np.array([[0.04]]))
    assert mc.TargetReturn(0.004, budget=None)(moments).weights[0] == pytest.approx(0.4)
    assert mc.TargetReturn(0.004, budget=(0.5, 1))(moments).status == Status.INFEASIBLE
    assert mc.TargetRisk(0.1, budget=None)(moments).weights[0] == pytest.approx(0.5)
    assert mc.TargetRisk(0.1, budget=(0.6, 1))(moments).status == Status.INFEASIBLE


@pytest.mark.slow
def test_the_best_information_ratio_is_taken_as_far_as_the_limits_allow(x64, returns):
    mean, cov, index = returns.mean().to_numpy(), returns.cov().to_numpy(), np.full(5, 0.2)
    tilt = np.linalg.solve(cov, mean - np.linalg.solve(cov, mean).sum() / np.linalg.inv(cov).sum())

    def weights(width):
        return mc.MaxSharpe(benchmark=index, active_bounds=width)(mc.Moments.of(mean, cov)).weights

    np.testing.assert_allclose(weights(0.03), index + 0.03 * tilt / np.abs(tilt).max(), atol=1e-12)
    np.testing.assert_allclose(jax.jacrev(weights)(0.03), tilt / np.abs(tilt).max(), atol=1e-9)


def test_a_benchmark_is_rescaled_over_the_listed_assets(x64, returns):
    ones = np.array([1.0, 0, 1, 1, 1])
    moments = mc.Moments(ones / 100, Dense.of(returns.cov().to_numpy() * np.outer(ones, ones), ones))
    np.testing.assert_allclose(
        mc.MinVariance(benchmark=[4, 3, 2, 1, 0])(moments).weights, np.array([4, 0, 2, 1, 0]) / 7
    )
    assert mc.MinVariance(benchmark=[0, 1, 0, 0, 0])(moments).status == Status.NO_BENCHMARK


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mc.MinVariance(max_turnvoer=0.1), "'max_turnvoer' is not a constraint.*max_turnover"),
        (lambda: mc.MinVariance(max_turnover=-0.1), "max_turnover must be between 0"),
        (lambda: mc.MinVariance(budget=(1, 0)), "lower end, 1, is above"),
        (lambda: mc.MinVariance(budget=(0, 1, 2)), "budget must be"),
        (lambda: mc.MinVariance(budget="all"), "budget must be numeric"),
        (lambda: mc.MinVariance((0.1, None), budget=0), "lower bounds sum to 0.5, but the weights must sum to 0$"),
        (lambda: mc.MinVariance((0, 0.1), budget=(0.8, 1)), "must sum to between 0.8 and 1"),
        (lambda: mc.MinVariance(budget=(2, None), max_leverage=1.5), "sum to at least 2 have a leverage of at least 2"),
        (lambda: mc.MinVariance((0, 1), budget=0.2, groups=[mc.Group("A0", 0.3)]), "sum to 0.2 meet group 0"),
        (lambda: mc.MinVariance(active_bounds=0.1), "measured from a benchmark"),
        (
            lambda: mc.MinVariance(benchmark=INDEX, active_bounds=(0.01, None)),
            r"\(with the active bounds\) sum to 1.05",
        ),
        (lambda: mc.MinVariance((0, 0.3), benchmark=INDEX, active_bounds=0.05), "lower bound of 'A0', 0.35"),
        (lambda: mc.MinVariance(benchmark={"B": 1}), "data lack"),
        (lambda: mc.MinVariance(benchmark=[0.5, 0.5]), "there are 5 assets"),
        (lambda: mc.MinVariance(benchmark=0.2), "one number for each asset"),
        (lambda: mc.MinVariance(benchmark={"A0": 1, "A1": -1}), "positive sum"),
        (lambda: mc.MaxSharpe(budget=None), "nothing here sets the size"),
        (lambda: mc.MaxSharpe(benchmark=INDEX), "nothing here sets the size"),
        (lambda: mc.MaxDiversification(benchmark=INDEX), "needs active_bounds"),
        (lambda: mc.VolatilityTarget(mc.MinVariance(max_turnover=0.1), 0.02), "use TargetRisk"),
        (lambda: mc.TargetRisk(0), "volatility must be above 0"),
        (lambda: mc.EqualRiskContribution({"A0": -1, "A1": 2}), "not negative"),
        (lambda: mc.EqualRiskContribution([1, 2]), "there are 5 assets"),
    ],
)
def test_bad_settings_are_refused_by_name(make, message):
    with pytest.raises(mc.InputError, match=message):
        make().bind(NAMES)


@pytest.mark.slow
def test_a_cap_holds_in_a_backtest_and_through_a_blend(returns):
    rule = mc.MeanVariance(2, (0, 0.6), max_turnover=0.05)
    weights = mc.backtest(returns, mc.Strategy(rule).blend(0.4), 24).weights()
    grown = weights * (1 + returns.loc[weights.index])
    trades = (weights - grown.div(grown.sum(axis=1), axis=0).shift()).dropna().abs().sum(axis=1)
    assert len(trades) == 65 and trades.max() <= 0.05 + 1e-12
    assert np.isclose(trades, 0.05).mean() > 0.5


def test_only_the_first_purchase_is_free_of_the_cap(x64):
    rule = mc.TargetRisk(0.1, (0, None), budget=(0, 1), max_turnover=0.2)
    moments = mc.Moments.of(np.array([0.01, -0.01]), np.diag([0.04, 0.04]))

    def answer(holdings, last_weights):
        return rule(moments.at(mc.Position(np.array(holdings), np.full(2, last_weights))))

    np.testing.assert_allclose(answer([0.0, 0], np.nan).weights, [0.5, 0])
    np.testing.assert_allclose(answer([0.0, 0], 0.0).weights, [0.2, 0])
    # Getting down to the target would take a sale of 0.5.
    assert answer([1.0, 0], np.nan).status == Status.TURNOVER_CAP


@pytest.mark.slow
def test_dated_limits_apply_on_their_dates(returns):
    def dated(early, late):
        return mc.Dated(pd.DataFrame([early, late], returns.index[[0, 59]]))

    def rule(upper, index, members):
        return mc.MeanVariance(2, (0, upper), benchmark=index, active_bounds=0.15, groups=[mc.Group(members, 0.6)])

    early, late = ({"A0": 0.3}, INDEX, {"A1": 1, "A2": 1}), ({"A1": 0.1}, dict.fromkeys(NAMES, 7), {"A3": 1, "A4": 1})
    weights = mc.backtest(returns, mc.Strategy(rule(*map(dated, early, late))), 24).weights()
    for row, settings in ((59, early), (60, late)):
        expected = mc.allocate(returns.iloc[row - 24 : row], mc.Strategy(rule(*settings)))
        np.testing.assert_allclose(weights.loc[returns.index[row]], expected, atol=1e-10)


@pytest.mark.slow
def test_variants_share_one_structure_and_keep_their_answers(x64, returns):
    def shapes(rule, names=NAMES):
        leaves, structure = jax.tree.flatten(rule.bind(names).canonical(len(names)))
        return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]

    rules = [
        mc.MinVariance((0, None), groups={"a": mc.Group(["A0", "A1"], upper=0.2)}, turnover_penalty=1e-4),
        mc.MeanVariance(5, {"A2": (0.3, 0.5)}, groups=[mc.Group("A4", 0.1)], turnover_penalty=2e-3, budget=None),
        mc.MeanVariance(50, groups=mc.Group("A4", 0.5), turnover_penalty=1e-3),
    ]
    assert shapes(rules[0]) == shapes(rules[1]) == shapes(rules[2])
    assert shapes(mc.Blend(rules[0])) == shapes(mc.Blend(rules[1]))
    moments = mc.Moments.of(returns.mean().to_numpy(), returns.cov().to_numpy())
    moments = moments.at(mc.Position(np.full(5, 0.2), np.full(5, np.nan)))
    for rule in (rule.bind(NAMES) for rule in rules[:2]):
        np.testing.assert_allclose(rule.canonical(5)(moments).weights, rule(moments).weights, atol=1e-14)

    one, three = (mc.MinVariance(groups=[mc.Group([k], upper=0.1) for k in range(n)]) for n in (1, 3))
    assert shapes(one, range(30)) == shapes(three, range(30))


def test_a_subclass_and_dated_settings_are_left_as_they_are(returns):
    class Own(mc.MinVariance):
        pass

    own = Own((0, 1)).bind(NAMES)
    assert own.canonical(5) is own
    dated = mc.MinVariance((0, mc.Dated(returns.abs() + 0.3))).bind(NAMES)
    assert dated.canonical(5).dated_settings() == dated.dated_settings()


@pytest.mark.slow
def test_another_objective_or_cap_compiles_nothing(returns, compilations):
    mc.backtest(returns, mc.Strategy(mc.MinVariance((0, None))), 24)
    compilations.clear()
    for rule in (mc.MinVariance((0, 0.3)), mc.MeanVariance(5, {"A0": (0, 0.1)})):
        mc.backtest(returns, mc.Strategy(rule), 24)
    assert not compilations


@pytest.mark.slow
def test_a_mandate_on_452_stocks_takes_few_solves(x64, shared_table):
    prices = shared_table("sp500_survivors_2015_2024_daily_prices.csv", index_col=0).dropna(axis=1)
    rows, n = prices.pct_change().to_numpy()[1:], prices.shape[1]
    index, members = np.full(n, 1 / n), (np.arange(n) % 11 == np.arange(11)[:, None]).astype(float)
    groups = [mc.Group(np.flatnonzero(row), row @ index - 0.005, row @ index + 0.005) for row in members]
    rule = mc.MinVariance((0, None), groups=groups, benchmark=index, active_bounds=0.01, max_turnover=0.2).bind(
        range(n)
    )

    @jax.jit
    def decide(mean, cov, holdings):
        moments = mc.Moments.of(mean, cov).at(mc.Position(holdings, holdings))
        limits = rule.constraints.limits(moments)
        return search(limits.problem(moments, mean / (8 * cov.trace() / n), 0), limits.guess(moments))

    holdings, solves = index, []
    for month, strength in enumerate([0.01, 1, 0.03, 0.3, 0.1, 0.003] * 2):
        window = rows[21 * month : 21 * month + 252]
        mean, cov = strength * window.mean(axis=0), 0.9 * np.cov(window.T) + 0.1 * window.var() * np.eye(n)
        found = decide(mean, cov, holdings)
        assert found.status == Status.OK
        solves.append(int(found.solves))
        if month in (2, 3):
            sides = {
                "lower": np.zeros(n),
                "group_lower": members @ index - 0.005,
                "group_upper": members @ index + 0.005,
            }
            limits = {"cap": 0.2, "benchmark": index, "active": (-0.01, 0.01), "holdings": holdings, "members": members}
            best = Statement("MeanVariance", mandate_of(mean, cov, **sides, **limits)).best()
            np.testing.assert_allclose(found.weights, best, atol=1e-6)
        holdings = np.asarray(found.weights) * np.prod(1 + rows[21 * month + 252 : 21 * month + 273], axis=0)
        holdings = holdings / holdings.sum()
    # One solve for each stock that trades would be over a hundred.
    assert np.median(solves) <= 4 and max(solves) <= 30
