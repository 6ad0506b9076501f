"""Long-only minimum CVaR in qpax, a general interior-point solver in JAX. It factorises all N + T + 1 unknowns."""

import jax
import jax.numpy as jnp
import numpy as np
import qpax

from benchmarks.reference.core import Array

# qpax factorises Q + G'DG, so a linear program needs a little curvature.
_CURVATURE = 1e-9


@jax.jit
def _solved(rows: jax.Array, level: jax.Array) -> tuple[jax.Array, jax.Array]:
    t, n = rows.shape
    weights, var, excess = jnp.split(jnp.eye(n + 1 + t), [n, n + 1])
    below_zero = jnp.concatenate([-(rows / rows.std()) @ weights - var - excess, -excess, -weights])
    cost = var[0] + excess.sum(axis=0) / ((1 - level) * t)
    budget, zeros = weights.sum(axis=0)[None], jnp.zeros(len(below_zero))
    x, *_, steps = qpax.solve_qp(
        _CURVATURE * jnp.eye(len(cost)), cost, budget, jnp.ones(1), below_zero, zeros, solver_tol=1e-6
    )
    return x[:n], steps


def min_cvar(rows: Array, level: float = 0.95) -> Array:
    with jax.enable_x64(True):
        return np.asarray(_solved(rows, level)[0])
