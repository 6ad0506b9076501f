"""Returns, wealth and drawdown; and what windows and trading do to them."""

import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from mcalloc.report.comparison.tables import PERCENT, leaders, leading_returns, table_of
from mcalloc.report.document import Figure, Part, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.compare.labels import date_name, period_name
from mcalloc.studies.compare.measures import calendar_years, drawdown, wealth
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.summary import CELL, cells_of

_WHOLE_YEAR = 0.97  # of a year's periods


def wealth_chart(series: Mapping[str, pd.Series], ax: Any) -> Any:
    rows = _long({label: wealth(returns).where(lambda x: x > 0) for label, returns in series.items()})
    return charts.lines(rows, "date", "value", "label", ax, log="y", labels=("", "wealth"))


def _drawdown_chart(series: Mapping[str, pd.Series], ax: Any) -> Any:
    rows = _long({label: -100 * drawdown(returns) for label, returns in series.items()})
    return charts.lines(rows, "date", "value", "label", ax, labels=("", "drawdown (%)"), legend=False)


def _long(series: Mapping[str, pd.Series]) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame({"label": name, "date": x.index, "value": x.to_numpy()}) for name, x in series.items()
    )


def returns(result: Comparison) -> Section:
    table, series = result.summary(), leading_returns(result)
    columns = ["compound_return", "mean", "volatility", "predicted_volatility", "max_drawdown", "certainty_equivalent"]
    parts: list[Part] = [
        "The charts show each leading strategy on its best window, which flatters it. The compound return is the "
        "steady yearly rate that gives the same final wealth. Drawdown is the fall from the highest "
        "wealth so far. Where volatility is well above what a strategy predicted, it has been fitting noise.",
        Figure("wealth", "The growth of 1.", [functools.partial(wealth_chart, series)]),
        Figure("drawdown", "Drawdown, in the same colours.", [functools.partial(_drawdown_chart, series)], 2.8),
        table_of(
            "paths",
            "Return and risk, annualised. The file has the return, wealth and drawdown on every date.",
            table[CELL].merge(result.backtest.paths()),
            table[["label", *columns]],
        ),
    ]
    if isinstance(result.first_date, pd.Timestamp):
        parts.append(_calendar_years(result, series))
    return Section("Returns and drawdown", parts)


def _calendar_years(result: Comparison, leading: Mapping[str, pd.Series]) -> ReportTable:
    every = [
        calendar_years(result.backtest.returns(name, window).loc[result.first_date :])
        .rename_axis("year")
        .reset_index(name="return")
        .assign(strategy=name, window=window)
        for name, window in cells_of(result.summary())
    ]
    dates = next(iter(leading.values())).index
    shown = pd.DataFrame({label: calendar_years(returns) for label, returns in leading.items()})
    counts = pd.Series(dates.year).value_counts()
    partial = counts[counts < _WHOLE_YEAR * result.options.periods_per_year - 0.5].index
    years = [f"{year} (part)" if year in partial and year in dates.year[[0, -1]] else str(year) for year in shown.index]
    shown.insert(0, "year", years, allow_duplicates=True)
    return ReportTable(
        "calendar_years",
        f"Returns by calendar year from {date_name(dates[0])}, latest first. The file has every strategy.",
        pd.concat(every, ignore_index=True)[[*CELL, "year", "return"]],
        shown[::-1],
        dict.fromkeys(leading, PERCENT),
    )


def trading(result: Comparison) -> Section:
    table = result.summary()
    parts: list[Part] = [
        "A longer window has less noise but older news. Turnover is the share of wealth traded, purchases and sales "
        "together, and leverage is the sum of the weights' sizes.",
        table_of(
            "trading",
            "Trading. The file also has the turnover of an average rebalance.",
            table[[*CELL, "turnover", "turnover_per_year", "leverage", "costs"]],
            table[["label", "turnover_per_year", "costs", "leverage"]],
        ),
    ]
    rows = table[(table["window"] != "expanding") & table["ranked"]].astype({"window": int})
    if (windows := rows["window"].unique()).size > 1:
        rows = pd.DataFrame({"strategy": [*leaders(result)["strategy"], result.benchmark]}).merge(rows)
        # A strategy that is listed once is the same on every window.
        flat = rows["label"] == rows["strategy"]
        order = rows["strategy"].drop_duplicates()
        rows = pd.concat([rows[~flat], *(rows[flat].assign(window=window) for window in windows)])
        rows = order.to_frame().merge(rows)
        rows = rows.assign(percent=100 * rows["volatility"], traded=100 * rows["turnover_per_year"])
        unit = f"window ({period_name(result.options.periods_per_year)}s)"
        panes = [
            functools.partial(
                charts.lines, rows, "window", y, "strategy", log="x", labels=(unit, label), legend=y == "traded"
            )
            for y, label in (
                ("percent", "volatility (% a year)"),
                ("sharpe", "Sharpe ratio"),
                ("traded", "turnover (% a year)"),
            )
        ]
        parts.insert(1, Figure("windows", "Each leading strategy, by window.", panes, height=3.4))
    return Section("Windows, turnover and costs", parts)
