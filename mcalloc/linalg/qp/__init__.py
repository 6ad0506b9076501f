"""An exact solver for the quadratic programs of portfolio choice."""

from mcalloc.linalg.qp.frontier import maximise_gain, maximise_ratio
from mcalloc.linalg.qp.problem import Problem
from mcalloc.linalg.qp.search import minimise

__all__ = ["Problem", "maximise_gain", "maximise_ratio", "minimise"]
