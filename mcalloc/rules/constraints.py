"""Limits on weights as users write them. Every optimising rule takes these keywords, declared here alone."""

import copy
import inspect
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mcalloc.core.arrays import SMALL, Parameter, Scalar, Vector, is_traced, safe_divide
from mcalloc.core.component import Component
from mcalloc.core.labels import Dated
from mcalloc.core.settings import array_setting, check_length, is_known, require_kind, scalar_setting
from mcalloc.errors import InputError, option
from mcalloc.estimators.moments import Moments
from mcalloc.rules.feasibility import KnownLimits
from mcalloc.rules.limits import Limits
from mcalloc.rules.settings import bound_sides, budget_range, not_negative, shares_setting


class Group(Component):
    """Limits on the summed weight of some assets.

    Args:
        members: asset names as in the data's columns, or positions if it has none; or a `Dated` frame that
            holds 1 while an asset is a member.
        lower: the least that their weights may sum to.
        upper: the most.

    Example:
        `MinVariance(groups={"energy": Group(["XOM", "CVX"], upper=0.2)})`
    """

    members: Parameter
    lower: Parameter
    upper: Parameter

    def __init__(self, members: Iterable[Hashable] | Dated, lower: Any = None, upper: Any = None) -> None:
        members = members.tolist() if isinstance(members, np.ndarray) else members
        if isinstance(members, Dated):
            self.members = array_setting(members, "a group", default=0.0)
        elif names := dict.fromkeys([members] if isinstance(members, str) else members, 1.0):
            self.members = array_setting(names, "a group", default=0.0)
        else:
            raise InputError("a group needs at least one asset")
        self.lower = np.float64(-np.inf) if lower is None else scalar_setting(lower, "a group's lower limit")
        self.upper = np.float64(np.inf) if upper is None else scalar_setting(upper, "a group's upper limit")


