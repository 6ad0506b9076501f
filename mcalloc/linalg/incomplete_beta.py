"""The incomplete beta function, as a ratio that neither overflows nor underflows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mcalloc.core.arrays import Scalar

# The fraction needs about √max(a, b) terms.
_MOST_TERMS = 2000


@jax.custom_jvp
def leading_share(a: Scalar, b: Scalar, odds: Scalar) -> Scalar:
    """yᵃ(1 − y)ᵇ / (a B(y; a, b)) at y = odds / (1 + odds), where B is not regularised. It falls from 1 to 0."""
    return _leading_share(a, b, odds)


@leading_share.defjvp
def _leading_share_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    # Only forward mode passes through the loop, and three slopes are enough for reverse mode.
    slopes = jax.jacfwd(lambda point: _leading_share(*point))(jnp.stack(primals))
    return leading_share(*primals), slopes @ jnp.stack(tangents)


def _leading_share(a: Scalar, b: Scalar, odds: Scalar) -> Scalar:
    # The fraction converges quickly below about the mean. Above it, B(y; a, b) = B(a, b) − B(1 − y; b, a).
    above = odds * (b + 1) > a + 1
    point = jnp.where(above, 1, odds) / (1 + odds)
    fraction = _continued_fraction(jnp.where(above, b, a), jnp.where(above, a, b), point)
    log_gammas = lax.lgamma(jnp.stack([a, b, a + b]))
    log_beta = log_gammas[0] + log_gammas[1] - log_gammas[2]
    odds = jnp.where(above, odds, 1)
    density = jnp.exp(a * jnp.log(odds) - (a + b) * jnp.log1p(odds) - log_beta)
    return jnp.where(above, density / (a * jnp.where(above, 1 - density / (b * fraction), 1)), fraction)


def _continued_fraction(a: Scalar, b: Scalar, y: Scalar) -> Scalar:
    """1 + d₁/(1 + d₂/(1 + ...)) of Abramowitz and Stegun 26.5.8, by Lentz's method, two terms at a time."""

    def advance(state: Any) -> Any:
        m, upper, lower, value, _ = state
        before = value
        for term in (
            m * (b - m) * y / ((a + 2 * m - 1) * (a + 2 * m)),
            -(a + m) * (a + b + m) * y / ((a + 2 * m) * (a + 2 * m + 1)),
        ):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            value = value * upper * lower
        return m + 1, upper, lower, value, jnp.abs(value / before - 1)

    one, first = jnp.ones_like(y), 1 - (a + b) * y / (a + 1)
    close = 4 * jnp.finfo(y.dtype).eps
    return lax.while_loop(lambda s: (s[0] < _MOST_TERMS) & (s[4] > close), advance, (one, first, one, first, one))[3]
