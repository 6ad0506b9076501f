"""Exponential weighting."""

import dataclasses
import math
from typing import Any

from mcalloc.core.arrays import Parameter, Scalar
from mcalloc.core.requirements import methods_in
from mcalloc.core.settings import require_kind, scalar_setting
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.sample import Needs, Sample, sample_of


class Exponential(AbstractEstimator):
    """Another estimator, on rows whose weight halves every `halflife` periods back.

    Wherever that estimator's formula has T, it gets the effective sample size (Σw)² / Σw².

    Args:
        halflife: in periods.
        estimator: one that masks and does not read exact rows. By default, the sample moments.

    Example:
        `Exponential(63, LedoitWolf())`
    """

    halflife: Parameter
    estimator: AbstractEstimator

    needs = Needs.AVERAGES
    masks = True

    def __init__(self, halflife: Any, estimator: AbstractEstimator | None = None) -> None:
        self.halflife = scalar_setting(halflife, "halflife", above=0)
        self.estimator = (
            PlugIn() if estimator is None else require_kind(estimator, AbstractEstimator, "estimator", "OAS()")
        )
        if any(method.needs == Needs.ROWS or not method.masks for method in methods_in(self.estimator)):
            raise InputError(
                "Exponential cannot weight an estimator that reads bare rows: "
                "give it needs = Needs.AVERAGES and masks = True"
            )

    @property
    def rate(self) -> Scalar:
        return math.log(2) / self.halflife

    def estimate(self, sample: Sample) -> Moments:
        assert sample.source is not None
        return self.on_weighted(sample_of(sample.source.decayed(self.rate), sample.ones, sample.rng))

    def on_weighted(self, weighted: Sample) -> Moments:
        """The estimate from a sample whose rows already have these weights, as a backtest's sliding sums do."""
        moments = self.estimator.checked_estimate(weighted)
        return dataclasses.replace(moments, diagnostics={**moments.diagnostics, "effective_size": weighted.count})
