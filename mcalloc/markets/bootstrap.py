"""The stationary block bootstrap (Politis and Romano 1994)."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Integer, Matrix, Parameter, Returns, Scalar, Vector
from mcalloc.core.rng import Rng
from mcalloc.core.settings import array_setting, mean_and_cov, scalar_setting
from mcalloc.errors import InputError
from mcalloc.io.frames import as_table
from mcalloc.markets.base import AbstractMomentMarket, World


class BootstrapWorld(World):
    mean: Vector
    cov: Matrix
    history: Returns
    block_length: Scalar

    def rows(self, rng: Rng, count: int, cursor: Integer) -> tuple[Returns, Integer]:
        length, step = len(self.history), jnp.arange(count, dtype=jnp.int32)
        jumps = (rng.fold(0).uniform((count,)) * self.block_length < 1) | ((step == 0) & (cursor < 0))
        landings = (rng.fold(1).uniform((count,)) * length).astype(jnp.int32)
        # Each row continues from the latest jump at or before it, or else from the chunk before.
        latest = jnp.where(jumps[:, None] & (step[:, None] <= step[None, :]), step[:, None], -1).max(axis=0)
        offsets = jnp.where(step[:, None] == latest[None, :], (landings - step)[:, None], 0).sum(
            axis=0, dtype=jnp.int32
        )
        index = (jnp.where(latest < 0, cursor + 1, offsets) + step) % length
        return self.history.at[index].get(mode="promise_in_bounds"), index[-1]

    def anchor(self, rng: Rng) -> Vector:
        # A resample can make a column constant, and sums about its first row then show that exactly.
        return self.rows(rng, 1, jnp.int32(-1))[0][0]


class BootstrapMarket(AbstractMomentMarket):
    """Runs of consecutive rows of a history, so tails and volatility clustering are its own.

    Runs average `block_length` rows, by default the cube root of T, and wrap around at the end. The
    truth is the history's sample moments.
    """

    history: Parameter
    block_length: Parameter

    def __init__(self, returns: Any, block_length: Any = None) -> None:
        table = as_table(returns)
        n_periods, n_assets = table.values.shape
        if n_periods <= n_assets:
            raise InputError(
                f"{n_periods} periods of {n_assets} assets have a singular covariance, so no best portfolio"
            )
        self.history = array_setting(table.values, "returns")
        length = round(n_periods ** (1 / 3)) if block_length is None else block_length
        self.block_length = scalar_setting(length, "block_length", within=(1, np.inf))
        cov = np.atleast_2d(np.cov(table.values, rowvar=False, ddof=0))
        mean = table.vector(table.values.mean(axis=0))
        self._mean, self._cov = mean_and_cov(mean, cov, "the history has a constant or duplicated column")
        self.origin = f"{n_periods} periods"

    @classmethod
    def fit(cls, returns: Any, block_length: Any = None) -> "BootstrapMarket":
        return cls(returns, block_length)

    @property
    def description(self) -> str:
        return (
            f"a bootstrap of {self.origin} in runs of about {self.block_length:g}, whose sample moments are the truth"
        )

    def world(self, rng: Rng) -> BootstrapWorld:
        return BootstrapWorld(self._mean, self._cov, self.history, self.block_length)
