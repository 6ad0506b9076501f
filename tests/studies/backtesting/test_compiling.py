"""What a backtest compiles, and what it does with a user's own blocks."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.studies.backtesting import decisions


def long_only(cap, estimator):
    return mc.Strategy(mc.MinVariance((0, cap)), estimator)


@pytest.mark.slow
def test_ordinary_edits_compile_nothing(make_returns, compilations):
    returns, equal = make_returns(200, 32), mc.Strategy(mc.EqualWeight())
    mc.backtest(returns, {"a": long_only(1, mc.LedoitWolf()), "b": equal}, 60)
    compilations.clear()
    mc.backtest(returns, {"b": equal, "a": long_only(0.1, mc.LedoitWolf())}, 40)
    mc.backtest(returns.iloc[:, :31], mc.Strategy(mc.MeanVariance(5, ([0] * 31, 0.2)), mc.LedoitWolf()), 60)
    assert not compilations
    mc.backtest(returns, long_only(1, mc.OAS()), 60)
    assert len(compilations) <= 1


@pytest.mark.slow
def test_a_grid_compiles_like_one_strategy_and_gains_its_axes(make_returns, compilations):
    returns = make_returns(120, 6)
    alone = mc.backtest(returns, long_only(0.3, mc.LedoitWolf(1.0)), 24)
    compilations.clear()
    strategies = mc.grid(lambda a, cap: long_only(cap, mc.LedoitWolf(a)), a=np.linspace(0.01, 1, 100), cap=[0.3, 1])
    result = mc.backtest(returns, strategies, 24)
    assert not compilations
    pd.testing.assert_frame_equal(result.weights("a=1, cap=0.3"), alone.weights(), atol=1e-12)
    assert result.summary()[["a", "cap"]].iloc[-2].tolist() == [1, 0.3]
    assert [len(line.get_xdata()) for line in result.plot().lines] == [100, 100]


class Median(mc.AbstractMean):
    def mean(self, sample):
        return jnp.median(sample.rows, axis=0)


def test_hundreds_of_compilations_are_refused_at_once(make_returns, compilations):
    returns = make_returns(decisions.MAX_COMPILATIONS + 100, 4)
    with pytest.raises(mc.InputError, match=r"would compile 276 times.*rolling window"):
        mc.backtest(returns, mc.Strategy(mc.MeanVariance(5), Median()), "expanding", min_history=24)
    assert not compilations


class Soft(mc.EqualWeight):
    def allocate(self, moments):
        return jax.nn.softmax(moments.mean)


class Boastful(mc.AbstractRule):
    masks = True

    def allocate(self, moments):
        return jax.nn.softmax(moments.mean)


class Miscounting(mc.AbstractRule):
    masks = True

    def allocate(self, moments):
        return moments.ones / len(moments.ones)


@pytest.fixture
def late(make_returns):
    returns = make_returns(60, 4)
    returns.iloc[:20, 0] = np.nan
    return returns


@pytest.mark.slow
def test_a_subclass_inherits_no_promise(late):
    weights = mc.backtest(late, mc.Strategy(Soft()), 24).weights()
    expected = np.exp(late[:24].mean().where(late[:24].count() == 24))
    np.testing.assert_allclose(weights.iloc[0], (expected / expected.sum()).fillna(0))


@pytest.mark.parametrize("rule", [Boastful, Miscounting])
def test_a_false_promise_is_refused(late, rule):
    with pytest.raises(mc.InputError, match=f"{rule.__name__} declares masks = True"):
        mc.backtest(late, mc.Strategy(rule()), 24)


class Restless(mc.AbstractRule):
    """Reads everything that a rule can see, and declares nothing."""

    def allocate(self, moments):
        random = jax.random.uniform(moments.key) / 100
        seen = [moments.count / 100, moments.scenarios[-1, 0], random, moments.position.holdings[0] / 2]
        return jnp.stack(seen)


def test_a_plain_rule_sees_the_count_scenarios_key_and_holdings(make_returns):
    returns = make_returns(60, 4)
    first, again, other = (mc.backtest(returns, mc.Strategy(Restless()), 24, drift=False, seed=s) for s in (0, 0, 1))
    count, latest, random, held = first.weights().to_numpy().T
    np.testing.assert_allclose([count, latest], [[0.24] * 36, returns["A0"][23:-1]])
    np.testing.assert_allclose(held, [0] + [0.12] * 35)
    assert len({*random, *other.weights()["A2"]}) == 72
    pd.testing.assert_frame_equal(first.weights(), again.weights())


class Dice(mc.AbstractRule):
    def allocate(self, moments):
        return jax.nn.softmax(jax.random.normal(moments.key, moments.mean.shape))


@pytest.mark.slow
def test_keys_do_not_depend_on_how_work_is_split(make_returns):
    returns, strategy = make_returns(60, 4), mc.Strategy(Dice())
    weights = mc.backtest(returns, strategy, 24, seed=3).weights()
    with mc.configure(block_size=5, threads=3):
        pd.testing.assert_frame_equal(mc.backtest(returns, strategy, 24, seed=3).weights(), weights)
    np.testing.assert_allclose(mc.allocate(returns[:-1], strategy, seed=3), weights.iloc[-1])


@pytest.mark.slow
def test_strategies_that_share_their_sums_decide_as_they_do_alone(make_returns):
    returns = make_returns(150, 30)
    returns.iloc[:70, 0] = returns.iloc[120:, 1] = np.nan
    strategies = {
        "sample": mc.Strategy(mc.MinVariance()),
        "some": mc.Strategy(mc.MinVariance(), mc.LedoitWolf(0.2)),
        "more": mc.Strategy(mc.MinVariance(), mc.LedoitWolf(0.6)),
        "capped": long_only(0.2, mc.LedoitWolf()),
    }
    together = mc.backtest(returns, strategies, [40, 60, "expanding"])
    for name, strategy in strategies.items():
        for window, rows in {40: returns[50:90], 60: returns[30:90]}.items():
            expected = mc.allocate(rows.iloc[:, 1:], strategy)
            np.testing.assert_allclose(together.weights(name, window).iloc[30], [0, *expected], atol=1e-9)
        alone = mc.backtest(returns, strategy, "expanding", min_history=60).weights()
        pd.testing.assert_frame_equal(together.weights(name, "expanding"), alone, atol=1e-10)


class Damped(mc.AbstractCovariance):
    needs = mc.Needs.MOMENTS

    def covariance(self, sample):
        return 0.8 * sample.cov + 0.2 * jnp.diag(jnp.diag(sample.cov))


@pytest.mark.slow
def test_sums_are_not_shared_with_a_block_that_decides_on_only_some_of_the_dates(make_returns):
    returns = make_returns(200, 32)
    returns.iloc[-2:, 0] = np.nan
    strategies = {"own": mc.Strategy(mc.MinVariance(), Damped()), "built in": mc.Strategy(mc.MinVariance())}
    for order in (strategies, dict(reversed(strategies.items()))):
        together = mc.backtest(returns, order, 60)
        for name, strategy in strategies.items():
            pd.testing.assert_frame_equal(together.weights(name), mc.backtest(returns, strategy, 60).weights())
