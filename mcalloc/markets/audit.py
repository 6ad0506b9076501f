"""Checking that a user's `truth` describes the rows that its `step` draws.

If it does, each portfolio's return less its true mean, over its true volatility, has mean 0 and variance 1 given the
past. Clipped at c, its mean square is then at most 1 and its mean within 1/4c of 0, whatever the tails. Clipping also
bounds it, so by Freedman's inequality chance passes the margins below less than once in 10⁷ for each portfolio.
"""

import warnings
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Integer, Vector
from mcalloc.core.rng import Rng
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.markets.stepped import SteppedWorld

_PATHS, _LEAST_ROWS, _MOST_ROWS = 64, 4, 64
_MOST_ENTRIES = 2**28  # of all the covariances read, above which paths are cut short
_CLIP = 4
_MEAN_MARGIN, _SQUARE_MARGIN = 8, 32  # over the root of the number of draws
_TOO_CALM, _THIN_KURTOSIS = 0.5, 10


def shocks_of(market: Any, rng: Rng) -> Array:
    """(paths, rows, portfolios) standardised returns, as `_standardised` gives them."""
    market = market.prepared(rng.dtype, 0)

    def along_path(path: Integer) -> Array:
        world = SteppedWorld.of(market, rng.fold(path).fold(0))

        def draw(state: Any, index: Integer) -> tuple[Any, Vector]:
            after, row = world.step(rng.fold(path).fold(1).fold(index), state)
            return after, _standardised(row, world.truth_at(state))

        n_rows = np.clip(_MOST_ENTRIES // (_PATHS * len(world.mean) ** 2), _LEAST_ROWS, _MOST_ROWS)
        return lax.scan(draw, world.state, jnp.arange(n_rows))[1]

    return lax.map(along_path, jnp.arange(_PATHS))


def _standardised(row: Vector, truth: Moments) -> Vector:
    """Each asset, each less the next, and their sum, which between them show the correlations. NaN if riskless."""
    scales = jnp.diag(truth.cov) ** -0.5
    shocks = (row - truth.mean) * scales
    apart = 2 - 2 * jnp.diag(truth.cov, 1) * scales[1:] * scales[:-1]
    variances = jnp.concatenate([jnp.ones_like(scales), apart, (scales @ truth.cov @ scales)[None]])
    values = jnp.concatenate([shocks, jnp.diff(shocks), shocks.sum()[None]])
    return jnp.where(variances > 1e-3, values / jnp.sqrt(variances), jnp.nan)


def require_truthful(shocks: np.ndarray, market: str, assets: list[Hashable]) -> None:
    """Refuse what no law with these moments could draw. Calm rows might hide a rare crash, so they only warn."""
    known = np.isfinite(shocks)
    shocks = np.where(known, shocks, 0).astype(float)
    if known.any() and np.ptp(shocks, axis=0).max() < 1e-4:
        raise InputError(
            f"{market}.step draws the same noise on every path. It is traced once, so np.random or a fixed key gives "
            "a constant: draw with jax.random, from the key that step is given"
        )

    def portfolio(flags: np.ndarray) -> tuple[int, str]:
        number, n_assets = int(flags.argmax()), len(assets)
        if number < n_assets:
            return number, f"asset {assets[number]!r}"
        pair = assets[number - n_assets :][:2]
        which = f"the gap between assets {pair[0]!r} and {pair[1]!r}" if len(pair) == 2 else "the sum of all assets"
        return number, f"{which}, which depends on correlations,"

    shocks, always = shocks.reshape(-1, shocks.shape[-1]), known.all(axis=(0, 1))
    clipped, root = np.clip(shocks, -_CLIP, _CLIP), len(shocks) ** 0.5
    means, variances = shocks.mean(axis=0), shocks.var(axis=0)
    wide = np.mean(clipped**2, axis=0) > 1 + _SQUARE_MARGIN / root
    shifted = np.abs(clipped.mean(axis=0)) > 1 / (4 * _CLIP) + _MEAN_MARGIN / root
    remedy = "truth(state) must give the mean and the covariance of the row that step draws from that state"
    if (wide | shifted).any():
        number, name = portfolio(wide | shifted)
        fault = f"has {variances[number] ** 0.5:.3g} times the volatility that truth gives"
        if shifted[number] and variances[number] - 1 < max(means[number] ** 2, _SQUARE_MARGIN / root):
            fault = f"averages {means[number]:+.2g} volatilities from the mean that truth gives"
        raise InputError(f"{market}.truth disagrees with step: in {len(shocks):,} rows, {name} {fault}. {remedy}")
    thin = np.mean((shocks - means) ** 4, axis=0) <= _THIN_KURTOSIS * variances**2
    if (calm := always & thin & (variances < _TOO_CALM)).any():
        number, name = portfolio(calm)
        warnings.warn(
            f"{market}.truth seems to disagree with step: in {len(shocks):,} rows, {name} has "
            f"{variances[number] ** 0.5:.2g} times the volatility that truth gives. Unless an event too rare to be "
            f"seen there makes up the rest, the results are wrong. {remedy}",
            stacklevel=2,
        )
