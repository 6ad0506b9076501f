"""The conjugate posterior of a user's returns."""

from typing import Any

import numpy as np

from mcalloc import engine
from mcalloc.bayes.niw import NIW
from mcalloc.bayes.priors import Prior, as_prior, prior_for
from mcalloc.core.arrays import Returns
from mcalloc.core.status import Status
from mcalloc.errors import EstimationError
from mcalloc.io.frames import ReturnsData, as_table
from mcalloc.sample import Rows, Sample, sample_of


def posterior(returns: Any, prior: Prior = None) -> NIW:
    """The NIW posterior of the mean and covariance of Gaussian returns.

    Args:
        returns: periods down and assets across, with no gaps.
        prior: an `NIW`, or `Bayes(...)` for that estimator's prior. The default is flat in the mean, and
            adds one period's worth of each asset's own variance.

    Example:
        `posterior(returns).predictive().cov`
    """
    table = as_table(returns)
    _, _, result = update(table, prior)
    return NIW(table.vector(result.mean), result.mean_strength, table.matrix(result.cov), result.cov_strength)


def update(table: ReturnsData, prior: Prior) -> tuple[NIW, Sample, NIW]:
    """The prior, the sample and the posterior, in NumPy and in the table's order."""
    if (prior := as_prior(prior)) is not None:
        prior = prior.bind(table.names).require_undated()
    elif (constant := np.ptp(table.values, axis=0) == 0).any():
        raise EstimationError(
            f"asset {table.names[np.argmax(constant)]!r} never moves, so the default prior has no scale for it: "
            "drop its column, or pass prior=",
            option="prior",
        )
    *result, status = engine.call(_update, prior, table.values)
    if status:
        raise EstimationError(f"cannot form the prior: {Status(int(status)).message}")
    return result[0], result[1], result[2]


def _update(prior: Prior, returns: Returns) -> Any:
    sample = sample_of(Rows(returns))
    belief, status = prior_for(prior, sample)
    return belief, Sample(sample.count, sample.mean, sample.covariance), belief.updated(sample), status
