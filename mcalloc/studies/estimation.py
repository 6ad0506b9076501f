"""One estimate or one portfolio, or one for each sample of a stack."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.arrays import SMALL, Matrix, Parameter, Returns, Vector
from mcalloc.core.component import Component
from mcalloc.core.labels import bare, names_of
from mcalloc.core.requirements import requirements_of
from mcalloc.core.settings import mean_and_cov, require_kind
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.errors import EstimationError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.io.frames import ReturnsData, as_table
from mcalloc.rules.base import AbstractRule
from mcalloc.sample import Needs, Rows, Sample, Window, sample_of
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.forms import dual_slots, rounded_up, summarised
from mcalloc.studies.result import Result


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Estimate(Result):
    """Labelled if the returns were. For a stack, everything has a leading sample axis."""

    mean: Any
    cov: Any
    diagnostics: dict[str, Any]

    @property
    def eigenvalues(self) -> np.ndarray:
        """Largest first."""
        return np.linalg.eigvalsh(self.cov)[..., ::-1]

    @property
    def condition_number(self) -> Any:
        return np.linalg.cond(self.cov)

    def summary(self) -> pd.DataFrame:
        """Columns: asset, mean, volatility (per period), and sample for a stack."""
        mean = np.asarray(self.mean)
        axes = {"sample": range(len(mean))} if mean.ndim == 2 else {}
        axes["asset"] = getattr(self.mean, "index", range(mean.shape[-1]))
        table = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
        return table.assign(mean=mean.ravel(), volatility=np.sqrt(np.diagonal(self.cov, axis1=-2, axis2=-1)).ravel())

    def plot(self, ax: Any = None) -> Any:
        """Each asset's mean against its volatility."""
        return charts.points(self.summary(), "volatility", "mean", "asset", ax)


def estimate(returns: Any, estimator: AbstractEstimator | None = None, *, allow_singular: bool = False) -> Estimate:
    """The mean and covariance of (T, N) returns, or of each sample in a (B, T, N) stack.

    A singular covariance is an error, unless `allow_singular` says that it will not be inverted.
    """
    table = as_table(returns, stack=True)
    estimator = (
        PlugIn() if estimator is None else require_kind(estimator, AbstractEstimator, "estimator", "LedoitWolf()")
    )
    n_assets = len(table.assets)
    engine.require_memory(table.values[..., 0, :].size * n_assets, "the covariances", "pass a smaller stack")
    mean, cov, diagnostics = _apply(_any_moments if allow_singular else _moments, estimator, table, n_assets**2)
    return Estimate(table.vector(mean), table.matrix(cov), {name: value[()] for name, value in diagnostics.items()})


def allocate(returns: Any, strategy: Strategy) -> Any:
    """A strategy's weights for (T, N) returns, or for each sample in a (B, T, N) stack."""
    table = as_table(returns, stack=True)
    require_kind(strategy, Strategy, "strategy", "Strategy(MinVariance())")
    return table.vector(_apply(_weights, strategy, table, len(table.assets)))


def optimise(moments: Any, rule: AbstractRule) -> Any:
    """A rule's weights for anything with `.mean` and `.cov`: an estimate, predictive moments or a market."""
    mean, cov = mean_and_cov(moments.mean, moments.cov, "moments")
    assets = names_of(mean)
    rule = require_kind(rule, AbstractRule, "rule", "MinVariance()").bind(assets or range(len(mean)))
    weights, status = engine.call(_optimised, rule, bare(mean), bare(cov))
    if status:
        raise EstimationError(Status(int(status)).message)
    return pd.Series(weights, pd.Index(assets)) if assets else weights


def _optimised(rule: AbstractRule, mean: Vector, cov: Matrix) -> Any:
    return rule.checked_allocate(Moments.of(mean, cov))


def _any_moments(estimator: AbstractEstimator, sample: Sample) -> Any:
    moments = estimator.checked_estimate(sample)
    return (moments.mean, moments.cov, dict(moments.diagnostics)), moments.status


def _moments(estimator: AbstractEstimator, sample: Sample) -> Any:
    moments = estimator.checked_estimate(sample)
    status = first_failure(moments.status, fail_if(moments.covariance.is_singular(), Status.SINGULAR))
    return (moments.mean, moments.cov, dict(moments.diagnostics)), status


def _weights(strategy: Strategy, sample: Sample) -> Any:
    return strategy.decide(sample)[:2]


class _EachSample(engine.Task):
    measure: Callable[[Any, Sample], Any] = eqx.field(static=True)
    block: Component
    n_rows: Parameter | None  # if the rows are padded, or are to be summed in chunks
    slots: int | None = eqx.field(static=True)

    def __call__(self, rows: Returns) -> Any:
        if self.n_rows is None:
            return self.measure(self.block, sample_of(Rows(rows)))
        window, ones = Window(rows, jnp.int32(0), self.n_rows), jnp.ones(rows.shape[1], rows.dtype)
        return self.measure(self.block, summarised(window, ones, self.slots).sample(window, ones))

    def start(self) -> Any:
        return lambda _, rows: self(rows)


def _apply(measure: Callable[[Any, Sample], Any], block: Component, table: ReturnsData, result_size: int) -> Any:
    block, values = block.bind(table.names), table.values
    n_rows, n_assets = values.shape[-2:]
    slots = dual_slots(block, n_rows, n_assets) if measure is _weights else None
    whole = requirements_of(block, n_assets=n_assets).needs == Needs.ROWS or (
        values.ndim == 3 and n_assets > SMALL and not slots
    )
    task = _EachSample(measure, block, None if whole else np.int32(n_rows), slots)
    # Padding lets samples of other lengths use the same compilation.
    length = n_rows if whole or values.ndim == 3 else rounded_up(n_rows, n_assets)
    if (length := max(length, slots or 0)) > n_rows:
        values = np.concatenate([values, np.zeros((*values.shape[:-2], length - n_rows, n_assets))], axis=-2)
    if values.ndim == 2:
        result, status = engine.call(_EachSample.__call__, task, values)
    else:
        job = engine.Job(
            task,
            len(values),
            n_assets,
            n_assets**2 * (n_rows + n_assets),
            values[0].size + result_size,
            values,
        )
        ((result, status),) = engine.collect([job], "samples")
    if status.any():
        raise EstimationError(_explain(table, status))
    return result


def _explain(table: ReturnsData, statuses: np.ndarray) -> str:
    first = int(np.argmax(statuses != 0))
    status, stacked = Status(int(statuses.flat[first])), statuses.ndim > 0
    values = table.values[first] if stacked else table.values
    message = f"sample {first} (one of {np.count_nonzero(statuses)} that fail): " * stacked + status.message
    if status != Status.SINGULAR:
        return message
    if len(values) <= values.shape[1]:
        return f"{message}. Here T = {len(values)} and N = {values.shape[1]}"
    if (constant := np.ptp(values, axis=0) == 0).any():
        return f"{message}. Column {table.names[np.argmax(constant)]!r} is constant"
    if (repeated := pd.DataFrame(values.T).duplicated()).any():
        return f"{message}. Column {table.names[np.argmax(repeated)]!r} duplicates another"
    return message
