"""The one place that picks how a sample is come by, from what its blocks require."""

import dataclasses
import enum
from typing import Any, Literal

from mcalloc.core.arrays import Vector
from mcalloc.core.requirements import Needs, Requirements
from mcalloc.sample.running import RunningGram, RunningSums

# A simulation keeps up to this many rows of a repetition, for all its sample sizes to share.
ROWS_KEPT = 256
# A Gram matrix has a multiple of this many slots, so it reads up to as many rows past its window.
SLOT_STEP = 32
_LEAST_ASSETS_FOR_GRAM = 80

Source = Literal["rows", "gaussian market", "market"]


class Form(enum.Enum):
    WISHART = "moments are drawn directly, at a cost that does not grow with T"
    KEPT_ROWS = "rows are drawn once, and every sample size sums its share of them"
    SUMS = "rows are summed in chunks into an N × N matrix, which a backtest slides"
    GRAM = "the covariance stays in T × T form, which a backtest slides"
    EXACT_ROWS = "the exact rows are handed over, so each sample size compiles on its own"


@dataclasses.dataclass(frozen=True)
class SamplePlan:
    """All that compiling must know of a sample. Its length is data, unless `n_rows` is set."""

    form: Form
    n_rows: int | None = None
    slots: int | None = None  # the side of the Gram matrix
    n_listed: int | None = None  # set where unlisted assets must be hidden from a block

    def summarise(self, window: Any, ones: Vector, *, sliding: bool = False) -> RunningSums | RunningGram:
        if self.slots is None:
            return RunningSums.of(window, ones, sliding=sliding)
        return RunningGram.of(window, ones, self.slots)

    def __str__(self) -> str:
        hidden = "; unlisted assets are hidden, so each size of universe compiles on its own"
        return f"{self.form.name}: {self.form.value}{hidden if self.n_listed else ''}"


def plan_sample(
    required: Requirements,
    source: Source,
    n_rows: int,
    n_assets: int,
    *,
    n_listed: int | None = None,
    growing: bool = False,
    gpu_layout: bool = False,
) -> SamplePlan:
    """The cheapest form for samples of up to `n_rows` rows. `growing` marks an expanding window."""
    hidden = None if required.masks or n_listed == n_assets else n_listed
    if required.needs == Needs.ROWS:
        return SamplePlan(Form.EXACT_ROWS, n_rows, n_listed=hidden)
    if source == "gaussian market" and required.needs == Needs.MOMENTS:
        return SamplePlan(Form.WISHART)
    if source != "rows":
        return SamplePlan(Form.KEPT_ROWS if n_rows <= ROWS_KEPT and not gpu_layout else Form.SUMS)
    slots = -(-n_rows // SLOT_STEP) * SLOT_STEP
    clearly_smaller = n_assets > _LEAST_ASSETS_FOR_GRAM and slots < 0.8 * n_assets
    if required.matrix_free and required.masks and clearly_smaller and not growing:
        return SamplePlan(Form.GRAM, slots=slots)
    return SamplePlan(Form.SUMS, n_listed=hidden)
