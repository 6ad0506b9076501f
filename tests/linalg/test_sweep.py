import jax
import numpy as np
import pytest
import scipy.linalg

from mcalloc.linalg import solve, solve_with_pivots


def covariance(rng, size, kind):
    rows = rng.normal(size=(2 * size, size))
    if kind == "bills beside stocks":
        rows *= 10.0 ** rng.uniform(-7, 2, size)
    if kind == "near twins":
        rows[:, 1:4] = rows[:, :1] + 1e-4 * rows[:, 1:4]
        rows[:, -1] = rows[:, 5] + 1e-4 * rows[:, -1]
    return rows.T @ rows


@pytest.mark.parametrize(("size", "count"), [(25, 1), (46, 2), (64, 8)])
def test_it_is_as_exact_as_lapack(x64, size, count):
    rng, compiled = np.random.default_rng(size), jax.jit(solve_with_pivots)
    for kind in ["plain", "bills beside stocks", "near twins"] * 10:
        cov = covariance(rng, size, kind)
        scales = np.sqrt(np.diag(cov))
        vectors = rng.normal(size=(count, size)) * scales
        solution, pivots = compiled(cov, vectors)
        factor = scipy.linalg.cho_factor(cov)
        expected = scipy.linalg.cho_solve(factor, vectors.T).T
        rounding = 20 * np.finfo(float).eps * np.linalg.cond(cov / np.outer(scales, scales))
        assert np.abs((solution - expected) * scales).max() < rounding * np.abs(expected * scales).max()
        np.testing.assert_allclose(pivots, np.diag(factor[0]) ** 2, rtol=rounding)


def test_a_dependent_or_constant_column_gives_nan_wherever_it_stands(x64):
    rng, compiled = np.random.default_rng(0), jax.jit(solve)
    for column in range(30):
        rows = rng.normal(size=(90, 30))
        for mix in (np.zeros(2), rng.normal(size=2)):
            rows[:, column] = rows[:, [column - 1, column - 7]] @ mix
            assert np.isnan(compiled(rows.T @ rows, np.ones(30))).all()
