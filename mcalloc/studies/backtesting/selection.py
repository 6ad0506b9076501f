"""Choosing among the cells of a backtest without hindsight, and measuring what hindsight adds."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from mcalloc import engine
from mcalloc.core.settings import whole_number
from mcalloc.errors import EstimationError, InputError
from mcalloc.studies import charts
from mcalloc.studies.arguments import key_of
from mcalloc.studies.backtesting.inference import LEAST_PERIODS, MEASURES, Measure
from mcalloc.studies.backtesting.path import Path
from mcalloc.studies.backtesting.record import Record, cell_table, figure, merit, named, starts_in_time
from mcalloc.studies.backtesting.tracking import benchmark_returns, contest, is_benchmark, measured
from mcalloc.studies.result import Result

if TYPE_CHECKING:
    from mcalloc.studies.backtesting.result import Backtest, Cell

BEST = {"sharpe": "highest Sharpe ratio", "volatility": "lowest volatility", "tracking_error": "lowest tracking error"}
_MOST_BLOCKS = 20  # which makes 184,756 splits
_FLOATS_IN_CACHE = 2**16


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class WalkForward(Result):
    """One portfolio that follows whichever cell had done best. `choices` has a row for each date of choosing."""

    by: Measure
    choices: pd.DataFrame
    _backtest: Backtest
    _path: Path
    _hindsight: Cell | None  # the best cell over the same dates

    def returns(self) -> pd.Series:
        """Returns after costs, those of switching included."""
        return pd.Series(self._path.net, self._backtest._dates[self._path.first :], name="walk-forward", copy=True)

    def summary(self, risk_aversion: float = 1.0) -> pd.DataFrame:
        """One row: a backtest's statistics, the switches, and the best cell in hindsight on the same dates."""
        backtest, cells = self._backtest, self.choices[["strategy", "window"]].to_numpy()
        row = self._path.statistics(backtest.risk_free, backtest._per_year(), risk_aversion)
        del row["predicted_volatility"], row["reason"]
        best = np.nan
        if self._hindsight is not None:
            record = Record(backtest, [self._hindsight], self._path.first, self._best()[:, None], [])
            best = measured(record, self.by).annualised(self.by)[0]
        name, window = self._hindsight or (None, None)
        row |= {
            "switches": int((cells[1:] != cells[:-1]).any(axis=1).sum()),
            "hindsight_strategy": name,
            "hindsight_window": window,
            f"hindsight_{self.by}": best,
        }
        return pd.DataFrame([row])

    @property
    def caption(self) -> str:
        return f"At each of {len(self.choices)} dates, the cell with the {BEST[self.by]} until then."

    def plot(self, ax: Any = None) -> Any:
        """The growth of 1, beside that of the best cell in hindsight."""
        returns = {"walk-forward": self._path.net}
        if self._hindsight is not None:
            returns[f"best in hindsight: {named(self._backtest, [self._hindsight])}"] = self._best()
        dates = self.returns().index
        dates = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
        table = pd.concat(
            pd.DataFrame({"date": dates, "wealth": np.cumprod(np.maximum(1 + net, 0)), "line": name})
            for name, net in returns.items()
        )
        return charts.lines(table, "date", "wealth", "line", ax, log="y", labels=("", "wealth"))

    def _best(self) -> np.ndarray:
        assert self._hindsight is not None
        return self._backtest._paths[self._hindsight].net[-len(self._path.net) :]


