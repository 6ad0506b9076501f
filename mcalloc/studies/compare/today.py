"""Each cell's decision after the last date."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcalloc.errors import EstimationError
from mcalloc.studies.backtesting.result import Backtest, Cell


class Today(NamedTuple):
    """`positions` has the columns strategy, window, asset, holding, weight, trade and risk_contribution."""

    positions: pd.DataFrame
    notes: dict[Cell, list[str]]

    def by_cell(self, column: str) -> pd.DataFrame:
        """Assets down, and a column for each strategy and window."""
        cells = pd.MultiIndex.from_tuples(list(self.notes), names=["strategy", "window"])
        values = self.positions[column].to_numpy().reshape(len(cells), -1).T
        return pd.DataFrame(values, pd.Index(self.positions["asset"][: len(values)]), cells)

    def of(self, cell: Cell) -> pd.DataFrame:
        chosen = (self.positions["strategy"] == cell[0]) & (self.positions["window"] == cell[1])
        return self.positions[chosen].drop(columns=["strategy", "window"])


def decide_today(backtest: Backtest, cells: list[Cell], assets: pd.Index, holdings: Any) -> Today:
    """From `holdings`, or else from each cell's own tested portfolio. A cell with no answer has NaN, and says why."""
    tables, notes = [], {}
    for name, window in cells:
        try:
            decision = backtest.next_rebalance(name, window, holdings)
            table, notes[name, window] = decision.summary(), decision.notes
        except EstimationError as error:
            table = pd.DataFrame({"asset": assets} | dict.fromkeys(("holding", "weight", "trade"), np.nan))
            table["risk_contribution"], notes[name, window] = np.nan, [f"There are no weights today: {error}."]
        tables.append(pd.DataFrame({"strategy": name, "window": window}, table.index).join(table))
    return Today(pd.concat(tables, ignore_index=True), notes)
