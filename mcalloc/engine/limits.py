"""What this process may use, under Docker or SLURM too, and refusing work that cannot fit before it starts."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import jax

from mcalloc.errors import InputError, McallocError

_ALWAYS_FITS = 2**28
_PROC = Path("/proc/self")
# A control group's limit, its usage, and the part of that which is file cache and can be dropped: versions 2 and 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    needed = 8 * n_floats
    if needed > _ALWAYS_FITS and needed > (available := free_memory()):
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free: {remedy}"
        )


def require_supported_backend() -> None:
    if (backend := jax.default_backend()) not in ("cpu", "gpu", "cuda", "rocm"):
        raise McallocError(
            f"JAX's {backend} backend lacks the float64 that mcalloc needs: start Python with JAX_PLATFORMS=cpu"
        )


def free_memory() -> int:
    """Bytes: the least that the machine, or any control group over this process, has left."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for limit_file, usage_file, cache_names in _MEMORY_FILES:
            limit, usage = _text(group / limit_file), _text(group / usage_file)
            if limit.isdigit() and usage.isdigit():
                figures = dict(line.split()[:2] for line in _text(group / "memory.stat").splitlines())
                free.append(int(limit) - int(usage) + sum(int(figures.get(name, 0)) for name in cache_names))
    return max(min(free), 0)


def short_of_memory_maps() -> bool:
    """An executable takes up to some hundreds. Linux allows a process 65,530 by default, and XLA aborts without."""
    allowed = _text(_PROC.parent / "sys/vm/max_map_count")
    return allowed.isdigit() and _text(_PROC / "maps").count("\n") > int(allowed) / 2


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _cpu_quota() or cores)


@functools.cache
def _cpu_quota() -> int | None:
    """The cores' worth of time that control groups allow, rounded up."""
    quotas = []
    for group in _control_groups("cpu"):
        version_1 = _text(group / "cpu.cfs_quota_us"), _text(group / "cpu.cfs_period_us")
        quota, period = _text(group / "cpu.max").split() or version_1
        if quota.isdigit() and period.isdigit():
            quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folder of each group that this process is in, and those above it: SLURM sets its limits on a parent."""
    paths = {}
    for line in _text(_PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(_PROC / "mountinfo").splitlines():
        fields = line.split()
        root, mount, kind, options = fields[3], fields[4], fields[fields.index("-") + 1], fields[-1].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            # A container's mount may start at its own group.
            inside = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else PurePosixPath()
            yield from (Path(mount, part) for part in (inside, *inside.parents))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
