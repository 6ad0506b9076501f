"""The cost of estimation on a simulated market that is fitted to the user's returns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.errors import McallocError
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.options import Options

_MOST_ASSETS = 50
_REPETITIONS, _SEARCH_REPETITIONS = 2_000, 400
_SEARCHED_PERIODS = 2_000


class Simulation(NamedTuple):
    selection: str
    failure: str
    truth: str = ""
    risk_aversion: float = 0
    periods_per_year: float = 0
    costs: Any = None
    needed: Any = None


def simulate(excess: pd.DataFrame, strategies: dict[str, mc.Strategy], options: Options) -> Simulation:
    """If the market cannot be simulated it says why, so that the backtest is not lost."""
    sizes = [window for window in options.windows if window != "expanding"]
    history, selection = _complete_block(excess, max(sizes), options.seed)
    aversion, seed = options.risk_aversion, options.seed
    try:
        market = mc.GaussianMarket.fit(history)
        result = mc.opportunity_cost(market, strategies, sizes, aversion, _REPETITIONS, seed)
        needed = mc.break_even(
            market, strategies, EQUAL_WEIGHT, aversion, seed, max_obs=_SEARCHED_PERIODS, n_reps=_SEARCH_REPETITIONS
        ).summary()
    except McallocError as error:
        return Simulation(selection, str(error))

    return Simulation(selection, "", result.truth, aversion, options.periods_per_year, result.summary(), needed)


def _complete_block(returns: pd.DataFrame, least_rows: int, seed: int) -> tuple[pd.DataFrame, str]:
    """The latest stretch with no gaps, of few enough assets to simulate quickly, and what that leaves out."""
    complete = np.flatnonzero(returns.iloc[-least_rows:].notna().all())
    kept = np.sort(np.random.default_rng(seed).permutation(complete)[:_MOST_ASSETS])
    gaps = np.flatnonzero(returns.iloc[:, kept].isna().any(axis="columns"))
    block = returns.iloc[gaps[-1] + 1 if len(gaps) else 0 :, kept]
    if len(kept) == returns.shape[1]:
        return block, f"It is fitted to all {len(kept)} assets, over the last {len(block):,} periods."
    which = f"a random {len(kept)} of the {len(complete)}" if len(kept) < len(complete) else f"the {len(kept)}"
    return block, (
        f"It is fitted to the last {len(block):,} periods of {which} assets that have a full last window, out of "
        f"{returns.shape[1]}. Fewer assets are easier to estimate, so expect the whole set to need more history."
    )
