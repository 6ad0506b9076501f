"""What rules give, and the abstract class to build one from."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import Integer, Matrix, Returns, Vector
from mcalloc.core.component import entry_point, is_built_in
from mcalloc.core.labels import Dated
from mcalloc.core.requirements import Method, Needs, Requirements
from mcalloc.core.rng import CounterRng
from mcalloc.core.status import Status, fail_if, first_failure
from mcalloc.core.tracing import arguments_read
from mcalloc.errors import InputError
from mcalloc.estimators.moments import Context, Moments, Position
from mcalloc.linalg import Dense
from mcalloc.sample import Rows


class Allocation(NamedTuple):
    """Weights and a `Status`. The weights are NaN unless the status is OK, which is zero."""

    weights: Vector
    status: Integer


class AbstractRule(Method):
    """Subclass this to turn moments into weights."""

    _safe_promises: ClassVar[dict[str, Any]] = Method._safe_promises | {"needs": Needs.MOMENTS, "uses_moments": True}

    needs: ClassVar[Needs] = Needs.MOMENTS
    # Whether a failed estimate is a failed allocation.
    uses_moments: ClassVar[bool] = True
    # Whether a built-in rule sets for itself what its weights sum to.
    holds_cash: ClassVar[bool] = False
    # Whether a built-in rule searches for its answer, and so is slow to compile.
    iterates: ClassVar[bool] = False

    @abc.abstractmethod
    def allocate(self, moments: Moments) -> Vector | Allocation:
        """The (N,) weights."""

    @property
    def reads_holdings(self) -> bool:
        return False

    def requirements(self, n_assets: int) -> Requirements:
        declared = Requirements(self.needs, self.masks, self.matrix_free, self.reads_holdings)
        return declared if is_built_in(type(self)) else declared | _traced_requirements(self, n_assets)

    @entry_point
    def __call__(self, moments: Any) -> Allocation:
        """The allocation for anything with arrays `.mean` and `.cov`."""
        if not isinstance(moments, Moments):
            moments = Moments.of(jnp.asarray(moments.mean), jnp.asarray(moments.cov))
        return self.prepared(moments.mean.dtype, len(moments.mean)).checked_allocate(moments)

    def checked_allocate(self, moments: Moments) -> Allocation:
        """`allocate`, checked, on any moments."""
        if moments.context.n_listed is not None and not self.masks:
            subset = moments.universe.subset(moments.context.n_listed)
            narrow = self.with_assets(len(moments.mean), subset.narrow)
            weights, status = narrow.checked_allocate(moments.narrowed(subset))
            return Allocation(jnp.where(status == 0, subset.widen(weights), jnp.nan), status)
        result = self.allocate(moments)
        weights, status = result if isinstance(result, Allocation) else (jnp.asarray(result), jnp.int32(0))
        if weights.shape != moments.mean.shape:
            raise InputError(f"{type(self).__name__} gave weights of shape {weights.shape}, not {moments.mean.shape}")
        failures = [status, fail_if(~jnp.isfinite(weights.sum()), Status.NOT_FINITE)]
        if not is_built_in(type(self)):
            failures.append(fail_if(jnp.any((weights != 0) & (moments.ones == 0)), Status.HOLDS_UNLISTED))
        status = first_failure(moments.status if self.uses_moments else 0, *failures)
        return Allocation(jnp.where(status == 0, weights, jnp.nan), status)


def solved(weights: Vector) -> Allocation:
    """Weights from a solve with the covariance, where NaN means that it was singular."""
    return Allocation(weights, fail_if(~jnp.isfinite(weights.sum()), Status.SINGULAR))


def _traced_requirements(rule: AbstractRule, n_assets: int) -> Requirements:
    """Whether a user's rule reads the scenarios or the holdings, as its trace shows."""
    vector = np.zeros(n_assets)
    undated = jax.tree.map(lambda leaf: vector if isinstance(leaf, Dated) else leaf, rule)

    def probe(rows: Returns, holdings: Vector, mean: Vector, cov: Matrix) -> Any:
        context = Context(mean[0], Rows(rows), CounterRng(jnp.uint64(0), mean.dtype), Position(holdings, mean))
        return undated.prepared(mean.dtype, n_assets).allocate(Moments(mean, Dense.of(cov), context=context))

    shapes = [(n_assets + 1000, n_assets), (n_assets,), (n_assets,), (n_assets, n_assets)]
    try:
        reads_rows, reads_holdings, *_ = arguments_read(probe, shapes)
    except Exception:
        # It may need the real sample's length or diagnostics. A true fault recurs when it is compiled.
        source = getattr(type(rule).allocate, "__code__", None)
        names = source.co_names if source else ("scenarios", "position")
        return Requirements(Needs.ROWS if "scenarios" in names else Needs.MOMENTS, holdings="position" in names)
    return Requirements(Needs.ROWS if reads_rows else Needs.MOMENTS, holdings=reads_holdings)
