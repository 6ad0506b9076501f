"""Cutting a strategy's schedule into stretches, each of which one set of kernels can decide."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from mcalloc import engine
from mcalloc.core.arrays import SMALL
from mcalloc.core.component import is_built_in
from mcalloc.core.requirements import Requirements, methods_in, requirements_of
from mcalloc.sample.plan import Form, SamplePlan, plan_sample
from mcalloc.strategy import Strategy
from mcalloc.studies.backtesting.dated import for_decisions
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.promises import check_masks
from mcalloc.trading.schedule import Schedule
from mcalloc.trading.walk import Book, Decisions, weights_its_sums

_SHORT_RUN, _LONG_RUN, _GRAM_RUN, _MOST_RUNS, _RUNS_IN_LANES = 32, 96, 128, 16, 40
# A long chain gains nothing from lanes, and loses much to spare ones.
_MOST_WORK_IN_LANES = 1000
# The most floats of covariances that a run may pass from one kernel to the next.
_MOST_STAGED = 2**19


class Decided(NamedTuple):
    decisions: Decisions
    marginal_risk: np.ndarray  # in proportion to Σw, at the last decision
    detail: str = ""  # about a failure, where its status cannot say it all


class Layout(NamedTuple):
    """What a job's kernels depend on, beside the structure of its strategies."""

    plan: SamplePlan
    width: int  # assets, with any padding
    capacity: int  # decisions in a run
    lanes: int  # runs side by side
    holdings: bool
    sums_apart: bool  # whether the sums have a kernel of their own, which strategies share
    rule_apart: bool


class Prepared(NamedTuple):
    strategy: Strategy  # as it is compiled
    required: Requirements
    width: int  # assets, with any padding
    is_dated: bool
    separable: bool
    relative_work: float


@dataclasses.dataclass
class Stretch:
    """Some decisions of one cell, which share a layout."""

    strategy: Strategy
    schedule: Schedule
    chosen: np.ndarray
    layout: Layout
    result: Decided
    book: list[Book]  # the cell's, as its stretches so far have left it
    cell: tuple[int, int]  # tells its strategy and its schedule from others


def prepare(strategy: Strategy, panel: Panel, schedule: Schedule) -> Prepared:
    n_assets, width = len(panel.table.assets), panel.shape[1]
    required = requirements_of(strategy, n_assets=n_assets)
    methods, is_dated = methods_in(strategy), bool(strategy.dated_settings())
    built_in = all(is_built_in(type(method)) for method in methods)
    if required.masks and not (built_in or is_dated):
        start, stop, listed = (field[np.argmin(schedule.listed.sum(axis=1))] for field in schedule)
        check_masks(strategy, panel.excess[start:stop, :n_assets], listed)
    strategy = strategy.canonical(n_assets)
    # A prior's degrees of freedom and a random block's draws depend on the number of assets.
    pads = built_in and required.masks and not any(method.draws for method in methods)
    if width > n_assets and pads and all(np.ndim(leaf) < 2 for leaf in jax.tree.leaves(strategy)):
        strategy = strategy.with_assets(n_assets, lambda values: np.pad(values, (0, width - n_assets)))
    else:
        width = n_assets
    work = sum(method.relative_work for method in methods)
    return Prepared(strategy, required, width, is_dated, strategy.separable, work)


def stretches_of(
    prepared: Prepared,
    schedule: Schedule,
    panel: Panel,
    result: Decided,
    holdings: np.ndarray | None,
) -> Iterator[Stretch]:
    """Usually one. Exact rows and hidden assets make a shape of the window's length and the universe's size."""
    strategy, required, width, is_dated, *_ = prepared
    lengths, n_assets = schedule.stops - schedule.starts, schedule.listed.shape[1]
    n_listed = np.full(len(lengths), width) if required.masks else schedule.listed.sum(axis=1)
    growing = bool(np.ptp(lengths))

    def plan(k: int) -> SamplePlan:
        return plan_sample(required, "rows", int(lengths[k]), width, n_listed=int(n_listed[k]), growing=growing)

    shapes = n_listed + (width + 1) * lengths * (plan(0).n_rows is not None)
    labels = np.cumsum(np.diff(shapes, prepend=-1) != 0) if required.holdings else shapes
    spare = (0, width - n_assets)
    cut = for_decisions(strategy, panel.table, schedule.stops, panel.shape[0], width) if is_dated else strategy
    padded = schedule._replace(listed=np.hstack([schedule.listed, np.zeros((len(lengths), spare[1]), bool)]))
    held = np.zeros(width) if holdings is None else np.pad(holdings, spare)
    book = [Book.of(held, schedule.stops[0], tracked=required.holdings)]
    for label in np.unique(labels[n_listed > 0]):
        chosen = np.flatnonzero(labels == label)
        layout = _layout(prepared, plan(int(chosen[0])), panel.shape[0], growing)
        yield Stretch(cut, padded, chosen, layout, result, book, (id(strategy), id(schedule)))


def _layout(prepared: Prepared, plan: SamplePlan, n_rows: int, growing: bool) -> Layout:
    _, required, width, *_ = prepared
    settings = engine.current_settings()
    if required.holdings:
        capacity, lanes = n_rows, 1
    elif settings.gpu_layout:
        capacity, lanes = 1, n_rows
    elif prepared.relative_work > _MOST_WORK_IN_LANES:
        capacity, lanes = _SHORT_RUN, 1
    elif width <= SMALL:
        capacity, lanes = _SHORT_RUN, _RUNS_IN_LANES
    elif plan.slots:
        capacity, lanes = _GRAM_RUN, 1
    else:
        capacity, lanes = _LONG_RUN if _LONG_RUN * width**2 <= _MOST_STAGED else _SHORT_RUN, 1
    if capacity < n_rows and not settings.gpu_layout:
        # Each run sums its first window afresh, so an expanding window gets few runs, however long it is.
        capacity = max(settings.block_size or capacity, n_rows // max(_MOST_RUNS, 2 * lanes) * growing)
    fits = capacity * width**2 <= _MOST_STAGED and not (plan.slots or plan.n_listed or settings.gpu_layout)
    # In lanes, moving matrices between kernels would cost more than summing again.
    sums_apart = fits and width > SMALL and plan.form == Form.SUMS and not weights_its_sums(prepared.strategy.estimator)
    return Layout(plan, width, capacity, lanes, required.holdings, sums_apart, fits and prepared.separable)
