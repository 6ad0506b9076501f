"""How host functions run. Apart from `precision`, no setting changes a result beyond rounding."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

import jax

from mcalloc.core.settings import whole_number
from mcalloc.engine.limits import usable_cores
from mcalloc.errors import InputError


@dataclasses.dataclass(frozen=True)
class Settings:
    threads: int | None = None
    block_size: int | None = None
    layout: Literal["cpu", "gpu"] | None = None
    precision: Literal["float64", "float32"] = "float64"
    progress: bool = True

    def __post_init__(self) -> None:
        for name in ("threads", "block_size"):
            if getattr(self, name) is not None:
                whole_number(getattr(self, name), name)
        if self.layout not in (None, "cpu", "gpu"):
            raise InputError(f'layout must be "cpu" or "gpu", not {self.layout!r}')
        if self.precision not in ("float64", "float32"):
            raise InputError(f'precision must be "float64" or "float32", not {self.precision!r}')

    @property
    def gpu_layout(self) -> bool:
        """Whether to lay work out as for a GPU: large batches, and nothing in sequence."""
        return jax.default_backend() != "cpu" if self.layout is None else self.layout == "gpu"

    @property
    def n_threads(self) -> int:
        if jax.device_count() > 1:
            return 1  # every process must launch sharded work in the same order
        return self.threads or (usable_cores() if jax.default_backend() == "cpu" else 2)


_DEFAULTS = Settings()
_settings = contextvars.ContextVar("mcalloc_settings", default=_DEFAULTS)


def current_settings() -> Settings:
    return _settings.get()


@contextlib.contextmanager
def configure(**changes: Any) -> Iterator[None]:
    """Change how host functions run inside a `with` block, in this thread.

    Args:
        threads: host threads; by default one for each core that this process may use.
        block_size: repetitions, or dates, that are worked on together.
        layout: "cpu" or "gpu"; by default, as suits JAX's backend.
        precision: "float64" (the default) or "float32".
        progress: whether long runs show a progress bar on standard error.

    Example:
        `with configure(threads=1, progress=False): ...`
    """
    token = _settings.set(dataclasses.replace(current_settings(), **changes))
    try:
        yield
    finally:
        _settings.reset(token)