class Constraints(Component):
    """Everything that an optimising rule may be held to. A setting by asset may be `Dated`.

    Args:
        bounds: `(lower, upper)`, each `None`, a number, a sequence or a mapping by asset; or a pair for each asset.
        groups: `Group`s, in a list or by name.
        max_leverage: a limit on Σ|w|.
        turnover_penalty: what each unit of Σ|w − holdings| costs the objective.
        budget: what the weights sum to: a number, a range `(lower, upper)`, or `None`. The rest is cash.
        max_turnover: a limit on Σ|w − holdings|. The first purchase is free of it.
        benchmark: weights or market values by asset. Risk is then tracking error, and return is active return.
        active_bounds: limits on w − benchmark, written like `bounds`, or one number for both sides.

    Example:
        `MeanVariance(10, bounds=(0, None), benchmark=index_weights, active_bounds=0.02, max_turnover=0.1)`
    """

    lower: Parameter | None
    upper: Parameter | None
    groups: tuple[Group, ...]
    group_names: tuple[Hashable, ...] = eqx.field(static=True)
    max_leverage: Parameter | None
    turnover_penalty: Parameter | None
    budget: tuple[Parameter, Parameter]  # the least and the most that the weights may sum to
    max_turnover: Parameter | None
    benchmark: Parameter | None
    active_lower: Parameter | None
    active_upper: Parameter | None

    def __init__(
        self,
        bounds: Any = None,
        groups: Any = None,
        max_leverage: Any = None,
        turnover_penalty: Any = None,
        *,
        budget: Any = 1,
        max_turnover: Any = None,
        benchmark: Any = None,
        active_bounds: Any = None,
    ) -> None:
        self.lower, self.upper = bound_sides(bounds, "bound")
        named = (
            groups
            if isinstance(groups, Mapping)
            else dict(enumerate([groups] if isinstance(groups, Group) else groups or ()))
        )
        self.groups = tuple(
            require_kind(g, Group, "each group", 'Group(["A", "B"], upper=0.3)') for g in named.values()
        )
        self.group_names = tuple(named)
        self.max_leverage = None if max_leverage is None else scalar_setting(max_leverage, "max_leverage")
        self.turnover_penalty = not_negative(turnover_penalty, "turnover_penalty")
        self.budget = budget_range(budget)
        self.max_turnover = not_negative(max_turnover, "max_turnover")
        self.benchmark = None if benchmark is None else shares_setting(benchmark, "the benchmark", signed=True)
        if active_bounds is not None and benchmark is None:
            message = f"active bounds are measured from a benchmark: give its weights with {option('benchmark')}"
            raise InputError(message, option="benchmark")
        if isinstance(active_bounds, int | float | np.number) or getattr(active_bounds, "shape", None) == ():
            width = not_negative(active_bounds, "active_bounds")
            active_bounds = -width, width
        self.active_lower, self.active_upper = bound_sides(active_bounds, "active bound")

    @classmethod
    def of(cls, bounds: Any = None, **keywords: Any) -> "Constraints | None":
        """The constraints in a rule's keywords, or `None` if each has its default."""
        if unknown := [name for name in keywords if name not in _KEYWORDS]:
            raise InputError(f"{unknown[0]!r} is not a constraint. They are: {', '.join(_KEYWORDS)}", option=unknown[0])
        budget = keywords.get("budget", 1)
        others = [bounds, *(value for name, value in keywords.items() if name != "budget")]
        if isinstance(budget, int | float | np.number) and budget == 1 and all(value is None for value in others):
            return None
        return cls(bounds, **keywords)

    @property
    def reads_holdings(self) -> bool:
        return self.turnover_penalty is not None or self.max_turnover is not None

    @property
    def has_closed_form(self) -> bool:
        """Whether there is only a budget and a benchmark."""
        unbounded = self.lower is None and self.active_lower is None and self.max_leverage is None
        return unbounded and not self.groups and not self.reads_holdings

    def limits(self, moments: Moments) -> Limits:
        """The constraints on the assets listed now, from the position in `moments`. Traceable."""
        ones, benchmark = moments.ones, self.benchmark_weights(moments.ones)
        self._check_lengths(list(range(len(ones))))  # a rule called on bare arrays has not been bound
        unlimited = jnp.full_like(ones, jnp.inf)
        lower = -unlimited if self.lower is None else self.lower
        upper = unlimited if self.upper is None else self.upper
        if benchmark is not None and self.active_lower is not None and self.active_upper is not None:
            lower = jnp.maximum(lower, benchmark + self.active_lower)
            upper = jnp.minimum(upper, benchmark + self.active_upper)
        if self.max_leverage is not None:
            # No room for a short sale: saying so keeps rounding from leaving one of 1e-17.
            lower = jnp.where(self.max_leverage <= self.budget[0], jnp.maximum(lower, 0), lower)
        rows = [(ones, *self.budget), *((group.members * ones, group.lower, group.upper) for group in self.groups)]
        holdings = penalty = cap = None
        if self.reads_holdings and moments.position is not None:
            # The first purchase is not turnover, but leaving cash that the rule chose to hold is.
            chose_cash = jnp.all(moments.position.last_weights == 0) & (self.budget[0] <= 0) & (self.budget[1] >= 0)
            invested = jnp.any(moments.position.holdings != 0) | chose_cash
            holdings = moments.position.holdings * ones
            penalty = None if self.turnover_penalty is None else jnp.where(invested, self.turnover_penalty, 0)
            forced_sales = jnp.abs(moments.position.holdings - holdings).sum()
            cap = None if self.max_turnover is None else jnp.where(invested, self.max_turnover - forced_sales, jnp.inf)
        matrix, floors, ceilings = (jnp.stack(part) for part in zip(*rows, strict=True))
        lower, upper = jnp.where(ones > 0, lower, 0), jnp.where(ones > 0, upper, 0)
        leverage = None if self.max_leverage is None else jnp.asarray(self.max_leverage)
        return Limits(lower, upper, matrix, floors, ceilings, leverage, holdings, penalty, cap, benchmark)

    def benchmark_weights(self, ones: Vector) -> Vector | None:
        """The benchmark on the listed assets, rescaled to sum to 1. NaN if it holds none of them."""
        if self.benchmark is None:
            return None
        check_length(self.benchmark, "the benchmark", list(range(len(ones))))
        listed = jnp.where(ones > 0, self.benchmark, 0)
        return safe_divide(listed, listed.sum(), otherwise=jnp.nan)

    def check(self, assets: list[Hashable]) -> None:
        """Refuse what is known to be infeasible. Dated and traced settings can only fail later, with a status."""
        self._check_lengths(assets)

        def known(value: Any, otherwise: Any) -> Any:
            return value if value is not None and is_known(value) else otherwise

        unlimited = np.full(len(assets), np.inf)
        lower, upper = (
            np.maximum(-unlimited, known(self.lower, -np.inf)),
            np.minimum(unlimited, known(self.upper, np.inf)),
        )
        bounds = "bounds"
        if self.active_lower is not None and (benchmark := known(self.benchmark, None)) is not None:
            lower = np.maximum(lower, benchmark / benchmark.sum() + known(self.active_lower, -np.inf))
            upper = np.minimum(upper, benchmark / benchmark.sum() + known(self.active_upper, np.inf))
            bounds = "bounds (with the active bounds)"
        named = zip(self.group_names, self.groups, strict=True)
        groups = {name: (group.members, group.lower, group.upper) for name, group in named if is_known(group)}
        budget, leverage = known(self.budget, (-np.inf, np.inf)), known(self.max_leverage, None)
        KnownLimits(assets, lower, upper, groups, leverage, budget, bounds).refuse_if_infeasible()

    def canonical(self, n_assets: int) -> "Constraints":
        """With a bound for each asset, no names, and idle groups that round the number of rows up."""
        if self.has_closed_form:
            return self
        idle = range(len(self.groups), _group_slots(len(self.groups), n_assets))
        groups = self.groups + tuple(_replaced(Group([0]), members=np.zeros(n_assets)) for _ in idle)
        sides = {"lower": -np.inf if self.lower is None else self.lower}
        sides |= {"upper": np.inf if self.upper is None else self.upper}
        if self.active_lower is not None:
            sides |= {"active_lower": self.active_lower, "active_upper": self.active_upper}
        by_asset = {name: _by_asset(side, n_assets) for name, side in sides.items()}
        return _replaced(self, groups=groups, group_names=tuple(range(len(groups))), **by_asset)

    def _check_lengths(self, assets: list[Hashable]) -> None:
        settings = {
            "the lower bound": self.lower,
            "the upper bound": self.upper,
            "the lower active bound": self.active_lower,
            "the upper active bound": self.active_upper,
            "the benchmark": self.benchmark,
        }
        for name, value in settings.items():
            if value is not None:
                check_length(value, name, assets)


_KEYWORDS = list(inspect.signature(Constraints.__init__).parameters)[1:]


def with_cap_scaled[Block: Component](block: Block, factor: Scalar) -> Block:
    """A copy with every turnover cap inside it multiplied by `factor`."""

    def scaled(part: Any) -> Any:
        capped = isinstance(part, Constraints) and part.max_turnover is not None
        return _replaced(part, max_turnover=factor * part.max_turnover) if capped else part

    return jax.tree.map(scaled, block, is_leaf=lambda part: isinstance(part, Constraints))


def _replaced[Block: Component](block: Block, **fields: Any) -> Block:
    changed = copy.copy(block)
    vars(changed).update(fields)
    return changed


def _group_slots(n_groups: int, n_assets: int) -> int:
    """Idle rows let similar numbers of groups share a kernel. Beside a tiny solve they would cost too much."""
    return n_groups if n_assets <= SMALL else -(-n_groups // 4) * 4


def _by_asset(value: Any, n_assets: int) -> Parameter:
    if np.shape(value):
        return value
    return jnp.full(n_assets, value) if is_traced(value) else np.full(n_assets, value)
