"""What a block requires of its sample. Each promise to need less buys speed."""

import dataclasses
import enum
from typing import Any, ClassVar

from mcalloc.core.component import Component, is_built_in


class Needs(enum.IntEnum):
    """How much of a sample a block reads. The less it asks for, the faster it runs."""

    MOMENTS = 0  # `count`, `mean` and `cov`: a simulation draws them without drawing rows
    AVERAGES = 1  # also `average`: every sample size shares one compilation
    ROWS = 2  # also `rows` or `scenarios`


@dataclasses.dataclass(frozen=True)
class Requirements:
    needs: Needs = Needs.MOMENTS
    # It respects `ones`, so a changing universe keeps one shape and compiles once.
    masks: bool = True
    # It never needs the N × N matrix, so with T < N it can work in T × T.
    matrix_free: bool = True
    # It reads the holdings, so each rebalance must wait for the one before.
    holdings: bool = False

    def __or__(self, other: "Requirements") -> "Requirements":
        return Requirements(
            max(self.needs, other.needs),
            self.masks and other.masks,
            self.matrix_free and other.matrix_free,
            self.holdings or other.holdings,
        )


class Method(Component):
    """An estimator or a rule. A user's subclass starts from the safe values, whatever its parent promises."""

    _safe_promises: ClassVar[dict[str, Any]] = {"needs": Needs.ROWS, "masks": False, "matrix_free": False}

    needs: ClassVar[Needs] = Needs.ROWS
    masks: ClassVar[bool] = False
    matrix_free: ClassVar[bool] = False
    # Whether a built-in block uses random numbers.
    draws: ClassVar[bool] = False

    @property
    def relative_work(self) -> float:
        """Roughly, its work as a multiple of summing the sample."""
        return 1

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, value in cls._safe_promises.items():
            if not is_built_in(cls) and name not in vars(cls):
                setattr(cls, name, value)

    def requirements(self, n_assets: int) -> Requirements:
        """Its own, without those of the blocks inside it."""
        return Requirements(self.needs, self.masks, self.matrix_free)


def methods_in(*blocks: Component) -> list[Method]:
    return [part for block in blocks for part in block.parts() if Method in type(part).__mro__]  # type: ignore[misc]


def requirements_of(*blocks: Component, n_assets: int) -> Requirements:
    """What bound blocks require together."""
    joined = Requirements()
    for method in methods_in(*blocks):
        joined |= method.requirements(n_assets)
    return joined
