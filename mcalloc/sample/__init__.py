"""What an estimator sees, and the ways to come by it."""

from mcalloc.core.requirements import Needs
from mcalloc.sample.running import RunningGram, RunningSums, sample_of
from mcalloc.sample.sample import Sample
from mcalloc.sample.sources import Rows, RowSource, Window, rows_per_chunk
from mcalloc.sample.universe import Universe

__all__ = [
    "Needs",
    "RowSource",
    "Rows",
    "RunningGram",
    "RunningSums",
    "Sample",
    "Universe",
    "Window",
    "rows_per_chunk",
    "sample_of",
]
