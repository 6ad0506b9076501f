"""Splitting jobs into compiled calls, and gathering what they give."""

import abc
import dataclasses
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from mcalloc.core.arrays import Integer
from mcalloc.engine.kernels import Kernel, in_precision, stage, tracing_once
from mcalloc.engine.plan import SHARED, SPLIT, Plan, aligned_zeros, fetch
from mcalloc.engine.settings import current_settings
from mcalloc.engine.threads import Progress, in_order

# Arithmetic in one CPU call: enough to dwarf the cost of launching it, and over in well under a second.
_LEAST_WORK, _MOST_WORK = 2e6, 1e9


class Task(eqx.Module):
    @abc.abstractmethod
    def start(self) -> Callable[[Integer, Any], Any]:
        """Do what all items share, and return the trial: `(index, inputs) -> results` for one item."""


@dataclasses.dataclass(frozen=True)
class Stage:
    """A task that is given its own inputs and then the results of the task before it.

    It has its own kernel, which serves whatever comes before and after.
    """

    task: Task
    inputs: tuple[Any, ...] = ()
    then: Sequence["Stage"] = ()


@dataclasses.dataclass(frozen=True)
class Job:
    """A task, and the items to run it on. A result depends on its item alone, however the work is split."""

    task: Task
    n_items: int
    width: int  # the side of the matrices that the trial works on
    work: float  # roughly, multiplications for an item
    item_size: int  # floats in and out for an item
    inputs: Any = None  # a pytree of arrays with a row for each item
    first: int = 0
    most_lanes: int = 2**30
    scratch: int = 0  # floats that an item holds while it is worked on, beside its matrices: its rows, above all
    then: Sequence[Stage] = ()  # stages that share its results. Each one that has none after it is an outlet.


class _Step(NamedTuple):
    kernel: Kernel
    operands: list[Any]  # of the first call
    n_shared: int  # the leading operands, which every call has
    inputs: Any
    then: list["_Step"]

    def all(self) -> list["_Step"]:
        """Later steps first, since they are the slowest to compile."""
        return [*(each for step in self.then for each in step.all()), self]


class _Launcher:
    """A job's kernels, and their operands for each call."""

    def __init__(self, job: Job, finish: Callable[[Any, Integer], Any] | None, n_jobs: int) -> None:
        settings = current_settings()
        self.job, self._dtype = job, np.dtype(settings.precision)
        self.plan = plan = Plan.choose(job.width, job.item_size, job.most_lanes, job.scratch, finish)
        share = job.n_items / plan.devices
        if not settings.gpu_layout:
            balanced = share * n_jobs / settings.n_threads
            share = min(share, max(_LEAST_WORK / job.work, min(balanced, _MOST_WORK / job.work)))
            # Calls come in whole rounds, so that no thread works on alone at the end.
            if share > plan.capacity:
                n_rounds = math.ceil(job.n_items / plan.devices / plan.capacity / settings.n_threads)
                share = job.n_items / plan.devices / n_rounds / settings.n_threads
        self.per_device = min(plan.lanes * math.ceil(share / plan.lanes), plan.capacity)
        self._placed_once: dict[int, tuple[Any, Any]] = {}
        self.root = self._step(job, ())

    def _step(self, source: Job | Stage, earlier: tuple[Any, ...]) -> _Step:
        plan = dataclasses.replace(self.plan, finish=None) if source.then else self.plan
        inputs = self._padded(source.inputs, 0)
        split = self._spans(0), (*inputs, *earlier) if earlier else inputs
        kernel, operands = stage(plan, source.task, *split)
        n_shared = len(operands) - len(jax.tree.leaves(split))
        operands = [*map(self._shared, operands[:n_shared]), *self._placed(split)]
        results = jax.tree.map(plan.placed_like, kernel.result_shapes(operands)) if source.then else None
        return _Step(kernel, operands, n_shared, source.inputs, [self._step(each, (results,)) for each in source.then])

    def _shared(self, operand: Any) -> Any:
        if id(operand) not in self._placed_once:
            self._placed_once[id(operand)] = operand, self.plan.place(operand, SHARED)
        return self._placed_once[id(operand)][1]

    def _placed(self, split: Any) -> list[Any]:
        return [self.plan.place(x, SPLIT) if isinstance(x, np.ndarray) else x for x in jax.tree.leaves(split)]

    def offsets(self) -> range:
        return range(0, self.job.n_items, self.per_device * self.plan.devices)

    def _shares(self, offset: int) -> list[tuple[int, int]]:
        """Each device's first item and its count."""
        starts = (offset + self.per_device * device for device in range(self.plan.devices))
        return [(start, min(max(self.job.n_items - start, 0), self.per_device)) for start in starts]

    def _spans(self, offset: int) -> np.ndarray:
        return np.array([(self.job.first + start, count) for start, count in self._shares(offset)])

    def _padded(self, inputs: Any, offset: int) -> Any:
        devices, capacity, shares = self.plan.devices, self.plan.capacity, self._shares(offset)

        def padded(rows: np.ndarray) -> np.ndarray:
            rows = in_precision(rows[offset : offset + devices * self.per_device], self._dtype)
            if len(rows) == devices * capacity:
                return rows.reshape(devices, capacity, *rows.shape[1:])
            slots = aligned_zeros((devices, capacity, *rows.shape[1:]), rows.dtype)
            for device, (start, count) in enumerate(shares):
                slots[device, :count] = rows[start - offset : start - offset + count]
                slots[device, count : count + -count % self.plan.lanes] = rows[-1]
            return slots

        return jax.tree.map(padded, inputs)

    def launch(self, offset: int) -> Iterator[tuple[np.ndarray, Any]]:
        """Each outlet's spans and results. The next starts when they have been taken, which bounds the memory."""
        spans = self._spans(offset)

        def outlets(step: _Step, earlier: list[Any]) -> Iterator[tuple[np.ndarray, Any]]:
            if offset:
                operands = step.operands[: step.n_shared] + self._placed((spans, self._padded(step.inputs, offset)))
            else:
                operands = step.operands[: len(step.operands) - len(earlier)]
            results = step.kernel(operands + earlier)
            if not step.then:
                yield spans, results
            for later in step.then:
                yield from outlets(later, jax.tree.leaves(results))

        return outlets(self.root, [])


