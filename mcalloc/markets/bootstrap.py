"""The stationary block bootstrap (Politis and Romano 1994)."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from mcalloc.core.arrays import Integer, Matrix, Parameter, Returns, Scalar, Vector, computed_once
from mcalloc.core.rng import Rng
from mcalloc.core.settings import array_setting, mean_and_cov, scalar_setting
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.markets.built_in import AbstractStillMarket, fitting
from mcalloc.markets.resampling import default_block_length, repeat_bias
from mcalloc.markets.world import Count, StillWorld, by_row
from mcalloc.sample import rows_per_chunk


class BootstrapWorld(StillWorld):
    mean: Vector
    cov: Matrix
    history: Returns
    block_length: Scalar

    def start(self) -> Integer:
        """The state is the number of the last row drawn."""
        return jnp.int32(-1)

    def rows(self, rng: Rng, first: Count, count: int, cursor: Integer) -> tuple[Returns, Integer]:
        length, step = len(self.history), jnp.arange(count, dtype=jnp.int32)
        noise = computed_once(by_row(lambda pair: pair.uniform((2, 2)), rng, first, count))
        jumps = (noise[:, 0] * self.block_length < 1) | ((step == 0) & (cursor < 0))
        landings = (noise[:, 1] * length).astype(jnp.int32)
        # Each row continues from the latest jump at or before it, or else from the chunk before.
        latest = jnp.where(jumps[:, None] & (step[:, None] <= step[None, :]), step[:, None], -1).max(axis=0)
        offsets = jnp.where(step[:, None] == latest[None, :], (landings - step)[:, None], 0).sum(
            axis=0, dtype=jnp.int32
        )
        index = jnp.where(latest < 0, cursor + 1, offsets) + step
        # A CPU cannot vectorise a remainder, and a chunk seldom wraps twice.
        index = index % length if count > length else jnp.where(index < length, index, index - length)
        return self.history.at[index].get(mode="promise_in_bounds"), index[-1]

    def anchor(self, rng: Rng) -> Vector:
        # A resample can make a column constant, and sums about its first row then show that exactly.
        return self.rows(rng, 0, 1, self.start())[0][0]

    def path(self, rng: Rng, n_obs: int) -> tuple[Returns, Moments]:
        # In chunks, since `rows` takes time quadratic in their number.
        chunk = rows_per_chunk(len(self.mean))
        firsts = jnp.arange(0, n_obs, chunk, dtype=jnp.int32)
        _, rows = lax.scan(lambda cursor, first: self.rows(rng, first, chunk, cursor)[::-1], self.start(), firsts)
        return rows.reshape(-1, len(self.mean))[:n_obs], self.truth()


class BootstrapMarket(AbstractStillMarket):
    """Runs of consecutive rows of a history, so tails and volatility clustering are its own.

    Runs wrap around at the end. The truth is the history's sample moments. Rows repeat in a resample, which
    overstates estimation error where a sample has few rows for its assets, so studies refuse such sizes.

    Args:
        returns: the (T, N) history, without gaps.
        block_length: the average run. By default it suits how long the history's volatility persists, and is at
            least the cube root of T.
        max_bias: the share by which repeats may overstate the sample mean-variance rule's cost. `None` allows any.

    Example:
        `simulate_backtest(BootstrapMarket(returns), strategies, windows=252, n_periods=1260)`
    """

    block_length: Parameter
    max_bias: Parameter

    def __init__(self, returns: Any, block_length: Any = None, *, max_bias: float | None = 0.1) -> None:
        table = fitting().as_table(returns)
        n_periods, n_assets = table.values.shape
        if n_periods <= n_assets:
            raise InputError(
                f"{n_periods} periods of {n_assets} assets have a singular covariance, so no best portfolio"
            )
        self.history = array_setting(table.values, "returns")
        cov = np.atleast_2d(np.cov(table.values, rowvar=False, ddof=0))
        mean = table.vector(table.values.mean(axis=0))
        self._mean, self._cov = mean_and_cov(mean, cov, "the history has a constant or duplicated column")
        length = default_block_length(table.values) if block_length is None else block_length
        self.block_length = scalar_setting(length, "block_length", within=(1, np.inf))
        self.max_bias = None if max_bias is None else scalar_setting(max_bias, "max_bias", above=0)
        self.origin = f"{n_periods} periods"

    @classmethod
    def fit(cls, returns: Any, block_length: Any = None, *, max_bias: float | None = 0.1) -> "BootstrapMarket":
        """The same as the constructor."""
        return cls(returns, block_length, max_bias=max_bias)

    def require_size(self, n_obs: int) -> None:
        def bias(size: int) -> float:
            return repeat_bias(size, len(self.history), self.history.shape[1], float(self.block_length))

        if self.max_bias is None or bias(n_obs) <= self.max_bias:
            return
        larger = (math.ceil(max(n_obs, self.history.shape[1] + 4) * 1.05**k) for k in range(150))
        enough = next((f"{size} rows or more, " for size in larger if bias(size) <= self.max_bias), "")
        amount = f"by about {bias(n_obs):.0%}" if bias(n_obs) < 2 else "several times over"
        raise InputError(
            f"samples of {n_obs} rows, drawn from {self.origin} of {self.history.shape[1]} assets, repeat enough rows "
            f"to overstate estimation error {amount}: use {enough}a longer history, or StudentTMarket.fit or "
            "GarchMarket.fit, which draw new rows. BootstrapMarket(returns, max_bias=None) accepts the bias",
            option="n_obs",
        )

    @property
    def summary(self) -> str:
        return (
            f"a bootstrap of {self.origin} in runs of about {self.block_length:g}, whose sample moments are the truth"
        )

    def _host_only(self) -> dict[str, Any]:
        return {"origin": "", "max_bias": None}

    def still_world(self) -> BootstrapWorld:
        return BootstrapWorld(self._mean, self._cov, self.history, self.block_length)
