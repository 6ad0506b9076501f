"""The conjugate posterior of a user's returns."""

from typing import Any

import jax
import numpy as np

from mcalloc.bayes.estimator import Bayes
from mcalloc.bayes.niw import NIW
from mcalloc.core.arrays import Parameter
from mcalloc.core.component import entry_point
from mcalloc.core.status import Status
from mcalloc.errors import EstimationError
from mcalloc.io.frames import ReturnsData, as_table
from mcalloc.sample import Rows, Sample, sample_of


def posterior(returns: Any, prior: NIW | None = None) -> NIW:
    """The NIW posterior of μ and Σ. With no prior, the weak one that `Bayes` describes."""
    table = as_table(returns)
    _, _, result = update(table, prior)
    return NIW(table.vector(result.mean), result.mean_strength, table.matrix(result.cov), result.cov_strength)


def update(table: ReturnsData, prior: NIW | None) -> tuple[NIW, Sample, NIW]:
    """The prior, the sample and the posterior, in NumPy and in the table's order."""
    with jax.enable_x64(True):
        *result, status = jax.tree.map(np.asarray, _update(Bayes(prior).bind(table.names), table.values))
    if status:
        raise EstimationError(f"cannot form the default prior: {Status(int(status)).message}")
    return result[0], result[1], result[2]


@entry_point
def _update(model: Bayes, returns: Parameter) -> Any:
    sample = sample_of(Rows(returns))
    prior, status = model.prior_for(sample)
    return prior, Sample(sample.count, sample.mean, sample.covariance), prior.updated(sample), status
