"""The cost of estimation on a simulated market that is fitted to the user's returns."""

import functools

import numpy as np
import pandas as pd

import mcalloc as mc
from mcalloc.errors import McallocError
from mcalloc.report.cells import in_words
from mcalloc.report.comparison.catalogue import BENCHMARK
from mcalloc.report.comparison.options import Options
from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.studies import charts

_TITLE = "What estimation costs on a market like this"
_MOST_ASSETS = 50
_REPETITIONS, _SEARCH_REPETITIONS = 2_000, 400
_SEARCHED_PERIODS = 2_000


def simulate(excess: pd.DataFrame, strategies: dict[str, mc.Strategy], options: Options) -> Section:
    """The report's section. If the market cannot be simulated it says why, so that the backtest is not lost."""
    sizes = [window for window in options.windows if window != "expanding"]
    history, selection = _complete_block(excess, max(sizes), options.seed)
    aversion, seed = options.risk_aversion, options.seed
    try:
        market = mc.GaussianMarket.fit(history)
        result = mc.opportunity_cost(market, strategies, sizes, aversion, _REPETITIONS, seed)
        needed = mc.break_even(
            market, strategies, BENCHMARK, aversion, seed, max_obs=_SEARCHED_PERIODS, n_reps=_SEARCH_REPETITIONS
        ).summary()
    except McallocError as error:
        return Section(_TITLE, [selection], f"Nothing was simulated: {error}.")

    costs = result.summary()
    costs = costs.assign(**{f"{name}_per_year": costs[name] * options.periods_per_year for name in ("cost", "median")})
    costs["error_per_year"] = costs["std_error"] * options.periods_per_year
    excerpt = costs[["strategy", "n_obs", "cost_per_year", "error_per_year", "median_per_year", "failures", "note"]]
    percent = costs.assign(cost=100 * costs["cost_per_year"], error=100 * costs["error_per_year"])
    labels = ("periods of history", "opportunity cost (% a year)")
    chart = functools.partial(charts.lines, percent, "n_obs", "cost", "strategy", error="error", log="x", labels=labels)
    winners = [f"{row.strategy} from {row.n_obs:,.0f}" for row in needed.dropna(subset="n_obs").itertuples()]
    in_periods = needed.astype(dict.fromkeys(["n_obs", "low", "high"], "Int64"))
    return Section(
        _TITLE,
        [
            "A backtest is one history. A simulation draws many from a market that is taken as the truth, and "
            "measures the opportunity cost: the certainty equivalent lost against an unconstrained investor who "
            f"knows that truth, at a risk aversion of {aversion:g}. It includes what a rule gives up by design, as "
            "minimum variance does by ignoring means, and leaves out trading costs.",
            f"The truth assumed is {result.truth}. It never changes, has no fat tails, and can favour the "
            f"estimator that made it. {selection}",
            Figure("simulated_cost", f"Opportunity cost over {_REPETITIONS:,} simulated histories.", [chart]),
            ReportTable(
                "simulated_cost", "Opportunity cost by periods of history, with its standard error.", costs, excerpt
            ),
            ReportTable(
                "break_even", f"Periods of history needed to beat {BENCHMARK}, with 95% intervals.", in_periods
            ),
        ],
        f"On this market, the periods of history needed to beat {BENCHMARK} are: {in_words(winners)}."
        if winners
        else f"On this market, no strategy is shown to beat {BENCHMARK} within {_SEARCHED_PERIODS:,} periods.",
    )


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
