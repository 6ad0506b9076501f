"""What happened to one strategy on one window, and its statistics."""

import dataclasses
from typing import Any

import numpy as np

from mcalloc.core.status import Status
from mcalloc.studies.backtesting.decisions import Decisions
from mcalloc.studies.backtesting.ledger import Accounts, after_costs


@dataclasses.dataclass(frozen=True)
class Path:
    rebalances: np.ndarray  # row numbers
    decisions: Decisions
    accounts: Accounts
    net: np.ndarray  # from the first rebalance. NaN after the path has ended, or if it never invests.
    ruined: bool
    scored: bool  # whether it has a return for every period

    @classmethod
    def of(cls, rebalances: np.ndarray, decisions: Decisions, accounts: Accounts, cost: float, drift: bool) -> "Path":
        net = after_costs(accounts.gross, cost * accounts.traded)
        ruined, invested = bool((net <= -1).any()), bool((decisions.status == 0).any())
        if ruined and drift:
            net[np.argmax(net <= -1) + 1 :] = np.nan
        return cls(
            rebalances,
            decisions,
            accounts,
            net if invested else net * np.nan,
            ruined,
            invested and not (ruined and drift),
        )

    @property
    def first(self) -> int:
        return int(self.rebalances[0])

    def wealth(self) -> np.ndarray:
        """The growth of 1, which stays at zero after ruin."""
        return np.cumprod(np.maximum(1 + self.net, 0))

    def drawdown(self) -> np.ndarray:
        wealth = self.wealth()
        return 1 - wealth / np.maximum(np.maximum.accumulate(wealth), 1)

    def statistics(self, risk_free: np.ndarray, per_year: float, risk_aversion: float) -> dict[str, Any]:
        status = self.decisions.status
        traded = status == 0
        net = self.net if self.scored else self.net * np.nan
        excess = net - risk_free[self.first :]
        reward, variance = excess.mean() * per_year, _variance(excess) * per_year
        alive = ~np.isnan(self.net)
        trades = self.rebalances[traded] - self.first
        return {
            "mean": net.mean() * per_year,
            "volatility": np.sqrt(_variance(net) * per_year),
            "sharpe": reward / np.sqrt(variance) if variance > 0 else np.nan,
            "turnover": _mean(self.accounts.traded[trades[alive[trades]][1:]]),
            "failures": int((~traded).sum()),
            "ruined": self.ruined,
            "max_drawdown": 1.0 if self.ruined else self.drawdown().max(),
            "certainty_equivalent": reward - risk_aversion / 2 * variance,
            "leverage": _mean(np.abs(self.decisions.weights).sum(axis=1)[traded]),
            "predicted_volatility": np.sqrt(_mean(self.decisions.variance[traded]) * per_year),
            "costs": (self.accounts.gross - net).mean() * per_year,
            "gaps": int((self.accounts.stranded - self.accounts.delisted)[alive].sum()),
            "delistings": int(self.accounts.delisted[alive].sum()),
            "reason": "; ".join(Status(code).message for code in sorted(set(status[~traded].tolist()))),
        }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _variance(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) if len(values) > 1 else np.nan
