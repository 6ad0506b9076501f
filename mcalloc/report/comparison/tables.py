"""What the comparison's sections share: how columns are headed and written, and which cells get a line."""

from collections.abc import Mapping

import pandas as pd

from mcalloc.report.document import ReportTable
from mcalloc.studies.compare.measures import track_record
from mcalloc.studies.compare.result import Comparison

PERCENT, FINE, RATIO = "{:.1%}", "{:.2%}", "{:.2f}"
_MOST_LINES = 6

# The heading and format of each column that a reader sees.
_COLUMNS = {
    "label": ("strategy", None),
    "compound_return": ("compound return", PERCENT),
    "mean": ("average return", PERCENT),
    "volatility": ("volatility", PERCENT),
    "sharpe": ("Sharpe ratio", RATIO),
    "max_drawdown": ("worst drawdown", PERCENT),
    "predicted_volatility": ("predicted volatility", PERCENT),
    "certainty_equivalent": ("certainty equivalent", PERCENT),
    "tracking_error": ("tracking error", PERCENT),
    "information_ratio": ("information ratio", RATIO),
    "volatility_diff": ("gap in volatility", "{:+.1%}"),
    "sharpe_diff": ("gap in Sharpe ratio", "{:+.2f}"),
    "volatility_p_adjusted": ("p for volatility", "{:.3f}"),
    "sharpe_p_adjusted": ("p for Sharpe ratio", "{:.3f}"),
    "turnover_per_year": ("turnover a year", "{:,.0%}"),
    "costs": ("costs a year", FINE),
    "leverage": ("leverage", RATIO),
    "largest_weight": ("largest weight", PERCENT),
    "largest_asset": ("in", None),
    "largest_date": ("on", None),
    "effective_assets": ("effective assets", "{:.1f}"),
    "holding": ("held", FINE),
    "weight": ("weight", FINE),
    "trade": ("trade", "{:+.2%}"),
    "risk_contribution": ("share of risk", PERCENT),
    "return": ("return", "{:+.1%}"),
}


def table_of(
    name: str, caption: str, frame: pd.DataFrame, shown: pd.DataFrame, formats: Mapping[str, str] | None = None
) -> ReportTable:
    """`frame` is saved, and `shown` is put on the page under readable headings."""
    known = {column: _COLUMNS[column] for column in shown if column in _COLUMNS}
    usual = {heading: form for heading, form in known.values() if form}
    headed = shown.rename(columns={column: heading for column, (heading, _) in known.items()})
    return ReportTable(name, caption, frame, headed, usual | dict(formats or {}))


def measure_format(by: str) -> str:
    return RATIO if by == "sharpe" else FINE


def record_of(result: Comparison, returns: pd.Series) -> dict[str, float]:
    """A track record that has the ranking's measure."""
    tracked = result.benchmark_returns if result.rank_by == "tracking_error" else None
    return track_record(returns, result.backtest, tracked)


def leaders(result: Comparison) -> pd.DataFrame:
    """The best few strategies, each on its best window, without the benchmark."""
    best = result.summary().drop_duplicates("strategy")
    return best[best["strategy"] != result.benchmark].head(_MOST_LINES)


def leading_returns(result: Comparison) -> dict[str, pd.Series]:
    """Of `leaders` and the benchmark, by label, on the dates of the ranking."""
    cells = leaders(result)[["label", "strategy", "window"]].to_numpy()
    series = {label: result.backtest.returns(name, window) for label, name, window in cells}
    series[result.benchmark] = result.benchmark_returns
    since = {label: returns.loc[result.first_date :] for label, returns in series.items()}
    return {label: returns for label, returns in since.items() if returns.notna().any()}