def walk_forward(backtest: Backtest, by: Measure, lookback: int | None, every: int | None) -> WalkForward:
    key_of(by, MEASURES, "by")
    every = max(round(backtest._per_year()), 1) if every is None else whole_number(every, "every")
    lookback = None if lookback is None else whole_number(lookback, "lookback", least=2)
    cells, paths, history = list(backtest._paths), list(backtest._paths.values()), _History(backtest, by)
    calendar, lag, n_rows = (
        max(paths, key=lambda path: path.first).rebalances,
        backtest._panel.lag,
        len(backtest._dates),
    )

    # A choice waits for a rebalance, and reads what was known when that rebalance was decided.
    warm_up = lookback or max(every, LEAST_PERIODS)
    due = np.searchsorted(calendar, np.arange(history.first + warm_up + lag, n_rows, every))
    choices = {}
    for row in calendar[np.unique(due[due < len(calendar)])]:
        start = row - lag - lookback if lookback else history.first
        if best := history.best(start, row - lag, min(warm_up, LEAST_PERIODS)):
            choices[row] = best
    if not choices:
        raise EstimationError(
            f"there is no date to choose at: that takes a rebalance with {warm_up} invested periods behind it, and the "
            f"record has {n_rows - history.first} periods in all. Lower lookback, or shorten the windows",
            option="lookback",
        )

    rows, targets = [], []
    for (start, stop), (number, _) in zip(itertools.pairwise([*choices, n_rows]), choices.values(), strict=True):
        held = slice(*np.searchsorted(paths[number].rebalances, [start, stop]))
        rows.append(paths[number].rebalances[held])
        targets.append(paths[number].decisions.weights[held])
    if not sum(map(len, rows)):
        raise EstimationError("the chosen cell never rebalances again: lower lookback", option="lookback")
    path = backtest.account_for(np.concatenate(rows), np.concatenate(targets))
    numbers, figures = zip(*choices.values(), strict=True)
    table = cell_table(backtest, [cells[n] for n in numbers], **{by: np.array(figures) * backtest._per_year() ** 0.5})
    hindsight = history.best(path.first, n_rows, n_rows)
    whole = hindsight is not None and history.since[-1, hindsight[0]] <= path.first
    table = table.set_axis(backtest._dates[list(choices)])
    return WalkForward(by, table, backtest, path, cells[hindsight[0]] if hindsight and whole else None)


class _History:
    """Running totals for every cell. One that is ruined later, or falls into cash, can be chosen until it does."""

    def __init__(self, backtest: Backtest, by: Measure) -> None:
        paths = backtest._paths.values()
        self.by, self.first = by, max(path.first for path in paths)
        returns = np.full((len(backtest._dates) - self.first + 1, len(paths)), np.nan)
        for column, path in enumerate(paths):
            returns[1:, column] = np.where(path.in_cash | (path.net <= -1), np.nan, path.net)[self.first - path.first :]
        if by == "sharpe":
            returns[1:] -= backtest.risk_free[self.first :, None]
        elif by == "tracking_error":
            returns[1:] -= benchmark_returns(backtest, list(backtest._paths), self.first)
            returns[:, is_benchmark(returns)] = np.nan
        # Row t covers the returns before row `first + t`. `since` is where each unbroken run of them began.
        rows = self.first + np.arange(len(returns), dtype=np.int32)[:, None]
        self.since = np.maximum.accumulate(np.where(np.isnan(returns), rows, 0))
        np.nan_to_num(returns, copy=False)
        self.sums, self.squares = np.cumsum(returns, axis=0), np.cumsum(returns**2, axis=0)

    def best(self, start: int, stop: int, least: int) -> tuple[int, float] | None:
        """The best cell over these rows and its figure, on common dates as in a ranking."""
        starts = np.maximum(self.since[stop - self.first], start)
        in_time = starts_in_time(starts, stop, least)
        count = stop - starts[in_time].max()
        if count < max(min(least, stop - start), 2):
            return None
        end = stop - self.first
        mean, square = ((totals[end] - totals[end - count]) / count for totals in (self.sums, self.squares))
        figures = np.where(in_time, figure(mean, _variance(mean, square, count), self.by), np.nan)
        number = int(np.argmax(merit(figures, self.by)))
        return None if np.isnan(figures[number]) else (number, float(figures[number]))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Overfitting(Result):
    """`splits` has a row for each way to halve the record: the chosen cell's figure in each half, and its rank."""

    by: Measure
    probability: float  # that the cell chosen on one half is below the median on the other
    deflated_sharpe: float  # the confidence that the highest Sharpe ratio is more than the luck of the search
    splits: pd.DataFrame
    notes: list[str]
    _summary: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """One row: the best cell, the two verdicts on it, and the chosen cells' average figure in each half."""
        return self._summary.copy()

    @property
    def caption(self) -> str:
        chosen = f"The cell with the {BEST[self.by]} on half the record"
        return " ".join([f"{chosen} is below the median on the rest in {self.probability:.0%} of splits.", *self.notes])

    def plot(self, ax: Any = None) -> Any:
        """The chosen cell's figure on the half that chose it, and on the other."""
        halves = {"where it was chosen": "in_sample", "on the other half": "out_of_sample"}
        draws = {label: self.splits[column].dropna().to_numpy() for label, column in halves.items()}
        return charts.histograms(draws, f"the cell with the {BEST[self.by]}, annualised", ax)


