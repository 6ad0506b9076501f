"""What to watch: the things about the leader and the data that its headline figure hides."""

import numpy as np
import pandas as pd

from mcalloc.errors import option
from mcalloc.studies.compare.labels import date_name
from mcalloc.studies.compare.limits import Mandate
from mcalloc.studies.compare.options import Options
from mcalloc.studies.words import counted

_CONCENTRATED, _TIMES_EQUAL = 0.25, 2.5  # a weight must pass both: this share, and this many times 1/N
_LEVERED = 1.05
_BUSY = 1.0  # turnover a year
_TYPICAL_BPS = 10
_UNDERSTATED = 1.5  # realised over predicted volatility
_LIKE_A_SPLIT = np.log(1.8)


def what_to_watch(
    leader: pd.Series | None, returns: pd.DataFrame, moves: pd.DataFrame, mandate: Mandate, options: Options
) -> list[str]:
    found = [] if leader is None else _about_leader(leader, int(returns.count(axis="columns").max()), mandate, options)
    if options.rank_by == "sharpe" and np.isscalar(options.risk_free) and options.risk_free == 0:
        found.append(
            "Sharpe ratios take the risk-free rate as zero, which flatters low risk unless the returns are already "
            f"in excess of it. Set {option('risk_free')}."
        )
    if len(moves) and abs(np.log(max(1 + moves["return"].iloc[0], 1e-12))) > _LIKE_A_SPLIT:
        asset, date, move = moves.iloc[0]
        found.append(f"{asset} moved {move:+.0%} on {date_name(date)}. Check that it is not an unadjusted split.")
    return found


def _about_leader(leader: pd.Series, n_assets: int, mandate: Mandate, options: Options) -> list[str]:
    found, turnover = [], leader["turnover_per_year"]
    if mandate.ignored_by(leader["strategy"]):
        found.append("kept to the constraints in the test, but nothing holds it to them: check today's weights.")
    if abs(leader["largest_weight"]) > max(_CONCENTRATED, _TIMES_EQUAL / n_assets):
        found.append(
            f"held {leader['largest_weight']:.0%} in {leader['largest_asset']} on {date_name(leader['largest_date'])}. "
            f"Cap each weight with {option('bounds')}."
        )
    if leader["leverage"] > _LEVERED:
        found.append(
            f"has positions of {leader['leverage']:.1f} times wealth, and paid no fee to borrow shares or money. "
            f"Limit that with {option('long_only', True)} or {option('max_leverage')}."
        )
    if turnover > _BUSY and not leader["costs"] > 1e-12:
        found.append(
            f"trades {turnover:,.0%} of wealth a year, and no costs were charged: {option('cost_bps', _TYPICAL_BPS)} "
            f"would take {turnover * _TYPICAL_BPS / 10_000:.2%} a year."
        )
    if leader["volatility"] > _UNDERSTATED * leader["predicted_volatility"]:
        found.append(
            f"predicted a volatility of {leader['predicted_volatility']:.1%} and had {leader['volatility']:.1%}, "
            "so do not size positions by its forecast."
        )
    if leader["failures"]:
        found.append(f"had no answer at {counted(leader['failures'], 'rebalance')}: {leader['reason']}.")
    if leader["delistings"] and not options.delisting_return:
        found.append(
            f"had {counted(leader['delistings'], 'holding')} stop trading for good, booked with no loss. "
            f"Set {option('delisting_return')}."
        )
    return [f"{'It' if place else leader['label']} {text}" for place, text in enumerate(found)]
