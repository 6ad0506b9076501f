"""What the portfolios held, and what they would buy today."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from mcalloc.report.comparison.tables import PERCENT, table_of
from mcalloc.report.document import Figure, Part, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.compare.result import Comparison
from mcalloc.studies.compare.summary import CELL
from mcalloc.studies.words import counted

_MOST_POSITIONS = 20
_SMALLEST_TRADE = 1e-6


def holdings(result: Comparison) -> Section:
    table, leader = result.summary(), result.leader
    columns = ["largest_weight", "largest_asset", "largest_date", "effective_assets", "leverage"]
    parts: list[Part] = [
        "The effective number of assets is how many equal positions would be as concentrated, on average.",
        table_of("concentration", "Over every rebalance.", table[[*CELL, *columns]], table[["label", *columns]]),
    ]
    weights = result.backtest.weights(leader["strategy"], leader["window"]).dropna(how="all")
    if len(weights):
        history = weights.rename_axis(index="date", columns="asset").stack().reset_index(name="weight")
        sizes = pd.DataFrame({"average": weights.mean(), "lowest": weights.min(), "highest": weights.max()})
        sizes = sizes.loc[_largest(weights, _MOST_POSITIONS)].reset_index(names="asset")
        parts += [
            Figure(
                "weight_history",
                f"The weights of {leader['label']}: long positions above zero, and short ones below.",
                [functools.partial(_stacked, weights, result.backtest.returns(leader["strategy"], leader["window"]))],
            ),
            ReportTable(
                "weight_history",
                f"The largest positions of {leader['label']}. The file has every one, at every rebalance.",
                history[history["weight"] != 0],
                sizes,
                dict.fromkeys(sizes, PERCENT),
            ),
        ]
    if result.exposures.shape[1] and len(weights):
        parts += _groups(result)
    return Section("What the portfolios held", parts)


def _largest(weights: pd.DataFrame, count: int) -> pd.Index:
    """By root mean square, so that a brief but huge position is among them."""
    return (weights**2).mean().nlargest(count).index


def _stacked(weights: pd.DataFrame, returns: pd.Series, ax: Any) -> None:
    named = _largest(weights, len(charts.COLOURS) - 1)
    # Each row holds until the next, and the last until the end.
    dates = weights.index.append(returns.index[-1:])
    percent = 100 * pd.concat([weights, weights.iloc[-1:]])
    colours = [*charts.COLOURS[: len(named)], "0.8"]
    for side in (percent.clip(upper=0), percent.clip(lower=0)):
        layers = np.c_[side[named], side.drop(columns=named).sum(axis="columns")].T
        handles = ax.stackplot(dates, layers, colors=colours, step="post", linewidth=0)
    others = weights.shape[1] - len(named)
    names = [*map(charts.literal, named), *[counted(others, "other")] * (others > 0)]
    ax.legend(handles[: len(names)], names, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(ylabel="weight (%)", xmargin=0)
    ax.spines[["top", "right"]].set_visible(False)


def _groups(result: Comparison) -> list[Part]:
    exposures, label = result.exposures.dropna(), result.leader["label"]
    long = exposures.rename_axis(index="date", columns="group").stack().reset_index(name="exposure")
    ranges = {"lowest": exposures.min(), "average": exposures.mean(), "highest": exposures.max()}
    shown = pd.DataFrame(ranges | {"latest": exposures.iloc[-1]}).reset_index(names="group")
    percent = long.assign(exposure=100 * long["exposure"])
    chart = functools.partial(charts.lines, percent, "date", "exposure", "group", labels=("", "exposure (%)"))
    return [
        Figure("group_exposures", f"The summed weight of each group in {label}.", [chart], 3),
        ReportTable("group_exposures", "The file has every rebalance.", long, shown, dict.fromkeys(shown, PERCENT)),
    ]


def today(result: Comparison) -> Section:
    leader, given = result.leader, result.options.holdings is not None
    cell, label = (leader["strategy"], leader["window"]), leader["label"]
    positions = result.today.of(cell)
    largest = positions[positions["weight"] != 0].sort_values("weight", key=abs, ascending=False).head(_MOST_POSITIONS)
    start = "your holdings" if given else "its own tested portfolio, as that has drifted"
    parts: list[Part] = [
        f"This is what each strategy would decide after the last date, from {start}. A share of risk is the "
        "position's part in the predicted variance; under minimum variance with no limits, it equals the weight.",
        *[result.today.notes[cell]] * bool(result.today.notes[cell]),
    ]
    if positions["weight"].notna().all() and len(largest):
        bars = 100 * largest.set_index("asset")[["weight", "risk_contribution"]].set_axis(
            ["weight", "share of risk"], axis=1
        )
        chart = functools.partial(charts.bars, bars, axis_label="%")
        parts.append(Figure("weights", f"The largest positions of {label}.", [chart], 1.2 + 0.22 * len(largest)))
    caption = f"The largest positions of {label}. The file has them all, for each strategy."
    parts.append(
        table_of("weights", caption, result.today.positions, largest[["asset", "weight", "risk_contribution"]])
    )
    if not given or positions["weight"].isna().any():
        return Section("Today's weights", parts)
    trades = positions[positions["trade"].abs() > _SMALLEST_TRADE].sort_values("trade", key=abs, ascending=False)
    trades = trades[["asset", "holding", "weight", "trade"]]
    caption = f"The largest trades for {label}, as shares of wealth. The file is the whole list."
    parts.append(table_of("trades", caption, trades, trades.head(_MOST_POSITIONS)))
    finding = (
        f"To move from your holdings to {label}, trade {trades['trade'].abs().sum():.1%} of wealth in "
        f"{counted(len(trades), 'asset')}."
    )
    return Section("Today's weights and trades", parts, finding)