def compiling(function: Callable[..., Any], *arguments: Any) -> list[Callable[[], Any]]:
    """What is left to do before `call` could run on arguments like these."""
    kernel, operands = stage(function, *arguments)
    return [] if kernel.is_compiled else [functools.partial(kernel.compiled, operands)]


def run[Result](
    jobs: Sequence[Job],
    description: str,
    receive: Callable[[int, np.ndarray, Any], Result],
    finish: Callable[[Any, Integer], Any] | None = None,
    meanwhile: Sequence[Callable[[], Any]] = (),
) -> Iterator[tuple[int, Result]]:
    """Give each call's job number, spans and results to `receive`, on a worker thread, and yield what it returns.

    A job with several outlets has a number for each. `finish` reduces a device's results before they leave it.
    `meanwhile` runs beside the compiling.
    """
    with tracing_once():
        launchers = [_Launcher(job, finish, len(jobs)) for job in jobs]
    steps = [step for launcher in launchers for step in launcher.root.all()]
    uncompiled = {step.kernel: step.operands for step in steps if not step.kernel.is_compiled}
    if uncompiled:
        builds: list[Callable[[], Any]] = [functools.partial(kernel.compiled, x) for kernel, x in uncompiled.items()]
        list(in_order([*builds, *meanwhile]))

    def launch(launcher: _Launcher, first: int, offset: int) -> tuple[float, list[tuple[int, Result]]]:
        received = [(number, receive(number, *each)) for number, each in enumerate(launcher.launch(offset), first)]
        return launcher.job.work * min(launcher.job.n_items - offset, launcher.offsets().step), received

    calls = (
        functools.partial(launch, launcher, first, offset)
        for launcher, first in zip(launchers, itertools.accumulate(map(_n_outlets, jobs), initial=0), strict=False)
        for offset in launcher.offsets()
    )
    with Progress(sum(job.n_items * job.work for job in jobs), description) as progress:
        for work, received in in_order(calls):
            progress.advance(work)
            yield from received


def _n_outlets(source: Job | Stage) -> int:
    return sum(map(_n_outlets, source.then)) or 1


def collect(jobs: Sequence[Job], description: str, meanwhile: Sequence[Callable[[], Any]] = ()) -> list[Any]:
    """For each job, or each of its outlets, the results stacked in NumPy arrays with a row for each item."""
    owners = [job for job in jobs for _ in range(_n_outlets(job))]
    stacks: list[Any] = [None] * len(owners)
    lock = threading.Lock()

    def store(number: int, spans: np.ndarray, results: Any) -> None:
        job, results = owners[number], fetch(results)
        with lock:
            if stacks[number] is None:
                stacks[number] = jax.tree.map(lambda x: np.empty((job.n_items, *x.shape[2:]), x.dtype), results)
        for stack, part in zip(jax.tree.leaves(stacks[number]), jax.tree.leaves(results), strict=True):
            for device, (start, count) in enumerate(spans - (job.first, 0)):
                stack[start : start + count] = part[device, :count]

    for _ in run(jobs, description, store, meanwhile=meanwhile):
        pass
    return stacks
