"""From a market, strategies and metrics to the engine's jobs, and back to averages."""

import dataclasses
import functools
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mcalloc import engine
from mcalloc.core.requirements import Needs, Requirements, requirements_of
from mcalloc.core.rng import Rng
from mcalloc.core.settings import require_kind, scalar_setting, whole_number
from mcalloc.core.status import Status
from mcalloc.engine.averages import DRAWS_JUDGED, Averages
from mcalloc.engine.groups import batches, structure_of
from mcalloc.errors import EstimationError, InputError
from mcalloc.io.frames import MAX_PERIODS
from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics.base import AbstractMetric
from mcalloc.metrics.tails import tail_of_metric, tail_of_weights
from mcalloc.sample import rows_per_chunk
from mcalloc.sample.plan import Form, SamplePlan, plan_sample
from mcalloc.strategy import Strategy
from mcalloc.studies.arguments import as_list, named_strategies, repetitions, rng_from
from mcalloc.studies.simulation.trial import Trial

DEFAULT_REPETITIONS = 20_000
_PILOT_REPETITIONS = 2_000
# Limits on what one trial does. Places that it leaves unused still cost a little.
_MOST_SIZES, _MOST_RESULTS = 6, 36
# Beyond this many samples, a kernel without idle slots repays its compilation.
_LONG_RUN = 10**6
# Draws kept by default: 256 MB over all cells, but enough in each for its quantiles.
_MOST_DRAWS, _LEAST_DRAWS = 2**25, 1_000


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Repetition k has the same noise for every strategy, and at every sample size, which smooths curves."""

    market: AbstractMarket
    named: dict[Hashable, Strategy]
    metrics: tuple[AbstractMetric, ...]
    rng: Rng
    _n_assets: int
    _market: Any  # canonical, as are the strategies
    _strategies: list[Strategy]
    _structures: list[Hashable]
    _needs: dict[Hashable, Needs]  # by structure

    @classmethod
    def of(
        cls, market: Any, strategies: Any, metrics: Sequence[AbstractMetric], seed: Any, *, canonical: bool = True
    ) -> "Experiment":
        assets = assets_of(market)
        n_assets, named = len(assets), named_strategies(strategies, assets)
        blocks = [strategy.canonical(n_assets) if canonical else strategy for strategy in named.values()]
        structures = [structure_of(strategy) for strategy in blocks]
        needs = {}
        for name, strategy, structure in zip(named, blocks, structures, strict=True):
            if structure not in needs:
                needs[structure] = requirements_of(strategy, n_assets=n_assets).needs
                reruns = any(metric.reruns_rule for metric in metrics)
                if reruns and requirements_of(strategy.rule, n_assets=n_assets).needs == Needs.ROWS:
                    raise InputError(
                        f"strategy {name!r}: {type(named[name].rule).__name__} reads the sample's rows, so it "
                        "cannot be given the true moments in their place, as this measure requires"
                    )
        bound = market.bind(assets).canonical(n_assets)
        return cls(market, named, tuple(metrics), rng_from(seed), n_assets, bound, blocks, structures, needs)

    def plan(self, n_obs: int, *, exact: bool = False) -> SamplePlan:
        """For the strategies that need `exact` rows, or the rest. If any needs rows, all get them, and so the same."""
        required = Requirements(Needs.ROWS if exact else min(max(self._needs.values()), Needs.AVERAGES))
        source: Any = "gaussian market" if self.market.gaussian else "market"
        return plan_sample(required, source, n_obs, self._n_assets, gpu_layout=engine.current_settings().gpu_layout)

    def run(
        self, n_obs: Any, n_reps: Any, rel_error: Any = None, max_reps: Any = None, keep_draws: int | None = None
    ) -> dict[int, Averages]:
        """By sample size, with a column for each strategy and figure."""
        sizes = self.sizes(n_obs)
        kept = min(self.draws_that_fit(len(sizes)), DRAWS_JUDGED) if keep_draws is None else keep_draws
        if rel_error is None:
            tallies = self.tallies(sizes, repetitions(DEFAULT_REPETITIONS if n_reps is None else n_reps), kept)
            return {size: self._averages(tally, size) for size, tally in zip(sizes, tallies, strict=True)}
        if n_reps is not None:
            raise InputError("pass n_reps or rel_error, not both (max_reps caps rel_error)")
        goal = scalar_setting(rel_error, "rel_error", above=0)
        return dict(
            zip(sizes, map(functools.partial(self._run_to, goal, repetitions(max_reps), kept), sizes), strict=True)
        )

    def sizes(self, n_obs: Any) -> list[int]:
        sizes = [whole_number(size, "n_obs", least=2, most=MAX_PERIODS) for size in as_list(n_obs, "n_obs")]
        for size in sizes:
            self.market.require_size(size)
        return sizes

    def draws_that_fit(self, n_sizes: int) -> int:
        return max(_MOST_DRAWS // (n_sizes * len(self.named) * self._width), _LEAST_DRAWS)

    def tallies(self, sizes: list[int], n_reps: int, kept: int, first: int = 0) -> list[engine.Tally]:
        n_draws = min(kept, n_reps) * len(sizes) * len(self.named) * self._width
        engine.require_memory(2 * n_draws, "the kept draws", "use fewer strategies or sizes, or lower keep_draws")
        jobs, columns, places = zip(*self._jobs(sizes, n_reps, first), strict=True)
        pieces = iter(engine.tally(jobs, "simulating", columns=columns, keep_draws=kept))
        found: dict[int, list[Any]] = {size: [] for size in sizes}
        for its_sizes, its_columns in places:
            for size in its_sizes:
                found[size].append((next(pieces), its_columns))
        tallies = [engine.Tally.side_by_side(*zip(*each, strict=True)) for each in found.values()]
        for tally in tallies:
            if len(in_cash := np.flatnonzero(tally.had(Status.HOLDS_CASH))):
                raise InputError(f"strategy {self._name(in_cash[0])!r}: {Status.HOLDS_CASH.message}", option="cash")
        return tallies

    @property
    def _width(self) -> int:
        return sum(metric.size for metric in self.metrics)

    def _name(self, column: int) -> Hashable:
        return list(self.named)[column // self._width]

    def _jobs(self, sizes: list[int], n_reps: int, first: int) -> Iterator[tuple[engine.Job, np.ndarray, Any]]:
        """Each job, its columns in use, and the sizes and columns of the result that they fill."""
        n_assets, width, settings = self._n_assets, self._width, engine.current_settings()
        for exact in sorted({needs == Needs.ROWS for needs in self._needs.values()}):
            chosen = (k for k, key in enumerate(self._structures) if (self._needs[key] == Needs.ROWS) == exact)
            numbered = {k: self._strategies[k] for k in chosen}
            form = self.plan(max(sizes), exact=exact).form
            if exact:
                floats = settings.n_threads * max(sizes) * n_assets * 4 * min(_most_lanes(max(sizes) * n_assets), 256)
                engine.require_memory(floats, "exact rows", "use fewer observations, or Needs.AVERAGES")
            context = structure_of((self._market, self.metrics)), form, max(sizes) * exact, settings
            for groups, slots in batches(numbered, self._structures, context, reuse=n_reps * len(sizes) <= _LONG_RUN):
                n_columns = width * sum(group.capacity for group in groups)
                shares = form in (Form.WISHART, Form.KEPT_ROWS)
                together = int(np.clip(_MOST_RESULTS // n_columns, 1, _MOST_SIZES)) if shares else 1
                columns, places = (
                    np.add.outer(width * np.array([*x]), range(width)).ravel() for x in (slots.values(), slots)
                )
                for start in range(0, len(sizes), together):
                    some = sizes[start : start + together]
                    plan, rows = (
                        self.plan(max(some if exact else sizes), exact=exact),
                        sum(some) * (form != Form.WISHART),
                    )
                    padded = np.pad(np.array(some, np.int32), (0, together - len(some)))
                    job = engine.Job(
                        Trial(self._market, groups, self.metrics, self.rng, padded, plan),
                        n_reps,
                        n_assets,
                        work=(n_assets + 10) ** 2 * (rows + len(some) * n_assets) * (1 + len(columns)),
                        item_size=2 * together * n_columns,
                        first=first,
                        most_lanes=2**30 if settings.gpu_layout else _most_lanes(rows * n_assets),
                        scratch=n_assets * (plan.n_rows or rows_per_chunk(n_assets) * (rows > 0)),
                    )
                    yield job, columns, (some, places)

    def _averages(self, tally: engine.Tally, n_obs: int) -> Averages:
        n_assets, gaussian = self._n_assets, self.market.gaussian
        tails = [tail_of_weights(strategy, n_assets, n_obs, gaussian=gaussian) for strategy in self.named.values()]
        if not self.market.fixed or self.market.moving:  # the truth has tails of its own, which can only add to these
            tails = [tail if tail <= 2 else np.nan for tail in tails]
        return Averages(tally, [tail_of_metric(m, tail) for tail in tails for m in self.metrics for _ in range(m.size)])

    def _run_to(self, goal: float, cap: int, kept: int, n_obs: int) -> Averages:
        (tally,) = self.tallies([n_obs], min(_PILOT_REPETITIONS, cap), kept)
        while True:
            averages = self._averages(tally, n_obs)
            errors = np.nan_to_num(averages.std_error)
            with np.errstate(divide="ignore", invalid="ignore"):
                excess = np.where(errors > 0, errors / (goal * np.abs(averages.value)), 0)
            # More draws cannot mend a failure, and do not make a heavy tail's standard error true.
            excess[averages.heavy_tailed & (tally.n_items >= min(10 * _PILOT_REPETITIONS, cap))] = 0
            if excess.max() <= 1:
                for name, note in dict.fromkeys((self._name(k), note) for k, note in enumerate(averages.note) if note):
                    warnings.warn(f"rel_error cannot be met for {name!r} at n_obs={n_obs}: {note}", stacklevel=4)
                return averages
            needed = tally.n_items * excess.max() ** 2
            if tally.n_items >= cap or (needed > 4 * cap and not averages.heavy_tailed.any()):
                raise EstimationError(
                    f"rel_error={goal:g} is out of reach for {self._name(excess.argmax())!r} at n_obs={n_obs}: it "
                    f"needs about {needed:.1e} repetitions, and max_reps is {cap:,}. Raise either"
                )
            # The margin makes stopping depend little on the luck of the draws so far.
            total = int(min(1.1 * needed, 10 * tally.n_items, cap))
            tally += self.tallies([n_obs], total - tally.n_items, kept, first=tally.n_items)[0]


def assets_of(market: Any) -> list[Hashable]:
    return require_kind(market, AbstractMarket, "market", "GaussianMarket.fit(returns)").assets


def _most_lanes(n_returns: int) -> int:
    """Ctrl-C waits for a block of repetitions, so long samples go in small ones. Each step here is another kernel."""
    return 2**30 if n_returns <= 10**6 else 8 if n_returns <= 10**7 else 1