def overfitting(backtest: Backtest, by: Measure, n_blocks: int) -> Overfitting:
    key_of(by, MEASURES, "by")
    if whole_number(n_blocks, "n_blocks", least=2, most=_MOST_BLOCKS) % 2:
        raise InputError(f"n_blocks must be even, not {n_blocks}", option="n_blocks")
    record, root_year = contest(backtest, by), backtest._per_year() ** 0.5
    # Copies, such as 1/N at each window, are one trial.
    copies = {column.tobytes(): number for number, column in reversed(list(enumerate(record.net.T.round(12) + 0)))}
    if len(distinct := sorted(copies.values())) < 2:
        raise EstimationError(f"overfitting takes two cells with different returns. {' '.join(record.notes)}".strip())
    record = dataclasses.replace(record, cells=[record.cells[n] for n in distinct], net=record.net[:, distinct])
    splits = cross_validate(measured(record, by).series(by), by, int(n_blocks))
    splits[["in_sample", "out_of_sample"]] *= root_year
    probability = float(np.mean(1 - np.sign(splits["rank"] - 0.5)) / 2)
    luck, confidence = deflate(record.series("sharpe"))
    values = measured(record, by).annualised(by)
    best = int(np.argmax(merit(values, by)))
    columns = {
        by: values[best],
        "n_cells": len(distinct),
        "probability": probability,
        "in_sample": splits["in_sample"].mean(),
        "out_of_sample": splits["out_of_sample"].mean(),
        "sharpe_by_luck": luck * root_year,
        "deflated_sharpe": confidence,
    }
    table = cell_table(backtest, [record.cells[best]], **columns)
    return Overfitting(by, probability, confidence, splits, record.notes, table)


def cross_validate(series: np.ndarray, by: Measure, n_blocks: int) -> pd.DataFrame:
    """Combinatorially symmetric cross-validation. `rank` is the share of the other cells that the chosen one beats."""
    blocks = np.array_split(series, n_blocks)
    counts = np.array([len(block) for block in blocks])
    sums, squares = (np.array([np.sum(block**power, axis=0) for block in blocks]) for power in (1, 2))

    def figures(used: np.ndarray) -> np.ndarray:
        count = (used @ counts)[:, None]
        mean = used @ sums / count
        return figure(mean, _variance(mean, used @ squares / count, count), by)

    def both_ways(used: np.ndarray) -> list[np.ndarray]:
        sides = [(values, merit(values, by)) for values in (figures(used), figures(1 - used))]
        results = []
        for (inside, choosing), (outside, merits) in (sides, sides[::-1]):
            chosen = np.arange(len(used)), choosing.argmax(axis=1)
            own = merits[chosen][:, None]
            beaten = ((merits < own).sum(axis=1) + (merits <= own).sum(axis=1) - 1) / 2
            results.append(np.column_stack([inside[chosen], outside[chosen], beaten / (series.shape[1] - 1)]))
        return results

    subsets = np.arange(2**n_blocks)
    halves = 1.0 * (subsets[np.bitwise_count(subsets) == n_blocks // 2, None] >> np.arange(n_blocks) & 1)
    # The later splits are the earlier ones with their halves swapped, in reverse order.
    size, earlier = max(_FLOATS_IN_CACHE // series.shape[1], 1), halves[: len(halves) // 2]
    parts = (earlier[start : start + size] for start in range(0, len(earlier), size))
    forward, backward = np.concatenate(list(engine.in_order(functools.partial(both_ways, x) for x in parts)), axis=1)
    return pd.DataFrame(np.vstack([forward, backward[::-1]]), columns=["in_sample", "out_of_sample", "rank"])


def deflate(excess: np.ndarray) -> tuple[float, float]:
    """The highest Sharpe ratio to expect from so many worthless trials, and the confidence that the best beats it."""
    ratios = figure(excess.mean(axis=0), excess.var(axis=0, ddof=1), "sharpe")
    if (n_trials := np.count_nonzero(~np.isnan(ratios))) < 2:
        return np.nan, np.nan
    quantiles = -scipy.special.ndtri(np.array([1, 1 / np.e]) / n_trials)
    luck = np.nanstd(ratios, ddof=1) * (quantiles @ [1 - np.euler_gamma, np.euler_gamma])
    best, returns = np.nanmax(ratios), excess[:, np.nanargmax(ratios)]
    standard = (returns - returns.mean()) / returns.std()
    variance = 1 - np.mean(standard**3) * best + (np.mean(standard**4) - 1) / 4 * best**2
    return float(luck), float(scipy.special.ndtr((best - luck) * np.sqrt((len(excess) - 1) / variance)))


def _variance(mean: np.ndarray, square: np.ndarray, count: Any) -> np.ndarray:
    """From running totals, where what is left of a constant is rounding."""
    spread = square - mean**2
    return np.where(spread > 1e-10 * square, spread, 0) * count / (count - 1)
