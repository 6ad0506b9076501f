"""Linear algebra that is safe under `vmap` and `grad`. Nothing else in mcalloc calls LAPACK."""

from mcalloc.linalg.covariance import CovarianceForm, Dense, LowRankPlusRidge
from mcalloc.linalg.factorisations import cholesky, eigh, solve, solve_lower, solve_with_pivots

__all__ = [
    "CovarianceForm",
    "Dense",
    "LowRankPlusRidge",
    "cholesky",
    "eigh",
    "solve",
    "solve_lower",
    "solve_with_pivots",
]
