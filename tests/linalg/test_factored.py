import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcalloc as mc
from mcalloc.linalg.factored import Factored

RNG = np.random.default_rng(0)
FACTOR, VECTORS = np.linalg.cholesky(np.cov(RNG.normal(size=(30, 90)))), RNG.normal(size=(2, 30))

pytestmark = pytest.mark.usefixtures("x64")


@jax.jit
def figures(factor, deficient):
    form = Factored.of(factor, deficient)
    return form.solve(VECTORS), form.trace(), form.variance_of(VECTORS[0]), form.is_singular()


def test_it_agrees_with_the_product():
    cov = FACTOR @ FACTOR.T
    expected = np.linalg.solve(cov, VECTORS.T).T, np.trace(cov), VECTORS[0] @ cov @ VECTORS[0], False
    for ours, theirs in zip(figures(FACTOR, False), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_a_singular_factor_gives_nan():
    flat = FACTOR.copy()
    flat[7, 7] = 1e-9
    for solution, *_, singular in (figures(flat, False), figures(FACTOR, True)):
        assert singular
        assert np.isnan(solution).all()


def test_gradients_match_those_of_the_product():
    def loss(solve):
        return jax.jit(jax.grad(lambda factor, vectors: jnp.sum(solve(jnp.tril(factor), vectors) ** 2), (0, 1)))

    ours = loss(lambda factor, vectors: Factored.of(factor, False).solve(vectors))(FACTOR, VECTORS)
    theirs = loss(lambda factor, vectors: jnp.linalg.solve(factor @ factor.T, vectors.T))(FACTOR, VECTORS)
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-8, atol=1e-10)


def test_a_large_gaussian_simulation_has_the_exact_variance():
    market, strategy = mc.GaussianMarket.equicorrelated(30), mc.Strategy(mc.MinVariance())
    metrics = {"variance": lambda decision, truth: decision.weights @ truth.cov @ decision.weights}
    table = mc.simulate(market, strategy, [20, 60], metrics, n_reps=4000).summary()
    exact = (60 - 2) / (60 - 30 - 1) / np.linalg.inv(market.cov).sum()
    assert table["failures"].tolist() == [4000, 0]
    assert abs(table["value"][1] - exact) < 5 * table["std_error"][1]
