"""Running statistics of a trial's results, in memory that does not grow with the repetitions."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from mcalloc.core.arrays import Integer, entry, map_first
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.engine.jobs import Job, run
from mcalloc.engine.plan import fetch

# The status of a trial's last rows, where it has room for more than it was asked for.
UNUSED = -1


@dataclasses.dataclass(frozen=True)
class Tally:
    """Statistics for each column of a trial's results. Means are over the successes."""

    n_items: int
    successes: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # summed about the mean
    reasons: np.ndarray  # a bit for each status that occurred
    parts: tuple[np.ndarray, ...]  # of the first draws, each (columns, draws), NaN where they failed

    def __add__(self, other: "Tally") -> "Tally":
        successes = self.successes + other.successes
        share = other.successes / np.maximum(successes, 1)
        step = other.mean - self.mean
        return Tally(
            self.n_items + other.n_items,
            successes,
            self.mean + share * step,
            self.squares + other.squares + step**2 * self.successes * share,
            self.reasons | other.reasons,
            self.parts + other.parts,
        )

    @classmethod
    def side_by_side(cls, tallies: Sequence["Tally"], places: Sequence[np.ndarray]) -> "Tally":
        """One tally from several of the same items. `places` says, in rising order, where the columns of each go."""
        if len(tallies) == 1:
            return tallies[0]
        order = np.argsort(np.concatenate(places))
        fields = ((t.successes, t.mean, t.squares, t.reasons, t.draws) for t in tallies)
        successes, mean, squares, reasons, draws = (np.concatenate(x)[order] for x in zip(*fields, strict=True))
        return cls(tallies[0].n_items, successes, mean, squares, reasons, (draws,))

    @property
    def failures(self) -> np.ndarray:
        return self.n_items - self.successes

    @property
    def std_error(self) -> np.ndarray:
        """Of the mean. NaN with fewer than two successes."""
        return np.sqrt(self.squares / np.where(self.successes > 1, self.successes * (self.successes - 1.0), np.nan))

    @property
    def draws(self) -> np.ndarray:
        """(columns, draws)."""
        return self.parts[0] if len(self.parts) == 1 else np.hstack([np.empty((len(self.mean), 0)), *self.parts])

    def had(self, status: Status) -> np.ndarray:
        return (self.reasons >> status.value) % 2 == 1

    def reason(self, column: int) -> str:
        bits = int(self.reasons[column])
        return "; ".join(Status(code).message for code in range(1, bits.bit_length()) if bits >> code & 1)


def tally(
    jobs: Sequence[Job], description: str, *, columns: Sequence[np.ndarray] | None = None, keep_draws: int = 100_000
) -> list[Tally]:
    """Run jobs whose trial gives a matrix of values and one of statuses. Each row in use gets a tally.

    `columns` says which of each job's are wanted. The draws of the items before `keep_draws` are kept.
    """

    def receive(number: int, spans: np.ndarray, results: Any) -> list[tuple[int, Tally]]:
        n_rows, summaries = fetch(results[:2])
        wanted = np.arange(summaries[0].shape[-1]) if columns is None else columns[number]
        kept = np.clip(keep_draws - spans[:, 0], 0, spans[:, 1])
        draws: Any = fetch(results[2]) if kept.any() else None
        tallies = []
        for device, row in np.ndindex(len(spans), n_rows[0]):
            parts = (draws[device, row][wanted, : kept[device]],) if kept[device] else ()
            successes, mean, squares, reasons = (x[device, row, wanted] for x in summaries)
            tallies.append((row, Tally(int(spans[device, 1]), successes, mean, squares, reasons, parts)))
        return tallies

    totals: dict[tuple[int, int], Tally] = {}
    for number, tallies in run(jobs, description, receive, _summarise):
        for row, part in tallies:
            totals[number, row] = totals[number, row] + part if (number, row) in totals else part
    # Each tally's parts are let go as soon as they are joined.
    return [dataclasses.replace(total := totals.pop(key), parts=(total.draws,)) for key in sorted(totals)]


def _summarise(results: Any, count: Integer) -> Any:
    def of_row(row: Integer | int) -> Any:
        values, statuses = (entry(x, row, axis=1).T for x in results)
        return _summarise_row(values, statuses, count)

    used = results[1][0, :, 0] != UNUSED
    return used.sum(), *map_first(used.sum(), of_row, len(used))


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
    return (successes.astype(jnp.int64), mean, centred**2 @ ones, reasons), jnp.where(good, values, jnp.nan)
