"""From a market, strategies and metrics to the engine's jobs, and back to averages."""

import collections
import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mcalloc import engine
from mcalloc.core.provenance import built_in_description
from mcalloc.core.requirements import Needs, Requirements, requirements_of
from mcalloc.core.rng import Rng
from mcalloc.core.settings import scalar_setting
from mcalloc.core.status import Status
from mcalloc.engine.averages import DRAWS_JUDGED, Averages, run_to
from mcalloc.engine.groups import batches, structure_of
from mcalloc.errors import InputError
from mcalloc.markets.base import AbstractMarket
from mcalloc.metrics.base import AbstractMetric
from mcalloc.metrics.tails import tail_of_metric, tail_of_weights
from mcalloc.sample.plan import Form, SamplePlan, plan_sample
from mcalloc.strategy import Strategy
from mcalloc.studies.arguments import assets_of, named_strategies, repetitions, rng_from, sample_sizes
from mcalloc.studies.simulation.trial import Trial

DEFAULT_REPETITIONS = 20_000
# Limits on what one trial does. Places that it leaves unused still cost a little.
_MOST_SIZES, _MOST_RESULTS = 6, 36
# Beyond this many samples, one kernel that does everything, with no idle slots, repays its compilation.
_LONG_RUN = 10**6
_MOST_ASSETS_APART = 128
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
        needs, for_metrics = {}, max(Needs.ROWS if m.reads_rows(n_assets) else Needs.MOMENTS for m in metrics)
        for name, strategy, structure in zip(named, blocks, structures, strict=True):
            if structure not in needs:
                needs[structure] = max(requirements_of(strategy, n_assets=n_assets).needs, for_metrics)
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
        sizes = sample_sizes(n_obs, self.market)
        kept = min(self.draws_that_fit(len(sizes)), DRAWS_JUDGED) if keep_draws is None else keep_draws
        if rel_error is None:
            tallies = self.tallies(sizes, repetitions(DEFAULT_REPETITIONS if n_reps is None else n_reps), kept)
            return {size: Averages(tally, self._tails(size)) for size, tally in zip(sizes, tallies, strict=True)}
        if n_reps is not None:
            raise InputError("pass n_reps or rel_error, not both (max_reps caps rel_error)")
        goal = scalar_setting(rel_error, "rel_error", above=0)
        cap, cells = repetitions(max_reps), {}
        with engine.tracing_once():
            for size in sizes:
                labels = [f"{name!r} at n_obs={size}" for name in self.named for _ in range(self._width)]
                cells[size] = run_to(
                    goal, cap, functools.partial(self.tallies, [size], kept=kept), self._tails(size), labels
                )
        return cells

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
                name = list(self.named)[in_cash[0] // self._width]
                raise InputError(f"strategy {name!r}: {Status.HOLDS_CASH.message}", option="cash")
        return tallies

    @property
    def _width(self) -> int:
        return sum(metric.size for metric in self.metrics)

    def _jobs(self, sizes: list[int], n_reps: int, first: int) -> Iterator[tuple[engine.Job, np.ndarray, Any]]:
        """Each job, its columns in use, and the sizes and columns of the result that they fill."""
        n_assets, width, settings = self._n_assets, self._width, engine.current_settings()
        is_short = n_reps * len(sizes) <= _LONG_RUN
        for (exact, apart), numbered in self._sharing_kernels(may_part=is_short and not settings.gpu_layout).items():
            form = self.plan(max(sizes), exact=exact).form
            context = structure_of((self._market, self.metrics)), form, max(sizes) * exact, settings, apart
            for groups, slots in batches(numbered, self._structures, context, reuse=is_short):
                n_columns = width * sum(group.capacity for group in groups)
                shares = form in (Form.WISHART, Form.KEPT_ROWS) and not apart
                together = int(np.clip(_MOST_RESULTS // n_columns, 1, _MOST_SIZES)) if shares else 1
                columns = np.array([width * slot + k for slot in slots.values() for k in range(width)])
                places = np.array([width * number + k for number in slots for k in range(width)])
                for start in range(0, len(sizes), together):
                    some = sizes[start : start + together]
                    plan = self.plan(max(some if exact else sizes), exact=exact)
                    padded = np.array(some + [0] * (together - len(some)), np.int32)
                    trial = Trial(self._market, groups, self.metrics, self.rng, padded, plan)
                    job = trial.job(n_assets, n_reps, first, len(columns), rule_apart=bool(apart))
                    yield job, columns, (some, places)

    def _sharing_kernels(self, *, may_part: bool) -> dict[tuple[bool, Hashable], dict[int, Strategy]]:
        """The numbered strategies, by whether they get exact rows, and by structure if the rule has its own kernel."""
        # A user's metric may read more of an estimate than passes between kernels.
        may_part &= self._n_assets <= _MOST_ASSETS_APART and not any(m.reruns_estimator for m in self.metrics)
        may_part &= built_in_description(structure_of(self.metrics)) is not None
        kinds: dict[Hashable, Any] = {}
        kernels: dict[Any, dict[int, Strategy]] = collections.defaultdict(dict)
        for number, (strategy, structure) in enumerate(zip(self._strategies, self._structures, strict=True)):
            if structure not in kinds:
                exact = self._needs[structure] == Needs.ROWS
                reads_rows = exact and requirements_of(strategy.rule, n_assets=self._n_assets).needs == Needs.ROWS
                kinds[structure] = exact, structure if may_part and strategy.separable and not reads_rows else None
            kernels[kinds[structure]][number] = strategy
        return kernels

    def _tails(self, n_obs: int) -> list[float]:
        n_assets, gaussian = self._n_assets, self.market.gaussian
        tails = [tail_of_weights(strategy, n_assets, n_obs, gaussian=gaussian) for strategy in self.named.values()]
        if not self.market.fixed or self.market.moving:  # the truth has tails of its own, which can only add to these
            tails = [tail if tail <= 2 else np.nan for tail in tails]
        return [tail_of_metric(each, tail) for tail in tails for each in self.metrics for _ in range(each.size)]
