"""From today's holdings to a trade list."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.core.component import is_built_in
from mcalloc.core.labels import ByName
from mcalloc.core.settings import array_setting, whole_number
from mcalloc.core.status import Status
from mcalloc.core.words import named
from mcalloc.errors import EstimationError, InputError
from mcalloc.rules.constraints import Constraints
from mcalloc.strategy import Strategy
from mcalloc.studies import charts
from mcalloc.studies.backtesting.cautions import input_notes
from mcalloc.studies.backtesting.coverage import left_out_notes
from mcalloc.studies.backtesting.eligibility import Barred
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.strategies import AnyStrategy, bound_strategy, decide
from mcalloc.studies.backtesting.timetable import Timetable
from mcalloc.studies.result import Result

# How far holdings may be from a full investment, as drift, rounding and a little cash leave them.
_LOOSE_CASH = 0.05
_MOST_EXPOSURE = 20
_MOST_BARS = 30


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Rebalance(Result):
    """All are by asset, and shares of wealth, but `risk_contributions` are shares of the predicted variance."""

    holdings: Any
    weights: Any
    risk_contributions: Any
    notes: list[str]

    @property
    def trades(self) -> Any:
        return self.weights - self.holdings

    @property
    def turnover(self) -> float:
        """Σ|Δw|."""
        return float(np.abs(self.trades).sum())

    def summary(self) -> pd.DataFrame:
        """Columns: asset, holding, weight, trade, risk_contribution."""
        columns = {"holding": self.holdings, "weight": self.weights, "trade": self.trades}
        return pd.DataFrame(columns | {"risk_contribution": self.risk_contributions}).reset_index(names="asset")

    @property
    def caption(self) -> str:
        return " ".join([f"Turnover {self.turnover:.1%}.", *self.notes])

    def plot(self, ax: Any = None) -> Any:
        """Holdings and weights, for the largest trades."""
        table = self.summary().set_index("asset").sort_values("trade", key=abs, ascending=False).head(_MOST_BARS)
        return charts.bars(100 * table[["holding", "weight"]], ax, axis_label="share of wealth (%)")


def rebalance(
    returns: Any,
    strategy: Any,
    holdings: Any,
    *,
    window: int | str | None = None,
    min_history: int | None = None,
    risk_free: Any = 0,
    universe: Any = None,
    seed: int = 0,
) -> Rebalance:
    """Today's decision from what is held: the one that `backtest` would make after the last period.

    Args:
        returns: simple returns as fractions, oldest first, with NaN where there is no price.
        strategy: a `Strategy`, an `External` or a frame of target weights.
        holdings: shares of wealth, as a Series or dict by asset, or a sequence. Assets left out are not held.
        window: the periods to estimate from, or "expanding" with `min_history`. By default, all of them.
        risk_free, universe, seed: as in `backtest`.

    Example:
        `rebalance(returns, Strategy(MinVariance(max_turnover=0.2)), {"A": 0.6, "B": 0.4}, window=120).trades`
    """
    panel = Panel.of(returns, risk_free=risk_free, universe=universe, seed=seed)
    n_periods, expanding = len(panel.table.dates), window == "expanding"
    if expanding and min_history is None:
        raise InputError("an expanding window needs min_history=, the least record that an asset must have")
    length = whole_number((min_history if expanding else window) or n_periods, "window", least=2, most=n_periods)
    bound = bound_strategy(strategy, "strategy", panel.table.names)
    held = checked_holdings(holdings, panel.table.names, bound)
    return next_rebalance(panel, bound, Timetable(np.array([n_periods], np.int32), length, expanding), held)


def next_rebalance(panel: Panel, strategy: AnyStrategy, timetable: Timetable, holdings: np.ndarray) -> Rebalance:
    table = panel.table
    schedule, (barred,) = panel.schedule(timetable._replace(stops=np.array([len(table.dates)], np.int32)))
    (decided,) = decide([(strategy, schedule)], panel, panel.ledger(len(table.dates)), holdings)
    (weights,), _, (status,) = decided.decisions
    if status:
        raise EstimationError(Status(status).message + (f" ({decided.detail})" if decided.detail else ""))
    names = table.assets.to_numpy()
    notes = input_notes(panel, [strategy], len(table.dates))
    notes += left_out_notes(names, np.where(weights == 0, barred, Barred.NO))
    if (closed := np.isnan(table.values[-1]) & (weights != holdings)).any():
        notes.append(f"These have no current price, so their trades must wait for one: {named(names[closed])}.")
        if stuck := holdings[closed & (barred != Barred.NO) & (weights == 0)].sum():
            notes.append(
                f"The other trades spend the {stuck:.1%} of wealth in those that are left out, "
                "whose sale no turnover cap or penalty counts."
            )
    risks = weights * decided.marginal_risk
    shares = risks / risks.sum() if risks.sum() > 0 else np.zeros_like(risks)
    return Rebalance(table.vector(holdings), table.vector(weights), table.vector(shares), notes)


def checked_holdings(holdings: Any, assets: Sequence[Any], strategy: AnyStrategy) -> np.ndarray:
    """Holdings are all cash, or sum to about what the strategy's weights do."""
    by_name = isinstance(holdings, Mapping | pd.Series)
    held = array_setting(holdings, "holdings", default=0.0 if by_name else None)
    try:
        held = held.ordered(assets) if isinstance(held, ByName) else held
    except InputError as error:
        raise InputError(f"holdings: {error}", option="holdings") from None
    if held.shape != (len(assets),) or not np.isfinite(held).all():
        raise InputError(f"holdings must be {len(assets)} finite numbers, one for each asset", option="holdings")
    if held.any() and abs(held.sum() - 1) > (_LOOSE_CASH if _is_fully_invested(strategy) else _MOST_EXPOSURE):
        raise InputError(
            f"holdings sum to {held.sum():g}, where shares of wealth should sum to about 1: divide money or percent by "
            "the total wealth, and name every asset that is held",
            option="holdings",
        )
    return np.array(held)


def _is_fully_invested(strategy: AnyStrategy) -> bool:
    if not isinstance(strategy, Strategy):
        return False
    parts = strategy.rule.parts()
    budgets = [part.budget for part in parts if isinstance(part, Constraints)]
    holds_cash = any(getattr(part, "holds_cash", False) or not is_built_in(type(part)) for part in parts)
    return not holds_cash and all(budget == (1, 1) for budget in budgets)
