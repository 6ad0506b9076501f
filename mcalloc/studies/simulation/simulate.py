"""Any metrics of any strategies on any market. The other studies here are this one, with names of their own."""

import dataclasses
import inspect
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mcalloc.core.settings import whole_number
from mcalloc.engine.averages import Averages
from mcalloc.errors import InputError
from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics import certainty_equivalent, cost, leverage, true_sharpe, true_volatility
from mcalloc.metrics.base import AbstractMetric, Function
from mcalloc.studies import charts
from mcalloc.studies.arguments import as_list, key_of, one_of
from mcalloc.studies.grid import axes_of, with_axes
from mcalloc.studies.result import Result
from mcalloc.studies.simulation.experiment import Experiment

_USUAL_METRICS = {"volatility": true_volatility, "sharpe": true_sharpe, "leverage": leverage}
_MOST_DRAWS_BY_DEFAULT = 10**6


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """Figures are per period, in the market's units. `truth` says what market they assume."""

    truth: str
    _names: list[Hashable]
    _metrics: list[Hashable]
    _cells: dict[int, Averages]

    # What the tables call a strategy, a metric and its mean, and the statistics after that.
    _labels: ClassVar[tuple[str, str, str]] = "strategy", "metric", "value"
    _statistics: ClassVar[str] = "std_error median failures q05 q95 heavy_tailed mean_of_successes n_reps note"

    def summary(self) -> pd.DataFrame:
        """A row for each strategy, metric and sample size. `note` explains any NaN, and flags heavy tails."""
        columns = {self._labels[2]: "value"} | {name: name for name in self._statistics.split()}
        return self._table([{k: cell.column(name) for k, name in columns.items()} for cell in self._cells.values()])

    def compare(self, benchmark: Hashable) -> pd.DataFrame:
        """Each mean less the benchmark's, with the standard error of the paired difference."""
        first = self._column(key_of(benchmark, self._names, "benchmark"), self._metrics[0])
        against = [first + metric for _ in self._names for metric in range(len(self._metrics))]
        names = f"{self._labels[2]}_diff", "std_error"
        table = self._table([dict(zip(names, cell.differences(against), strict=True)) for cell in self._cells.values()])
        return table[[name != benchmark for name in table[self._labels[0]]]].reset_index(drop=True)

    def draws(self, name: Hashable, n_obs: int | None = None, metric: Hashable = None) -> np.ndarray:
        """One value for each repetition, NaN where it failed. Leave out a size or a metric that is the only one."""
        tally = self._cells[one_of(n_obs, list(self._cells), "n_obs")].tally
        column = self._column(key_of(name, self._names, self._labels[0]), one_of(metric, self._metrics, "metric"))
        if (kept := tally.draws.shape[1]) < tally.n_items:
            message = f"only the first {kept:,} of {tally.n_items:,} draws were kept: simulate takes keep_draws="
            warnings.warn(message, stacklevel=2)
        return tally.draws[column].copy()

    def plot(self, ax: Any = None, metric: Hashable = None, *, x: str | None = None) -> Any:
        """A metric, by default the first, against `x`: a grid's axis or "n_obs". Bars are two standard errors."""
        metric = key_of(self._metrics[0] if metric is None else metric, self._metrics, "metric")
        return self._lines(metric, str(metric), ax, x, log="")

    @property
    def caption(self) -> str:
        return f"Market: {self.truth}."

    def _column(self, name: Hashable, metric: Hashable) -> int:
        return self._names.index(name) * len(self._metrics) + self._metrics.index(metric)

    def _table(self, cells: list[dict[str, Any]]) -> pd.DataFrame:
        """A tidy table from each size's columns. A study with one figure has no column to name it."""
        rows = [(name, size, metric) for name in self._names for metric in self._metrics for size in self._cells]
        labels = zip((self._labels[0], "n_obs", self._labels[1]), zip(*rows, strict=True), strict=True)
        columns: dict[str, Any] = {label: list(values) for label, values in labels if label}
        columns |= {name: np.transpose([cell[name] for cell in cells]).ravel() for name in cells[0]}
        return with_axes(pd.DataFrame(columns), self._names, self._labels[0])

    def _lines(self, metric: Hashable, label: str, ax: Any, x: str | None, log: str) -> Any:
        (by, kind, value), table = self._labels, self.summary()
        table = table[[each == metric for each in table[kind]]] if kind else table
        if "median" in table and (withheld := table[value].isna() & (table["failures"] == 0)).any():
            table = table.assign(**{value: table[value].mask(withheld, table["median"])})
            label += " (median where no mean exists)"
        axes = axes_of(self._names)
        if axes and x != "n_obs":
            x = str(key_of(x or axes[0], [*axes, "n_obs"], "x"))
            return charts.against_axis(table, x, value, [*axes, "n_obs"], by, ax, error="std_error", label=label)
        key_of(x or "n_obs", ["n_obs"], "x")
        return charts.lines(
            table, "n_obs", value, by, ax, error="std_error", log="x" + log, labels=("observations", label)
        )

    def _preview(self) -> pd.DataFrame:
        table = super()._preview()
        if "heavy_tailed" not in table or not table["heavy_tailed"].any():
            return table
        lead = [*table.columns[: table.columns.get_loc(self._labels[2])], "median", "q05", "q95"]
        return table[[*lead, *table.columns.drop(lead)]]


