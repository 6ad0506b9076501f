"""One estimate or one portfolio, or one for each sample of a stack."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd

from mcalloc import engine
from mcalloc.core.arrays import SMALL, Integer, Matrix, Parameter, Returns, Vector
from mcalloc.core.component import Component
from mcalloc.core.labels import bare, names_of
from mcalloc.core.requirements import Requirements, methods_in, requirements_of
from mcalloc.core.rng import Rng
from mcalloc.core.settings import mean_and_cov, require_kind
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.core.words import named
from mcalloc.errors import EstimationError, InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.estimators.plug_in import PlugIn
from mcalloc.io.frames import ReturnsData, as_table, require_finite
from mcalloc.rules.base import AbstractRule
from mcalloc.sample import Rows, Sample, Window
from mcalloc.sample.plan import SamplePlan, plan_sample
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.arguments import rng_from
from mcalloc.studies.backtesting.coverage import left_out_notes
from mcalloc.studies.backtesting.dated import at_end
from mcalloc.studies.backtesting.eligibility import Barred, Records, allowance
from mcalloc.studies.backtesting.panel import padded_length
from mcalloc.studies.promises import check_masks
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


def estimate(
    returns: Any, estimator: AbstractEstimator | None = None, *, allow_singular: bool = False, seed: int = 0
) -> Estimate:
    """The mean and covariance of (T, N) returns, or of each sample in a (B, T, N) stack.

    Args:
        returns: periods down and assets across, in any one unit.
        estimator: by default, the sample moments.
        allow_singular: a singular covariance is an error, unless this says that it will not be inverted.
        seed: for an estimator that draws random numbers.

    Example:
        `estimate(returns, LedoitWolf()).cov`
    """
    table = as_table(returns, stack=True)
    estimator = (
        PlugIn() if estimator is None else require_kind(estimator, AbstractEstimator, "estimator", "LedoitWolf()")
    )
    n_assets = len(table.assets)
    engine.require_memory(table.values[..., 0, :].size * n_assets, "the covariances", "pass a smaller stack")
    mean, cov, diagnostics = _apply(_any_moments if allow_singular else _moments, estimator, table, seed)
    return Estimate(table.vector(mean), table.matrix(cov), {name: value[()] for name, value in diagnostics.items()})


def allocate(returns: Any, strategy: Strategy, *, seed: int = 0) -> Any:
    """A strategy's weights for (T, N) returns, or for each sample in a (B, T, N) stack.

    A few missing periods are taken as closed markets, as in `backtest`. An asset with no current price, or
    with one that has stopped moving, gets nothing, and a warning names it.

    Args:
        returns: periods down, oldest first, and assets across, in any one unit.
        strategy: with a turnover penalty or cap, use `rebalance` instead.
        seed: for a strategy that draws random numbers.

    Example:
        `allocate(returns.tail(120), Strategy(MinVariance(bounds=(0, 0.2)), LedoitWolf()))`
    """
    is_stack = len(getattr(returns, "shape", ())) == 3
    table = as_table(returns, stack=True, gaps=not is_stack)
    require_kind(strategy, Strategy, "strategy", "Strategy(MinVariance())")
    _require_no_holdings(strategy)
    table, listed = (table, None) if table.values.ndim == 3 else _investable(table)
    return table.vector(_apply(_weights, strategy, table, seed, listed))


def _require_no_holdings(block: Component) -> None:
    if any(getattr(method, "reads_holdings", False) for method in methods_in(block)):
        raise InputError("a turnover penalty or cap needs holdings: use mc.rebalance(returns, strategy, holdings)")


def _investable(table: ReturnsData) -> tuple[ReturnsData, np.ndarray | None]:
    """The rows to estimate from, and the assets that may be held unless all may."""
    values, n_rows = table.values, len(table.dates)
    records = Records.of(values)
    if not len(records.flawed):
        return table, None
    (start,), (barred,) = records.judge(np.array([n_rows]), n_rows - int(allowance(n_rows)), expanding=True)
    if (short := np.isin(barred, [Barred.SHORT_RECORD, Barred.GAPS])).any():
        raise InputError(
            f"{named(table.assets[short])} cannot be estimated from these rows, as {Barred(barred[short][0]).reason}: "
            "drop the rows with NaN or the assets, or use mc.rebalance, which leaves such assets out"
        )
    if (constant := (barred == Barred.STALE) & ~np.nan_to_num(values).any(axis=0)).any():
        raise EstimationError(f"column {table.assets[constant][0]!r} is constant, which is not a lack of risk: drop it")
    for note in left_out_notes(table.assets.to_numpy(), barred):
        warnings.warn(note, stacklevel=3)
    if barred.all():
        raise EstimationError(Status.NO_ASSETS.message)
    table = table._replace(values=np.nan_to_num(values[start:]), dates=table.dates[start:])
    return table, barred == Barred.NO if barred.any() else None


def optimise(moments: Any, rule: AbstractRule) -> Any:
    """A rule's weights for given moments.

    Args:
        moments: anything with `.mean` and `.cov`: an estimate, predictive moments or a market.
        rule: one that needs nothing more, such as scenarios or holdings.

    Example:
        `optimise(estimate(returns, LedoitWolf()), MinVariance(bounds=(0, 1)))`
    """
    mean, cov = mean_and_cov(moments.mean, moments.cov, "moments")
    assets = names_of(mean)
    rule = require_kind(rule, AbstractRule, "rule", "MinVariance()").bind(assets or range(len(mean)))
    _require_no_holdings(rule)
    weights, status = engine.call(_optimised, rule.require_undated().canonical(len(bare(mean))), bare(mean), bare(cov))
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
    plan: SamplePlan = eqx.field(static=True)
    rng: Rng
    n_rows: Parameter | None  # if the rows are padded
    listed: Parameter | None

    def __call__(self, index: Integer, rows: Returns) -> Any:
        ones = jnp.ones(rows.shape[1], rows.dtype) if self.listed is None else self.listed.astype(rows.dtype)
        source: Any = Rows(rows) if self.n_rows is None else Window(rows, jnp.int32(0), self.n_rows)
        sample = self.plan.summarise(source, ones).sample(source, ones)
        sample = dataclasses.replace(sample, rng=self.rng.fold(index), n_listed=self.plan.n_listed)
        result, status = self.measure(self.block, sample)
        return result, first_failure(fail_if(~jnp.isfinite(sample.mean.sum()), Status.NOT_FINITE), status)

    def start(self) -> Any:
        return self


def _apply(
    measure: Callable[[Any, Sample], Any], block: Any, table: ReturnsData, seed: int, listed: np.ndarray | None = None
) -> Any:
    values, (n_rows, n_assets) = table.values, table.values.shape[-2:]
    block = at_end(block.bind(table.names), table)
    required = requirements_of(block, n_assets=n_assets) | Requirements(matrix_free=measure is _weights)
    if listed is not None and required.masks:
        check_masks(block, values, listed)
    plan = plan_sample(required, "rows", n_rows, n_assets, n_listed=None if listed is None else int(listed.sum()))
    # Padding lets samples of other lengths use the same compilation. A stack is too large to copy for that.
    whole = plan.n_rows or (values.ndim == 3 and n_assets > SMALL and not plan.slots)
    length = n_rows if whole or values.ndim == 3 else padded_length(n_rows, n_assets)
    if (length := max(length, plan.slots or 0)) > n_rows:
        values = np.concatenate([values, np.zeros((*values.shape[:-2], length - n_rows, n_assets))], axis=-2)
    rows_in_use = None if whole else np.int32(n_rows)
    task = _EachSample(measure, block.canonical(n_assets), plan, rng_from(seed), rows_in_use, listed)
    if values.ndim == 2:
        # As in a backtest, a decision's key follows from the number of rows before it.
        result, status = engine.call(_EachSample.__call__, task, np.int32(n_rows), values)
    else:
        size = values[0].size + (n_assets if measure is _weights else n_assets**2)
        work = n_assets**2 * (n_rows + n_assets) * sum(method.relative_work for method in methods_in(block))
        job = engine.Job(task, len(values), n_assets, work, size, values, most_lanes=_lanes(len(values), n_assets))
        ((result, status),) = engine.collect([job], "samples")
    if status.any():
        require_finite(table)
        raise EstimationError(_explain(table, status))
    return result


def _lanes(n_samples: int, n_assets: int) -> int:
    """Few samples do not repay the longer compilation of a block, and a block's rows must stay in cache."""
    if engine.current_settings().gpu_layout:
        return 2**30
    return 1 if n_samples <= 1000 else 24 if n_assets > 8 else 2**30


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
