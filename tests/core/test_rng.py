import jax
import numpy as np
import pytest
from scipy import stats

from mcalloc.core.rng import Bartlett, CounterRng, _cosine, _log, _unit_interval

pytestmark = pytest.mark.usefixtures("x64")


def noise(state=1):
    return CounterRng(np.uint64(state), np.dtype("float64"))


def test_bits_are_the_published_splitmix64_sequence():
    expected = [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
        4593380528125082431,
        16408922859458223821,
    ]
    assert noise(1234567).bits(5)[0].tolist() == expected
    assert noise(1234567).bits(2, width=2).tolist() == [expected[0:4:2], expected[1::2]]
    assert noise(1234567).bits(3000, width=2)[:, :2].tolist() == [expected[0:4:2], expected[1::2]]


def test_series_match_the_library_functions():
    x = np.r_[np.geomspace(1e-300, 1e3, 2000), 1 - np.geomspace(1e-16, 0.5, 500)]
    np.testing.assert_allclose(jax.jit(_log)(x), np.log(x), rtol=2e-15)
    bits = noise().bits(5000)[0]
    np.testing.assert_allclose(jax.jit(_cosine)(bits), np.cos(2 * np.pi * np.asarray(_unit_interval(bits))), atol=2e-15)


def test_uniforms_never_reach_zero_or_one():
    lowest, highest = _unit_interval(np.array([0, 2**64 - 1], np.uint64))
    assert 0 < lowest < highest < 1


def test_normals_are_normal_and_independent_within_and_across_streams():
    draws = np.asarray(jax.jit(jax.vmap(lambda i: noise().fold(i).normal((7,))))(np.arange(300_000)))
    assert stats.kstest(draws.ravel(), "norm").pvalue > 1e-3
    assert stats.binomtest(int((np.abs(draws) > 4).sum()), draws.size, 2 * stats.norm.sf(4)).pvalue > 1e-3
    neighbours = np.hstack([draws[1:], draws[:-1]])
    correlations = np.corrcoef(np.hstack([neighbours, neighbours**2]).T) - np.eye(28)
    assert np.abs(correlations).max() < 8 / np.sqrt(len(draws))


def test_chi_square_draws_follow_their_law():
    dofs = np.array([0.3, 1, 1.9, 2, 7.5, 300, 1e9])
    draws = jax.jit(lambda dof: noise().chi_square(dof))(np.tile(dofs, (50_000, 1)))
    for dof, column in zip(dofs, np.asarray(draws).T, strict=True):
        assert stats.kstest(column, "chi2", (dof,)).pvalue > 1e-3


@pytest.mark.parametrize(("size", "dof"), [(1, 3), (4, 9), (5, 3)])
def test_bartlett_factors_have_wishart_moments(size, dof):
    factors = np.asarray(
        jax.jit(jax.vmap(lambda i: Bartlett.of(noise().fold(i), size).factor(dof)))(np.arange(100_000))
    )
    draws = (factors @ factors.mT)[:, *np.triu_indices(size)]
    on_diagonal = np.eye(size)[np.triu_indices(size)]
    np.testing.assert_allclose(draws.mean(axis=0), dof * on_diagonal, atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), np.diag(dof * (1 + on_diagonal)), atol=0.05 * dof)
    assert np.linalg.matrix_rank(factors[0]) == min(size, dof)
