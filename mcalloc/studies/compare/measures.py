"""What a committee asks of a track record, beyond the backtest's own summary."""

from typing import Any

import numpy as np
import pandas as pd

from mcalloc.studies.backtesting.result import Backtest

_MOST_MOVES = 10


def compound_return(returns: pd.Series, per_year: float) -> float:
    """The steady yearly return that gives the same final wealth."""
    if returns.isna().all():
        return np.nan
    if (returns <= -1).any():
        return -1.0
    return float(np.expm1(np.log1p(returns).mean() * per_year))


def track_record(returns: pd.Series, backtest: Backtest, tracked: pd.Series | None = None) -> dict[str, float]:
    """Annualised figures for any returns on the backtest's dates, so that several can be set on the same dates."""
    per_year, rates = backtest._per_year(), pd.Series(backtest.risk_free, backtest._dates)
    excess = returns - rates.loc[returns.index]
    active = {} if tracked is None else {"tracking_error": (returns - tracked).std() * per_year**0.5}
    return {
        "compound_return": compound_return(returns, per_year),
        "volatility": returns.std() * per_year**0.5,
        "sharpe": excess.mean() / excess.std() * per_year**0.5 if excess.std() > 0 else np.nan,
        "max_drawdown": drawdown(returns).max(),
        **active,
    }


def benchmark_returns(backtest: Backtest, window: Any) -> pd.Series:
    return pd.Series(backtest._benchmarks[window], backtest._dates).dropna()


def wealth(returns: pd.Series) -> pd.Series:
    return (1 + returns).clip(lower=0).cumprod()


def drawdown(returns: pd.Series) -> pd.Series:
    return 1 - wealth(returns) / wealth(returns).cummax().clip(lower=1)


def calendar_years(returns: pd.Series) -> pd.Series:
    return (1 + returns).clip(lower=0).groupby(returns.index.year).prod(min_count=1) - 1


def concentration(weights: pd.DataFrame) -> dict[str, Any]:
    """The largest position ever taken, and the average effective number of assets, (Σ|w|)² / Σw²."""
    sizes = np.nan_to_num(np.abs(weights.to_numpy()))
    invested = sizes[sizes.any(axis=1)]
    if not len(invested):
        return {"largest_weight": np.nan, "largest_asset": "", "largest_date": None, "effective_assets": np.nan}
    row, column = np.unravel_index(sizes.argmax(), sizes.shape)
    return {
        "largest_weight": weights.iat[row, column],
        "largest_asset": weights.columns[column],
        "largest_date": weights.index[row],
        "effective_assets": (invested.sum(axis=1) ** 2 / (invested**2).sum(axis=1)).mean(),
    }


def largest_moves(returns: pd.DataFrame) -> pd.DataFrame:
    """By the size of the log return, so that a halving ranks with a doubling."""
    values = returns.to_numpy().ravel()
    sizes = np.nan_to_num(np.abs(np.log(np.maximum(1 + values, 1e-12))))
    count = min(_MOST_MOVES, int(np.count_nonzero(sizes)))
    largest = np.argpartition(-sizes, count - 1)[:count]
    largest = largest[np.argsort(-sizes[largest], kind="stable")]
    rows, columns = np.divmod(largest, returns.shape[1])
    return pd.DataFrame({"asset": returns.columns[columns], "date": returns.index[rows], "return": values[largest]})
