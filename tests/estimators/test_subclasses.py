"""A user's own estimator, mean and rule."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcalloc as mc
from mcalloc.sample import Rows, sample_of


class Median(mc.AbstractMean):
    def mean(self, sample):
        return jnp.median(sample.rows, axis=0)


class Unbiased(mc.AbstractCovariance):
    def covariance(self, sample):
        return jnp.cov(sample.rows.T)


class Recent(mc.AbstractEstimator):
    def estimate(self, sample):
        return sample.rows[-1], jnp.diag(sample.rows.var(axis=0))


class Ranked(mc.AbstractRule):
    def allocate(self, moments):
        ranks = jnp.argsort(jnp.argsort(moments.mean / jnp.diag(moments.cov))) + 1.0
        return ranks / ranks.sum()


class Short(mc.AbstractRule):
    def allocate(self, moments):
        return moments.mean[1:]


STRATEGY = mc.Strategy(Ranked(), mc.PlugIn(Median(), Unbiased()))


def ranked(rows):
    ranks = np.argsort(np.argsort(np.median(rows, axis=-2) / rows.var(axis=-2))) + 1
    return ranks / ranks.sum(axis=-1, keepdims=True)


def test_subclasses_see_exact_rows_in_a_stack(make_returns):
    stack = make_returns(63, 5).to_numpy().reshape(3, 21, 5)
    np.testing.assert_allclose(mc.allocate(stack, STRATEGY), ranked(stack))
    np.testing.assert_array_equal(mc.estimate(stack[0], Recent()).mean, stack[0, -1])


def test_subclasses_never_see_unlisted_assets(x64, make_returns):
    rows, listed = make_returns(21, 5).to_numpy(), np.array([1, 0, 1, 1, 0], bool)
    weights, status = jax.jit(
        lambda x: STRATEGY.decide(dataclasses.replace(sample_of(Rows(x), 1.0 * listed), n_listed=3))[:2]
    )(rows)
    assert status == mc.Status.OK
    np.testing.assert_allclose(weights[listed], ranked(rows[:, listed]))
    np.testing.assert_array_equal(weights[~listed], 0)


def test_a_users_singular_covariance_is_caught(x64, make_returns):
    stack = make_returns(1000, 5).to_numpy().reshape(200, 5, 5)
    statuses = jax.vmap(mc.Strategy(mc.MinVariance(), Unbiased()))(stack).status
    np.testing.assert_array_equal(statuses, mc.Status.SINGULAR)


def test_a_lopsided_covariance_is_refused(make_returns):
    class Lagged(mc.AbstractCovariance):
        def covariance(self, sample):
            centred = sample.rows - sample.mean
            return sample.cov + centred[1:].T @ centred[:-1] / (2 * sample.count)

    with pytest.raises(mc.EstimationError, match="not symmetric"):
        mc.allocate(make_returns(60, 5), mc.Strategy(mc.MinVariance(), Lagged()))


@pytest.mark.slow
@pytest.mark.parametrize(("aversion", "intensity", "valid"), [(5, 1, True), (-5, 0.5, False), (5, 1.05, False)])
@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_a_traced_setting_out_of_range_fails(make_returns, bounds, aversion, intensity, valid):
    rows = make_returns(60, 5).to_numpy()
    allocate = jax.jit(lambda a, b: mc.Strategy(mc.MeanVariance(a, bounds), mc.LedoitWolf(b))(rows))
    weights, status = allocate(float(aversion), float(intensity))
    assert (status == mc.Status.OK) == np.isfinite(weights).all() == valid


def test_misuse_is_named(make_returns):
    with pytest.raises(mc.InputError, match=r"mc\.estimate"):
        mc.LedoitWolf()(make_returns(21, 5))
    with pytest.raises(mc.InputError, match=r"nearest names are \['A3'"):
        mc.allocate(make_returns(21, 5), mc.Strategy(mc.MinVariance({"a3": (0, 1)})))
    with pytest.raises(mc.InputError, match="Short gave weights of shape"):
        mc.allocate(make_returns(21, 5), mc.Strategy(Short()))
    with pytest.raises(mc.InputError, match="bare rows"):
        mc.Exponential(5, Unbiased())
