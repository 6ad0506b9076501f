"""The world of a market that is given by `init`, `step` and `truth`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Integer, Matrix, Returns, Vector, repeat, with_entry
from mcalloc.core.rng import Rng
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.markets.world import Count, MovingWorld


class SteppedWorld(MovingWorld):
    market: Any
    state: Any
    mean: Vector

    @classmethod
    def of(cls, market: Any, rng: Rng) -> "SteppedWorld":
        key = rng.key()
        state = jax.tree.map(jnp.asarray, market.init(key))
        # A loop's state keeps one type, and `init` may well give 0 for what `step` makes a float.
        after, _ = jax.eval_shape(lambda: checked_step(market, key, state))
        state = jax.tree.map(_widened, state, after)
        return cls(market, state, checked_truth(market, state, rng.dtype)[0])

    def step(self, rng: Rng, state: Any) -> tuple[Any, Vector]:
        after, row = checked_step(self.market, rng.key(), state)
        if row.shape != self.mean.shape:
            name = type(self.market).__name__
            raise InputError(f"{name}.step gave a row of shape {row.shape}, but truth has {len(self.mean)} assets")
        return jax.tree.map(_like, after, state), row.astype(self.mean.dtype)

    def rows(self, rng: Rng, first: Count, count: int, state: Any) -> tuple[Returns, Any]:
        def add(index: Integer, carry: tuple[Returns, Any]) -> tuple[Returns, Any]:
            state, row = self.step(rng.fold(first + index), carry[1])
            return with_entry(carry[0], index, row), state

        return repeat(count, add, (jnp.zeros((count, len(self.mean)), self.mean.dtype), state))

    def truth_at(self, state: Any) -> Moments:
        return Moments.of(*checked_truth(self.market, state, self.mean.dtype))

    def state_after(self, rng: Rng, n_obs: Count) -> Any:
        return repeat(n_obs, lambda index, state: self.step(rng.fold(index), state)[0], self.state)

    def average_moments(self, rng: Rng, n_obs: int) -> tuple[Vector, Matrix]:
        """The mean and covariance of a row picked at random from one path, by the law of total variance."""

        def add(carry: tuple[Any, Vector, Matrix], index: Integer) -> tuple[tuple[Any, Vector, Matrix], None]:
            state, gaps, squares = carry
            truth = self.truth_at(state)
            gap = truth.mean - self.mean
            return (self.step(rng.fold(index), state)[0], gaps + gap, squares + truth.cov + jnp.outer(gap, gap)), None

        zero = jnp.zeros_like(self.mean)
        (_, gaps, squares), _ = lax.scan(add, (self.state, zero, jnp.outer(zero, zero)), jnp.arange(n_obs))
        return self.mean + gaps / n_obs, squares / n_obs - jnp.outer(gaps, gaps) / n_obs**2


def checked_step(market: Any, key: Any, state: Any) -> tuple[Any, Vector]:
    name, result = type(market).__name__, market.step(key, state)
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError(f"{name}.step must return (state, one row of returns)")
    before, after = (jax.tree.map(jnp.shape, value) for value in (state, result[0]))
    if before != after:
        raise InputError(
            f"{name}.step must return (state, one row of returns), with a state shaped like the one from init: "
            f"it turned the shapes {before} into {after}"
        )
    return jax.tree.map(jnp.asarray, result[0]), jnp.asarray(result[1])


def checked_truth(market: Any, state: Any, dtype: Any) -> tuple[Vector, Matrix]:
    name, result = type(market).__name__, market.truth(state)
    if isinstance(result, Moments):
        result = result.mean, result.cov
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError(f"{name}.truth must return (mean, cov) of the next row")
    mean, cov = (jnp.asarray(value, dtype) for value in result)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise InputError(f"{name}.truth must give a mean (N,) and a cov (N, N), not {mean.shape} and {cov.shape}")
    return mean, cov


def _is_key(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def _widened(first: Any, later: Any) -> Any:
    return first if _is_key(first) else lax.convert_element_type(first, jnp.promote_types(first.dtype, later.dtype))


def _like(value: Any, model: Any) -> Any:
    return value if _is_key(value) else lax.convert_element_type(value, model.dtype)
