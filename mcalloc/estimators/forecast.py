"""Expected returns that the user supplies."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Parameter
from mcalloc.core.labels import bare
from mcalloc.core.settings import array_setting, check_length, is_known
from mcalloc.core.status import Status, fail_if
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractMean, Fit
from mcalloc.sample import Needs, Sample


class Forecast(AbstractMean):
    """Your own expected returns, in place of any estimate. A date on which a listed asset has none is a failure.

    Args:
        values: a return per period for each asset, in the data's units and in excess of any risk-free
            rate: a mapping or Series by name, a sequence in column order, or `Dated`.

    Example:
        `PlugIn(mean=Forecast(Dated(alphas)), cov=LedoitWolf())`
    """

    values: Parameter

    needs = Needs.MOMENTS
    masks = matrix_free = True

    def __init__(self, values: Any) -> None:
        self.values = array_setting(values, "the forecast")
        if is_known(self.values) and not np.isfinite(bare(self.values)).all():
            raise InputError("the forecast must be finite")

    def check(self, assets: list[Hashable]) -> None:
        check_length(self.values, "the forecast", assets)

    def mean(self, sample: Sample) -> Fit:
        values = jnp.where(sample.ones > 0, self.values, 0)
        return Fit(values, status=fail_if(jnp.isnan(values).any(), Status.NO_FORECAST))
