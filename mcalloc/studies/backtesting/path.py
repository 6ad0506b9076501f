"""What happened to one strategy on one window, and its statistics."""

import dataclasses
from typing import Any

import numpy as np

from mcalloc.core.status import Status
from mcalloc.studies.backtesting.panel import Panel, as_slice
from mcalloc.trading.ledger import Accounts, Ledger
from mcalloc.trading.performance import Record
from mcalloc.trading.walk import Decisions


@dataclasses.dataclass(frozen=True)
class Path:
    rebalances: np.ndarray  # row numbers
    decisions: Decisions
    accounts: Accounts
    net: np.ndarray  # from the first rebalance. NaN after the path has ended, or if it never invests.
    ruined: bool
    scored: bool  # whether it has a return for every period
    holdings: np.ndarray | None = None  # after the last period
    detail: str = ""

    @classmethod
    def of(
        cls,
        rebalances: np.ndarray,
        decisions: Decisions,
        accounts: Accounts,
        drift: bool,
        holdings: np.ndarray | None = None,
        detail: str = "",
    ) -> "Path":
        net = accounts.net
        ruined, invested = bool((net <= -1).any()), bool((decisions.status == 0).any())
        if ruined and drift:
            net[np.argmax(net <= -1) + 1 :] = np.nan
        if not invested:
            net[:] = np.nan
        return cls(rebalances, decisions, accounts, net, ruined, invested and not (ruined and drift), holdings, detail)

    @classmethod
    def settled(cls, panel: Panel, ledger: Ledger, rows: np.ndarray, decisions: Decisions, detail: str = "") -> "Path":
        """The path of decisions that are traded at the start of `rows`."""
        traded = as_slice(np.flatnonzero(decisions.status == 0))
        accounts, holdings = panel.accounts(ledger, rows[traded], decisions.weights[traded], int(rows[0]))
        return cls.of(rows, decisions, accounts, panel.drift, holdings, detail)

    @property
    def first(self) -> int:
        return int(self.rebalances[0])

    @property
    def in_cash(self) -> np.ndarray:
        """For each period, whether it holds nothing because its last rebalance had no answer."""
        if not self.decisions.status.any():
            return np.zeros(len(self.net), bool)
        spells = np.diff(self.rebalances, append=self.first + len(self.net))
        return np.repeat(self.decisions.status != 0, spells) & (self.accounts.exposure == 0)

    def wealth(self) -> np.ndarray:
        """The growth of 1, which stays at zero after ruin."""
        return np.cumprod(np.maximum(1 + self.net, 0))

    def drawdown(self) -> np.ndarray:
        wealth = self.wealth()
        return 1 - wealth / np.maximum(np.maximum.accumulate(wealth), 1)

    def statistics(
        self, risk_free: np.ndarray, per_year: float, risk_aversion: float, benchmark: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Time in cash for want of an answer is not low risk, so it is not scored. Series are by period."""
        status, in_cash = self.decisions.status, self.in_cash
        traded, alive = status == 0, ~np.isnan(self.net)
        turned = np.zeros(len(self.net), bool)
        turned[self.rebalances[traded][1:] - self.first] = True
        record = Record(
            self.net,
            self.accounts.gross,
            self.accounts.traded,
            scored=~in_cash & self.scored,
            turned=turned & alive,
            ruined=np.bool_(self.ruined),
            max_drawdown=self.drawdown().max(),
            leverage=np.einsum("da->d", np.abs(self.decisions.weights)),
            variance=self.decisions.variance,
            succeeded=traded,
            failed=~traded,
        )
        against = None if benchmark is None else benchmark[self.first :]
        measures = record.measures(risk_free[self.first :], against, per_year, risk_aversion)
        reason = "; ".join(Status(code).message for code in sorted(set(status[~traded].tolist())))
        return {
            **{name: value.item() for name, value in measures.items()},
            "gaps": int(self.accounts.gaps[alive].sum()),
            "delistings": int(self.accounts.delisted[alive].sum()),
            "periods_in_cash": int(in_cash.sum()),
            "reason": f"{reason} ({self.detail})" if self.detail else reason,
        }
