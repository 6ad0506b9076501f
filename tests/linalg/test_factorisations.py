import jax
import numpy as np
import pytest

from mcalloc.core.arrays import SMALL
from mcalloc.linalg import cholesky, eigh, solve, solve_lower


def factorised(matrix, vector):
    factor, (values, vectors) = cholesky(matrix), eigh(matrix)
    return solve(matrix, vector), factor, solve_lower(factor, matrix), (vectors * values**2) @ vectors.T


def by_numpy(matrix, vector):
    factor = np.linalg.cholesky(matrix)
    return np.linalg.solve(matrix, vector), factor, factor.T, matrix @ matrix


@pytest.mark.parametrize("size", [1, SMALL, SMALL + 1])
def test_values_and_derivatives_on_both_code_paths(x64, size):
    rng, step = np.random.default_rng(0), 1e-6
    rows, (vector, push) = rng.normal(size=(2, 3 * size, size)), rng.normal(size=(2, size))
    matrix, turn = rows.mT @ rows / size
    values, slopes = jax.jit(lambda *at: jax.jvp(factorised, at, (turn, push)))(matrix, vector)
    nearby = (by_numpy(matrix + t * turn, vector + t * push) for t in (0, step, -step))
    for value, slope, expected, up, down in zip(values, slopes, *nearby, strict=True):
        np.testing.assert_allclose(value, expected, atol=1e-12)
        np.testing.assert_allclose(slope, (up - down) / (2 * step), atol=1e-7)


@pytest.mark.parametrize("size", [5, SMALL + 1])
def test_a_duplicated_column_gives_nan_at_any_scale(x64, size):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 3 * size, size)) * 10 ** rng.uniform(-8, 4, (200, 1, size))
    rows[100:, :, -1] = 3 * rows[100:, :, 0]
    solutions = np.asarray(jax.jit(jax.vmap(solve))(rows.mT @ rows, rows[:, 0]))
    assert np.isfinite(solutions[:100]).all()
    assert np.isnan(solutions[100:]).all()


def test_the_gradient_is_finite_at_repeated_eigenvalues(x64):
    gradient = jax.jit(jax.grad(lambda matrix: factorised(matrix, matrix[0])[3].trace()))(2 * np.eye(3))
    np.testing.assert_allclose(gradient, 4 * np.eye(3), atol=1e-14)
