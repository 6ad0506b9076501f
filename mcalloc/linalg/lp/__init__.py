"""Linear programs with sums of hinges, such as minimum CVaR, by an interior-point method."""

from mcalloc.linalg.lp.interior_point import Solution, minimise
from mcalloc.linalg.lp.program import Hinges, LinearProgram

__all__ = ["Hinges", "LinearProgram", "Solution", "minimise"]
