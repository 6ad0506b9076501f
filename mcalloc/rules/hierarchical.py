"""Hierarchical risk parity (López de Prado 2016, "Building diversified portfolios that outperform out of sample")."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Matrix, Vector, computed_once, outer, safe_divide, safe_sqrt
from mcalloc.core.status import Status, fail_if
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Moments
from mcalloc.linalg.clustering import single_linkage_places, ward_linkage_places
from mcalloc.rules.base import AbstractRule, Allocation

_LINKAGES = {"single": single_linkage_places, "ward": ward_linkage_places}
# Correlations are rounded to multiples of this, so that those equal on paper tie whatever the data's units.
_GRAIN = 2.0**-40


class HierarchicalRiskParity(AbstractRule):
    """Orders the assets by clustering, then halves that list again and again, splitting weight by inverse variance.

    The distance is √((1 − ρ)/2), and the order is the dendrogram's own (SciPy's `leaves_list`, with no
    optimal leaf ordering). Nothing is inverted, so T may be below N. Long only.

    Args:
        linkage: "single" or "ward".

    Example:
        `Strategy(HierarchicalRiskParity("ward"), LedoitWolf())`
    """

    linkage: str = eqx.field(static=True)

    masks = iterates = True

    def __init__(self, linkage: str = "single") -> None:
        if not isinstance(linkage, str) or linkage not in _LINKAGES:
            raise InputError(f"linkage must be 'single' or 'ward', not {linkage!r}")
        self.linkage = linkage

    def allocate(self, moments: Moments) -> Allocation:
        dense, listed = moments.covariance.dense(), moments.ones > 0
        variances = dense.variances()
        precisions = computed_once(safe_divide(moments.ones, variances))
        scales = computed_once(safe_sqrt(precisions))
        correlation = lax.stop_gradient(dense.matrix * outer(scales, scales))
        # A NaN estimate has failed already, and becomes a distance of zero so that the clustering ends.
        halved = jnp.round((1 - correlation) / _GRAIN) * (_GRAIN / 2)
        distances = jnp.sqrt(jnp.where(halved > 0, jnp.minimum(halved, 1), 0))
        places = _LINKAGES[self.linkage](distances, listed)
        weights = _bisect(dense.matrix, precisions, places, moments.ones)
        return Allocation(weights, fail_if(jnp.any(listed & ~(variances > 0)), Status.SINGULAR))


def _bisect(cov: Matrix, precisions: Vector, places: Array, ones: Vector) -> Vector:
    """Each asset's weight is the product of its half's share at every level."""
    n_levels = (len(ones) - 1).bit_length()
    if not n_levels:
        return ones
    # Halves are numbered as in a binary heap: those of k are 2k and 2k + 1.
    half, length = jnp.ones_like(places), jnp.sum(ones > 0, dtype=jnp.int32)
    for _ in range(n_levels):
        middle = length >> 1
        right = places >= middle
        half = 2 * half + right.astype(half.dtype)
        places, length = jnp.where(right, places - middle, places), jnp.where(right, length - middle, middle)
    halves = computed_once(computed_once(half)[None, :] >> jnp.arange(n_levels, dtype=half.dtype)[:, None])

    products = computed_once(cov * outer(precisions, precisions))
    together = halves.T[:, :, None] == halves[None, :, :]
    with_own_half = jnp.where(together, products[:, None, :], 0).sum(axis=0)
    totals = jnp.zeros(2 << n_levels, ones.dtype)
    risks, masses = (totals.at[halves].add(x) for x in (with_own_half, jnp.broadcast_to(precisions, halves.shape)))
    variances = safe_divide(risks, masses**2)
    own, other = variances[halves], variances[halves ^ 1]
    # A single asset is not split further: its other half is empty.
    split = (masses[halves ^ 1] > 0) & (ones[None, :] > 0)
    return ones * jnp.where(split, other / jnp.where(split, own + other, 1), 1).prod(axis=0)
