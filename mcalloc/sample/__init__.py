"""What an estimator sees, and the ways to come by it."""

from mcalloc.sample.listed import Listed
from mcalloc.sample.running import RunningGram, RunningSums, sample_of
from mcalloc.sample.sample import Needs, Sample
from mcalloc.sample.sources import Rows, RowSource, Window, rows_per_chunk

__all__ = [
    "Listed",
    "Needs",
    "RowSource",
    "Rows",
    "RunningGram",
    "RunningSums",
    "Sample",
    "Window",
    "rows_per_chunk",
    "sample_of",
]
