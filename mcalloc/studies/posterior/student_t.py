"""The posterior of Student-t returns with missing or unequal histories."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mcalloc import engine
from mcalloc.bayes.priors import Prior
from mcalloc.bayes.student_t import Parameters, StudentTModel, dof_grid, has_free_scale
from mcalloc.core.arrays import Integer, Parameter
from mcalloc.core.rng import Rng
from mcalloc.errors import InputError
from mcalloc.io.frames import ReturnsData, as_table
from mcalloc.studies.arguments import rng_from
from mcalloc.studies.posterior.conjugate import update
from mcalloc.studies.posterior.draws import Draws
from mcalloc.studies.posterior.gaussian import chain_lengths

_SWEEPS_PER_CALL = 100


def student_t_gibbs(
    returns: Any,
    prior: Prior = None,
    n_draws: int = 2_000,
    n_burn: int = 500,
    n_chains: int = 4,
    seed: int = 0,
    *,
    dof: float | None = None,
) -> Draws:
    """Draws of the mean and covariance of multivariate Student-t returns, which may contain NaN.

    Every observed return counts, so a short history borrows from the longer ones that it moves with.

    Args:
        returns: periods down and assets across.
        prior: as for `posterior`, but on the location and the scale matrix. The `cov` drawn is dof / (dof − 2)
            times that matrix.
        n_draws: the draws kept from each chain.
        n_burn: the draws dropped before them.
        n_chains: how many chains.
        seed: fixes the draws.
        dof: estimated, between 2.5 and 100, unless it is given. Infinity gives the Gaussian model.

    Example:
        `optimise(student_t_gibbs(returns).predictive(), MinVariance())`
    """
    table = as_table(returns, gaps=True)
    n = len(table.assets)
    n_draws, n_burn, n_chains = chain_lengths(n_draws, n_burn, n_chains, n)
    dofs = dof_grid(dof)
    counts = (~np.isnan(table.values)).sum(axis=0)
    if not counts.all():
        raise InputError(f"asset {table.names[np.argmin(counts)]!r} has no observations: drop its column")
    means, variances = np.nanmean(table.values, axis=0), np.nanvar(table.values, axis=0)
    if not variances.any():
        raise InputError("every column is constant, so there is no covariance to estimate")
    # A prior that reads the sample sees rows without gaps, in which each asset keeps its mean and variance.
    filled = means + np.nan_to_num(table.values - means) * np.sqrt(len(table.values) / counts)
    filled = np.where(np.nanmax(table.values, axis=0) > np.nanmin(table.values, axis=0), filled, means)
    belief = update(table._replace(values=filled), prior)[0]
    model = StudentTModel(belief, dofs, *_packed(table), has_free_scale(prior, dof))
    engine.require_memory(8 * len(model.returns) * n * n, "this many patterns of missing values", "use fewer assets")

    # Scattered starts give R-hat something to detect.
    spread = np.geomspace(0.25, 4, n_chains + 2)[1:-1, None]
    scales: Any = spread * np.where(variances > 0, variances, variances.mean())
    state = Parameters(
        means + np.log(spread) * np.sqrt(variances), scales[:, None] * np.eye(n), np.full(n_chains, dofs[0])
    )
    chains = jax.tree.map(lambda x: np.empty((n_chains, n_burn + n_draws, *x.shape[1:])), state)
    work, size = _SWEEPS_PER_CALL * model.returns.size * (n + 50), _SWEEPS_PER_CALL * n * (n + 2)
    width = max(model.returns.shape[1:])
    with engine.Progress(n_burn + n_draws, "drawing") as progress:
        for first in range(0, n_burn + n_draws, _SWEEPS_PER_CALL):
            task = _Stretch(model, rng_from(seed), np.int32(first))
            job = engine.Job(
                task, n_chains, width, work, size, state, most_lanes=n_chains, scratch=4 * model.returns.size
            )
            (drawn,) = engine.collect([job], "drawing")
            state = Parameters(*(x[:, -1] for x in drawn))
            for whole, part in zip(chains, drawn, strict=True):
                whole[:, first : first + _SWEEPS_PER_CALL] = part[:, : n_burn + n_draws - first]
            progress.advance(_SWEEPS_PER_CALL)
    location, scale, drawn_dofs = (x[:, n_burn:] for x in chains)
    return Draws(location, scale * (drawn_dofs / (drawn_dofs - 2))[..., None, None], table, drawn_dofs, dof is None)


def _packed(table: ReturnsData) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The patterns of observed assets, and the rows in equal groups that each have one pattern."""
    values = table.values[~np.isnan(table.values).all(axis=1)]
    patterns, of_row, counts = np.unique(~np.isnan(values), axis=0, return_inverse=True, return_counts=True)
    # A group costs about 8 rows beyond its slots. Take the size that wastes least.
    sizes = np.unique(np.r_[counts, 2 ** np.arange(12)])
    slots = int(sizes[np.argmin([(-(-counts // size)).sum() * (size + 8) for size in sizes])])
    n_groups = -(-counts // slots)
    order = np.argsort(of_row.ravel(), kind="stable")
    places = np.arange(len(values)) + np.repeat(
        (np.cumsum(n_groups) - n_groups) * slots - (np.cumsum(counts) - counts), counts
    )
    rows, used = np.zeros((n_groups.sum() * slots, values.shape[1])), np.zeros(n_groups.sum() * slots)
    rows[places], used[places] = np.nan_to_num(values[order]), 1
    return (
        patterns,
        np.repeat(np.arange(len(patterns)), n_groups),
        rows.reshape(-1, slots, values.shape[1]).mT.copy(),
        used.reshape(-1, slots),
    )


class _Stretch(engine.Task):
    model: StudentTModel
    rng: Rng
    first: Parameter

    def start(self) -> Any:
        def trial(chain: Integer, start: Parameters) -> Parameters:
            def sweep(now: Parameters, number: Integer) -> tuple[Parameters, Parameters]:
                new = self.model.sweep(self.rng.fold(chain).fold(number), now)
                return new, new

            return lax.scan(sweep, start, self.first + jnp.arange(_SWEEPS_PER_CALL))[1]

        return trial