def simulate(
    market: AbstractMarket,
    strategies: Any,
    n_obs: Any,
    metrics: Any = None,
    n_reps: int | None = None,
    seed: int = 0,
    *,
    rel_error: float | None = None,
    max_reps: int = 10_000_000,
    keep_draws: int | None = None,
) -> Simulation:
    """Let each strategy decide on the same simulated samples, and measure its decisions against the truth.

    Args:
        market: where the samples come from.
        strategies: one, a dict of them by name, or a `grid`.
        n_obs: a sample size, or several.
        metrics: a dict of JAX functions `(decision, truth)` that give one number, such as those of
            `mcalloc.metrics`. By default the true volatility, the true Sharpe ratio and leverage.
        n_reps: repetitions; 20,000 by default.
        seed: fixes every draw.
        rel_error: in place of `n_reps`, run until each standard error is this share of its mean.
        max_reps: `rel_error` raises an error if it would need more.
        keep_draws: how many repetitions `draws` gives; by default up to a million, or 256 MB in all.

    Example:
        `simulate(market, strategies, [60, 120], {"largest": lambda decision, truth: decision.weights.max()})`
    """
    metrics = _USUAL_METRICS if metrics is None else metrics
    if not isinstance(metrics, Mapping) or not metrics:
        raise InputError('metrics must be a dict of functions by name, like {"leverage": mc.metrics.leverage}')
    experiment = Experiment.of(market, strategies, [_as_metric(*item) for item in metrics.items()], seed)
    if keep_draws is None:
        keep_draws = min(experiment.draws_that_fit(len(as_list(n_obs, "n_obs"))), _MOST_DRAWS_BY_DEFAULT)
    cells = experiment.run(n_obs, n_reps, rel_error, max_reps, whole_number(keep_draws, "keep_draws", least=100))
    return Simulation(market.description, list(experiment.named), list(metrics), cells)


def _as_metric(name: Hashable, metric: Any) -> AbstractMetric:
    if isinstance(metric, AbstractMetric):
        return metric
    if not callable(metric) or metric in (cost, certainty_equivalent):
        example = f"call it first, as in {metric.__name__}(risk_aversion)" if callable(metric) else f"not {metric!r}"
        raise InputError(f"metric {name!r} must be a function of (decision, truth): {example}")
    try:
        signature = inspect.signature(metric, follow_wrapped=False)
        signature.bind("decision", "truth")
    except TypeError:
        raise InputError(
            f"metric {name!r} takes {signature}, but is called with (decision, truth): write it as in "
            "lambda decision, truth: decision.weights @ truth.mean"
        ) from None
    except ValueError:  # some compiled functions have no signature
        pass
    return Function(metric)
