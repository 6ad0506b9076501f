import jax
import numpy as np
import pytest

from mcalloc.linalg.qp import Problem, minimise, search


def test_a_problem_on_which_block_pivoting_cycles(x64, monkeypatch):
    daqp = pytest.importorskip("daqp")
    loadings = np.array([[5, -6, -1], [6, -1, 4], [-6, -5, -4], [-3, 4, 1], [5, 4, 6]])
    hessian, linear = (loadings @ loadings.T + np.eye(5)) / 50, np.array([-5, 6, -5, -3, -7]) / 50
    floor, ceiling, guess = np.r_[np.zeros(5), 1], np.r_[np.full(5, np.inf), 1], np.full(5, 0.2)
    problem = Problem(hessian, linear, np.ones((1, 5)), floor, ceiling)

    weights, status = jax.jit(minimise)(problem, guess)
    expected, *_ = daqp.solve(hessian, -linear, np.ones((1, 5)), ceiling, floor, primal_tol=1e-12)
    assert status == 0
    np.testing.assert_allclose(weights, expected, atol=1e-12)

    # There are only 32 faces.
    monkeypatch.setattr(search, "_BLOCK_TRIES", 200)
    assert jax.jit(search.search)(problem, guess).solves > 200
