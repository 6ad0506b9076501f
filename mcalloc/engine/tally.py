"""Running statistics of a trial's results, in memory that does not grow with the repetitions."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Integer, entry, repeat, with_entry
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.engine.jobs import Job, run
from mcalloc.engine.plan import fetch

# Quantiles and tails are judged on this many draws, which places a median within 0.16% of the mass.
DRAWS_KEPT = 100_000
# The status of a trial's last rows, where it has room for more than it was asked for.
UNUSED = -1


@dataclasses.dataclass(frozen=True)
class Tally:
    """Statistics for each column of a trial's results. Means are over the successes."""

    n_items: int
    successes: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray  # between columns, so that differences have paired errors
    reasons: np.ndarray  # a bit for each status that occurred
    parts: tuple[np.ndarray, ...]  # of the first draws, NaN where they failed

    def __add__(self, other: "Tally") -> "Tally":
        successes = self.successes + other.successes
        share = other.successes / np.maximum(successes, 1)
        step = other.mean - self.mean
        between = step * np.sqrt(self.successes * share)
        scatter = self.scatter + other.scatter + np.outer(between, between)
        return Tally(
            self.n_items + other.n_items,
            successes,
            self.mean + share * step,
            scatter,
            self.reasons | other.reasons,
            self.parts + other.parts,
        )

    @property
    def failures(self) -> np.ndarray:
        return self.n_items - self.successes

    @functools.cached_property
    def draws(self) -> np.ndarray:
        """(columns, draws)."""
        return np.concatenate(self.parts, axis=1)

    def reason(self, column: int) -> str:
        bits = int(self.reasons[column])
        return "; ".join(Status(code).message for code in range(1, bits.bit_length()) if bits >> code & 1)

    def covariance_of_means(self) -> np.ndarray:
        """NaN for a column with any failure, or for a single repetition."""
        whole = np.where(self.failures == 0, 1, np.nan) if self.n_items > 1 else np.full(len(self.mean), np.nan)
        return self.scatter * np.outer(whole, whole) / (self.n_items * max(self.n_items - 1, 1))


def tally(jobs: Sequence[Job], description: str, *, keep_draws: bool = True) -> list[Tally]:
    """Run jobs whose trial gives a matrix of values and one of statuses. Each row in use gets a tally."""

    def receive(_: int, spans: np.ndarray, results: Any) -> list[tuple[int, Tally]]:
        n_rows, summaries = fetch(results[:2])
        kept = np.clip(DRAWS_KEPT - spans[:, 0], 0, spans[:, 1]) * keep_draws
        draws: Any = fetch(results[2]) if kept.any() else None
        tallies = []
        for device, row in np.ndindex(len(spans), n_rows[0]):
            parts = (draws[device, row, :, : kept[device]],) if kept[device] else ()
            successes, mean, scatter, reasons = (x[device, row] for x in summaries)
            tallies.append((row, Tally(int(spans[device, 1]), successes, mean, scatter, reasons, parts)))
        return tallies

    totals: dict[tuple[int, int], Tally] = {}
    for number, tallies in run(jobs, description, receive, _summarise):
        for row, part in tallies:
            totals[number, row] = totals[number, row] + part if (number, row) in totals else part
    return list(totals.values())


def _summarise(results: Any, count: Integer) -> Any:
    def of_row(row: Integer | int) -> Any:
        values, statuses = (entry(x, row, axis=1).T for x in results)
        return _summarise_row(values, statuses, count)

    def store(row: Integer, summaries: Any) -> Any:
        return jax.tree.map(lambda old, new: with_entry(old, row, new), summaries, of_row(row))

    used = results[1][0, :, 0] != UNUSED
    blank = jax.tree.map(lambda x: jnp.zeros((len(used), *x.shape), x.dtype), jax.eval_shape(of_row, 0))
    return used.sum(), *repeat(used.sum(), store, blank)


def _summarise_row(values: Array, statuses: Array, count: Integer) -> Any:
    values = values.astype(jnp.float64)
    statuses = first_failure(statuses, fail_if(~jnp.isfinite(values), Status.NOT_FINITE))
    live = jnp.arange(values.shape[1])[None, :] < count
    good = live & (statuses == 0)
    ones = jnp.ones(values.shape[1])
    successes = good.astype(jnp.float64) @ ones
    # Summing about one of the draws gives a constant column its exact mean and no error.
    origin = jnp.where(good[:, :1], values[:, :1], 0)
    mean = origin[:, 0] + jnp.where(good, values - origin, 0) @ ones / jnp.maximum(successes, 1)
    centred = jnp.where(good, values - mean[:, None], 0)
    reasons = lax.reduce_or(jnp.where(live, 1 << statuses, 0), (1,))
    return (successes.astype(jnp.int64), mean, centred @ centred.T, reasons), jnp.where(good, values, jnp.nan)
