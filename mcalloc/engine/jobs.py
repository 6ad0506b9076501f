"""Splitting jobs into compiled calls, and gathering what they give."""

import abc
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from mcalloc.core.arrays import Integer
from mcalloc.engine.kernels import Kernel, in_precision, stage, tracing_once
from mcalloc.engine.plan import SHARED, SPLIT, Plan, fetch
from mcalloc.engine.settings import current_settings
from mcalloc.engine.threads import Progress, in_order

Result = TypeVar("Result")

# Arithmetic in one CPU call: enough to dwarf the cost of launching it, and over in well under a second.
_LEAST_WORK, _MOST_WORK = 2e6, 1e9


class Task(eqx.Module):
    @abc.abstractmethod
    def start(self) -> Callable[[Integer, Any], Any]:
        """Do what all items share, and return the trial: `(index, inputs) -> results` for one item."""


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
    # A second task and its inputs, to which an item's results are added. Each kernel then serves other pairs too.
    then: tuple[Task, tuple[Any, ...]] | None = None


class _Launcher:
    """A job's kernels, and their operands for each call."""

    def __init__(self, job: Job, finish: Callable[[Any, Integer], Any] | None, n_jobs: int) -> None:
        settings = current_settings()
        self.job, self._dtype = job, np.dtype(settings.precision)
        self.plan = plan = Plan.choose(job.width, job.item_size, job.most_lanes, job.scratch, finish)
        share = job.n_items / plan.devices
        if not settings.gpu_layout:
            balanced = share * n_jobs / settings.n_threads
            share = min(share, np.clip(balanced, _LEAST_WORK / job.work, _MOST_WORK / job.work))
        self.per_device = min(plan.lanes * int(np.ceil(share / plan.lanes)), plan.capacity)

        self._first_call = self._split(0)
        spans, (inputs, later_inputs) = self._first_call
        self.stages = [self._stage(plan, job.task, spans, inputs)]
        if job.then is not None:
            kernel, _, operands = self.stages[0]
            results = jax.tree.map(plan.placed_like, kernel.result_shapes(operands))
            self.stages.append(self._stage(plan, job.then[0], spans, (*later_inputs, results)))

    def _stage(self, plan: Plan, task: Task, *split: Any) -> tuple[Kernel, list[Any], list[Any]]:
        """The kernel, the operands that all its calls share, and all of the first call's."""
        kernel, operands = stage(plan, task, *split)
        n_shared = len(operands) - len(jax.tree.leaves(split))
        with jax.enable_x64(True):
            shared = [plan.place(operand, SHARED) for operand in operands[:n_shared]]
        return kernel, shared, shared + self._placed(split)

    def _placed(self, split: Any) -> list[Any]:
        with jax.enable_x64(True):
            return [self.plan.place(x, SPLIT) if isinstance(x, np.ndarray) else x for x in jax.tree.leaves(split)]

    def offsets(self) -> range:
        return range(0, self.job.n_items, self.per_device * self.plan.devices)

    def _split(self, offset: int) -> tuple[np.ndarray, Any]:
        starts = offset + self.per_device * np.arange(self.plan.devices)
        counts = np.minimum(np.maximum(self.job.n_items - starts, 0), self.per_device)

        def padded(rows: np.ndarray) -> np.ndarray:
            rows = in_precision(rows[offset : starts[-1] + self.per_device], self._dtype)
            if len(rows) == self.plan.devices * self.plan.capacity:
                return rows.reshape(self.plan.devices, self.plan.capacity, *rows.shape[1:])
            slots = np.zeros((self.plan.devices, self.plan.capacity, *rows.shape[1:]), rows.dtype)
            for device, (start, count) in enumerate(zip(starts - offset, counts, strict=True)):
                slots[device, :count] = rows[start : start + count]
                slots[device, count : count + -count % self.plan.lanes] = rows[-1]
            return slots

        inputs = self.job.inputs, self.job.then and self.job.then[1]
        return np.stack([self.job.first + starts, counts], axis=1), jax.tree.map(padded, inputs)

    def launch(self, offset: int) -> tuple[np.ndarray, Any]:
        spans, inputs = self._split(offset) if offset else self._first_call
        results = None
        for (kernel, shared, _), own in zip(self.stages, inputs, strict=False):
            results = kernel(shared + self._placed((spans, own, results)))
        return spans, results


def compiling(function: Callable[..., Any], *arguments: Any) -> list[Callable[[], Any]]:
    """What is left to do before `call` could run on arguments like these."""
    kernel, operands = stage(function, *arguments)
    return [] if kernel.is_compiled else [functools.partial(kernel.compiled, operands)]


def run(
    jobs: Sequence[Job],
    description: str,
    receive: Callable[[int, np.ndarray, Any], Result],
    finish: Callable[[Any, Integer], Any] | None = None,
    meanwhile: Sequence[Callable[[], Any]] = (),
) -> Iterator[tuple[int, Result]]:
    """Give each call's job number, spans and results to `receive`, on a worker thread, and yield what it returns.

    `finish` reduces a device's results before they leave it. `meanwhile` runs beside the compiling.
    """
    with tracing_once():
        launchers = [_Launcher(job, finish, len(jobs)) for job in jobs]
    stages = [each for launcher in launchers for each in reversed(launcher.stages)]
    uncompiled = {kernel: operands for kernel, _, operands in stages if not kernel.is_compiled}
    if uncompiled:
        builds: list[Callable[[], Any]] = [functools.partial(kernel.compiled, x) for kernel, x in uncompiled.items()]
        list(in_order([*builds, *meanwhile]))

    def launch(number: int, offset: int) -> tuple[int, int, Result]:
        spans, results = launchers[number].launch(offset)
        return number, spans[:, 1].sum(), receive(number, spans, results)

    calls = (
        functools.partial(launch, number, offset)
        for number, launcher in enumerate(launchers)
        for offset in launcher.offsets()
    )
    with Progress(sum(job.n_items * job.work for job in jobs), description) as progress:
        for number, n_items, result in in_order(calls):
            progress.advance(n_items * jobs[number].work)
            yield number, result


def collect(jobs: Sequence[Job], description: str, meanwhile: Sequence[Callable[[], Any]] = ()) -> list[Any]:
    """For each job, its results stacked in NumPy arrays with a row for each item."""
    stacks: list[Any] = [None] * len(jobs)
    lock = threading.Lock()

    def store(number: int, spans: np.ndarray, results: Any) -> None:
        job, results = jobs[number], fetch(results)
        with lock:
            if stacks[number] is None:
                stacks[number] = jax.tree.map(lambda x: np.empty((job.n_items, *x.shape[2:]), x.dtype), results)
        for stack, part in zip(jax.tree.leaves(stacks[number]), jax.tree.leaves(results), strict=True):
            for device, (start, count) in enumerate(spans - (job.first, 0)):
                stack[start : start + count] = part[device, :count]

    for _ in run(jobs, description, store, meanwhile=meanwhile):
        pass
    return stacks
