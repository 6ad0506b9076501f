"""A market whose risk moves: DCC-GARCH (Engle 2002) with Student-t shocks."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from mcalloc.core.arrays import Integer, Matrix, Parameter, Returns, Vector, diagonal, entry, outer, repeat, with_entry
from mcalloc.core.labels import ByName, bare, is_by_name, names_of, shown
from mcalloc.core.rng import Rng
from mcalloc.core.settings import array_setting, check_length, is_known, mean_and_cov, scalar_setting
from mcalloc.errors import InputError
from mcalloc.estimators.base import AbstractEstimator
from mcalloc.estimators.moments import Moments
from mcalloc.linalg import cholesky
from mcalloc.markets.base import prepared
from mcalloc.markets.built_in import AbstractMomentMarket, fitting
from mcalloc.markets.student_t import student_t_scales
from mcalloc.markets.world import Count, MovingWorld, World, normal_rows
from mcalloc.sample import rows_per_chunk

# Rows that are thrown away, so that a path starts in a calm spell or a storm as often as it is later in one.
_BURN_IN = 128


class GarchState(NamedTuple):
    variances: Vector
    q: Matrix  # the correlations, before scaling to a unit diagonal


class GarchWorld(MovingWorld):
    market: "GarchMarket"
    state: GarchState
    mean: Vector

    def _advance(self, rng: Rng, first: Count, count: int, steps: Count, state: GarchState) -> tuple[Returns, Any]:
        """Noise for `count` rows is drawn at once, and the first `steps` of them are taken."""
        market, (levels, target) = self.market, self.market.long_run_state()
        scales = student_t_scales(rng.fold(0), first, count, market.dof)
        shocks = scales[:, None] * normal_rows(rng.fold(1), first, count, len(self.mean))
        omega, anchor = (1 - market._alpha - market._beta) * levels, (1 - market.a - market.b) * target

        def step(index: Integer, carry: tuple[Returns, GarchState]) -> tuple[Returns, GarchState]:
            rows, (variances, q) = carry
            z = cholesky(q) @ entry(shocks, index) / jnp.sqrt(diagonal(q))
            after = GarchState(
                omega + (market._alpha * z**2 + market._beta) * variances,
                anchor + market.a * outer(z, z) + market.b * q,
            )
            return with_entry(rows, index, self.mean + jnp.sqrt(variances) * z), after

        return repeat(steps, step, (jnp.zeros_like(shocks), state))

    def rows(self, rng: Rng, first: Count, count: int, state: GarchState) -> tuple[Returns, GarchState]:
        return self._advance(rng, first, count, count, state)

    def state_after(self, rng: Rng, n_obs: Count) -> GarchState:
        chunk = rows_per_chunk(len(self.mean))

        def advance(index: Integer, state: GarchState) -> GarchState:
            return self._advance(rng, index * chunk, chunk, jnp.minimum(n_obs - index * chunk, chunk), state)[1]

        return repeat((n_obs + chunk - 1) // chunk, advance, self.state)

    def truth_at(self, state: GarchState) -> Moments:
        scales = jnp.sqrt(state.variances / diagonal(state.q))
        return Moments.of(self.mean, state.q * outer(scales, scales))


class GarchMarket(AbstractMomentMarket):
    """Volatilities and correlations that cluster, and fat tails. The truth is that of the next row.

    Each variance follows hₜ = ω + α e²ₜ₋₁ + β hₜ₋₁, and the correlations are those of
    Qₜ = (1 − a − b) R + a zₜ₋₁zₜ₋₁' + b Qₜ₋₁, where z = e / √h is multivariate Student-t.

    Args:
        mean, origin, history: as for `GaussianMarket`.
        cov: what the covariance reverts to. It sets ω and R.
        alpha, beta: a number, or one for each asset, with α + β < 1.
        a, b: the same for the correlations, with a + b < 1.
        dof: the shocks' degrees of freedom, above 2.

    Example:
        `GarchMarket.fit(daily_returns)`, or `GarchMarket(mean, cov, alpha=0.08, beta=0.9, a=0.02, b=0.96, dof=8)`.
    """

    _alpha: Parameter
    _beta: Parameter
    a: Parameter
    b: Parameter
    dof: Parameter
    log_likelihood: Parameter

    def __init__(
        self,
        mean: Any,
        cov: Any,
        alpha: Any,
        beta: Any,
        a: Any = 0.0,
        b: Any = 0.0,
        dof: Any = 8.0,
        *,
        origin: str = "as given",
        history: Any = None,
        log_likelihood: Any = None,
    ) -> None:
        self._mean, self._cov = mean_and_cov(mean, cov, "market")
        assets = names_of(self._mean) or range(len(bare(self._mean)))
        self._alpha, self._beta = _by_asset(alpha, "alpha", assets), _by_asset(beta, "beta", assets)
        self.a, self.b = scalar_setting(a, "a", within=(0, 1)), scalar_setting(b, "b", within=(0, 1))
        for name, persistence in (("alpha + beta", self._alpha + self._beta), ("a + b", self.a + self.b)):
            if is_known(persistence) and np.max(persistence) >= 1:
                raise InputError(f"{name} must be under 1 for the market to be stationary, not {np.max(persistence):g}")
        self.dof = scalar_setting(dof, "for the covariance to exist, dof", above=2)
        self.origin, self.history, self.log_likelihood = origin, history, log_likelihood

    @classmethod
    def fit(cls, returns: Any, target: AbstractEstimator | None = None, dof: float | None = None) -> "GarchMarket":
        """A market like this history, by the `DCC(target)` estimator, with `GaussianMarket.fit`'s means.

        Each variance reverts to the history's own. `log_likelihood` holds each asset's maximum, which allows
        α + β up to 1; the market scales down a sum above 0.995, and its description says for which assets.

        Args:
            returns: (T, N) returns without gaps, best daily or weekly.
            target: the estimator of the long-run correlations.
            dof: the shocks' degrees of freedom; by default, by maximum likelihood.
        """
        return cls(**fitting().fit_dcc(returns, target, dof))

    @property
    def alpha(self) -> Any:
        return self._labelled(self._alpha)

    @property
    def beta(self) -> Any:
        return self._labelled(self._beta)

    @property
    def omega(self) -> Any:
        return self._labelled((1 - self._alpha - self._beta) * bare(self._cov).diagonal())

    def _labelled(self, values: Parameter) -> Any:
        assets = names_of(self._mean)
        return shown(ByName(values, assets)) if assets else values

    @property
    def summary(self) -> str:
        return f"DCC-GARCH with Student-t shocks of {self.dof:.3g} degrees of freedom, {self.origin}"

    def _host_only(self) -> dict[str, Any]:
        return super()._host_only() | {"log_likelihood": None}

    def long_run_state(self) -> GarchState:
        variances = diagonal(self._cov)
        return GarchState(variances, self._cov / jnp.sqrt(outer(variances, variances)))

    def world(self, rng: Rng) -> World:
        return self._at(self._burnt_in(rng))

    def _at(self, state: GarchState) -> GarchWorld:
        return GarchWorld(market=self, state=state, mean=jnp.asarray(bare(self._mean)))

    def _burnt_in(self, rng: Rng) -> GarchState:
        return self._at(self.long_run_state()).state_after(rng, _BURN_IN)

    def init(self, key: PRNGKeyArray) -> GarchState:
        market, rng = prepared(self, key)
        return market._burnt_in(rng)

    def step(self, key: PRNGKeyArray, state: GarchState) -> tuple[GarchState, Vector]:
        market, rng = prepared(self, key)
        rows, state = market._at(state).rows(rng, 0, 1, state)
        return state, rows[0]

    def truth(self, state: GarchState) -> tuple[Vector, Matrix]:
        truth = self._at(state).truth()
        return truth.mean, truth.cov


def _by_asset(value: Any, name: str, assets: Any) -> Parameter:
    stored = array_setting(value, name)
    stored = stored.ordered(assets) if is_by_name(stored) else stored
    check_length(stored, name, list(assets))
    if is_known(stored) and np.min(stored) < 0:
        raise InputError(f"{name} must not be negative")
    return stored * np.ones(len(assets))
