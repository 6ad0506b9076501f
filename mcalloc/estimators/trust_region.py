"""Newton's method in a box, for many problems of two or three parameters at once. The batch axis is last.

The trust region is itself a box (Nocedal and Wright 2006, chapter 4). The quadratic model's minimum over it is found
exactly, by trying every face, so the Hessian need not be positive definite.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from mcalloc.core.arrays import Integer, choose

type Points = Float[Array, "parameters batch"]
type Batch = Float[Array, " batch"]

_MOST_STEPS = 100
# A gain in log-likelihood that no test could see.
_TOLERANCE = 1e-6


class Quadratic(NamedTuple):
    value: Batch
    gradient: Points
    hessian: Float[Array, "parameters parameters batch"]


class Minimum(NamedTuple):
    point: Points
    value: Batch
    converged: Bool[Array, " batch"]
    steps: Integer


def minimise(
    expand: Callable[[Points], Quadratic],
    start: Points,
    bounds: tuple[Array, Array],
    scales: Callable[[Points], Array],
    n_terms: int,
) -> Minimum:
    """Minimise minus a log-likelihood of `n_terms` terms. `scales` gives the longest step to trust from a point."""
    tolerance = max(_TOLERANCE, 4 * n_terms * float(jnp.finfo(start.dtype).eps))

    def advance(carry: tuple) -> tuple:
        steps, point, model, trial, gain, radius, done = carry
        new = expand(trial)
        first, fall = steps == 0, model.value - new.value
        length = jnp.max(jnp.abs(trial - point) / scales(point), axis=0)
        wider = jnp.where(fall > 0.75 * gain, jnp.clip(2 * length, radius, 1), radius)
        radius = jnp.where(first | (fall > 0.25 * gain), wider, length / 4)
        point, model = choose(first | ((fall > 0) & ~done), (trial, new), (point, model))
        reach = radius * scales(point)
        step, gain = _best_step(model, jnp.maximum(bounds[0] - point, -reach), jnp.minimum(bounds[1] - point, reach))
        trial = jnp.clip(point + step, *bounds)
        return steps + 1, point, model, trial, gain, radius, done | (gain < tolerance) | ~jnp.isfinite(model.value)

    zero = jnp.zeros_like(start[0])
    blank = Quadratic(zero, jnp.zeros_like(start), jnp.zeros((len(start), *start.shape), start.dtype))
    steps, point, model, *_, done = lax.while_loop(
        lambda carry: (carry[0] < _MOST_STEPS) & ~carry[-1].all(),
        advance,
        (jnp.int32(0), start, blank, start, zero, zero + 1, zero > 0),
    )
    return Minimum(point, model.value, done & jnp.isfinite(model.value), steps)


def _best_step(model: Quadratic, lower: Points, upper: Points) -> tuple[Points, Batch]:
    """The step within these limits that lowers the model most, and by how much."""
    size = len(lower)
    # On a face, each parameter is at its lower limit (−1), free (0) or at its upper limit (1).
    faces = np.array(list(itertools.product((-1, 0, 1), repeat=size))).T[:, :, None]
    free, identity = jnp.asarray(faces == 0), np.eye(size, dtype=bool)[:, :, None, None]
    hessian, gradient, lower, upper = model.hessian[:, :, None], model.gradient[:, None], lower[:, None], upper[:, None]
    matrix = jnp.where(free[:, None], hessian, jnp.asarray(identity, hessian.dtype))
    table = jnp.concatenate([matrix, jnp.where(free, -gradient, jnp.where(faces < 0, lower, upper))[:, None]], axis=1)
    for k in range(size):
        row = table[k] / table[k, k][None]
        table = jnp.where(identity[k][:, None], row[None], table - table[:, k][:, None] * row[None])
    # Clipping leaves the best face's step as it is, and makes every other one feasible.
    steps = jnp.clip(jnp.nan_to_num(table[:, size]), lower, upper)
    gains = -(steps * (gradient + (hessian * steps[None]).sum(axis=1) / 2)).sum(axis=0)
    return least(steps, -gains), gains.max(axis=0)


def least(points: Float[Array, "parameters options batch"], values: Float[Array, "options batch"]) -> Points:
    """For each problem, the option with the least value."""
    chosen = jnp.arange(len(values))[:, None] == jnp.argmin(values, axis=0)[None, :]
    return jnp.where(chosen[None], points, 0).sum(axis=1)


def in_box_coordinates(model: Quadratic, point: Points, most: float) -> Quadratic:
    """From (..., α, β) to (..., α, s), with β = s × (most − α), in which α + β ≤ most is a box."""
    alpha, share = point[-2:]

    def pull_back(rows: Array) -> Array:
        return jnp.concatenate([rows[:-2], (rows[-2] - share * rows[-1])[None], ((most - alpha) * rows[-1])[None]])

    cross = np.zeros((len(point), len(point), 1), point.dtype)
    cross[-1, -2] = cross[-2, -1] = 1
    hessian = pull_back(pull_back(model.hessian).swapaxes(0, 1)) - cross * model.gradient[-1]
    return Quadratic(model.value, pull_back(model.gradient), hessian)
