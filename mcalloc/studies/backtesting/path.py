"""What happened to one strategy on one window, and its statistics."""

import dataclasses
from typing import Any

import numpy as np

from mcalloc.core.status import Status
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.trading.ledger import Accounts, Ledger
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
        traded = decisions.status == 0
        accounts, holdings = panel.accounts(ledger, rows[traded], decisions.weights[traded], int(rows[0]))
        return cls.of(rows, decisions, accounts, panel.drift, holdings, detail)

    @property
    def first(self) -> int:
        return int(self.rebalances[0])

    @property
    def in_cash(self) -> np.ndarray:
        """For each period, whether it holds nothing because its last rebalance had no answer."""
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
        traded, scored = status == 0, ~in_cash & self.scored
        net = self.net[scored]
        excess = net - risk_free[self.first :][scored]
        reward, variance = _mean(excess) * per_year, _variance(excess) * per_year
        alive = ~np.isnan(self.net)
        trades = self.rebalances[traded] - self.first
        reason = "; ".join(Status(code).message for code in sorted(set(status[~traded].tolist())))
        against = {}
        if benchmark is not None:
            active = net - benchmark[self.first :][scored]
            error = np.sqrt(_variance(active) * per_year)
            ratio = _mean(active) * per_year / error if error > 1e-12 else np.nan
            against = {"tracking_error": error, "information_ratio": ratio}
        return {
            "mean": _mean(net) * per_year,
            "volatility": np.sqrt(_variance(net) * per_year),
            "sharpe": reward / np.sqrt(variance) if variance > 0 else np.nan,
            **against,
            "turnover": _mean(self.accounts.traded[trades[alive[trades]][1:]]),
            "failures": int((~traded).sum()),
            "ruined": self.ruined,
            "max_drawdown": 1.0 if self.ruined else self.drawdown().max(),
            "certainty_equivalent": reward - risk_aversion / 2 * variance,
            "leverage": _mean(np.abs(self.decisions.weights).sum(axis=1)[traded]),
            "predicted_volatility": np.sqrt(_mean(self.decisions.variance[traded]) * per_year),
            "costs": _mean(self.accounts.gross[scored] - net) * per_year,
            "gaps": int(self.accounts.gaps[alive].sum()),
            "delistings": int(self.accounts.delisted[alive].sum()),
            "periods_in_cash": int(in_cash.sum()),
            "reason": f"{reason} ({self.detail})" if self.detail else reason,
        }


def _mean(values: np.ndarray) -> float:
    return float(values.sum() / len(values)) if len(values) else np.nan


def _variance(values: np.ndarray) -> float:
    deviations = values - _mean(values)
    return float(deviations @ deviations / (len(values) - 1)) if len(values) > 1 else np.nan
