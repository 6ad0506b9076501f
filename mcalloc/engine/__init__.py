"""Runs one traceable trial over many items, on every core or device. It knows no finance."""

from mcalloc.engine.jobs import Job, Stage, Task, collect, compiling
from mcalloc.engine.kernels import call, tracing_once
from mcalloc.engine.limits import require_memory
from mcalloc.engine.plan import aligned_zeros
from mcalloc.engine.settings import configure, current_settings
from mcalloc.engine.tally import UNUSED, Tally, tally
from mcalloc.engine.threads import Progress, in_order

__all__ = [
    "UNUSED",
    "Job",
    "Progress",
    "Stage",
    "Tally",
    "Task",
    "aligned_zeros",
    "call",
    "collect",
    "compiling",
    "configure",
    "current_settings",
    "in_order",
    "require_memory",
    "tally",
    "tracing_once",
]
