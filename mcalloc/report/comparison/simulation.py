"""The section on what estimation costs."""

import functools

from mcalloc.report.document import Figure, ReportTable, Section
from mcalloc.studies import charts
from mcalloc.studies.compare.names import EQUAL_WEIGHT
from mcalloc.studies.compare.simulation import _REPETITIONS, _SEARCHED_PERIODS, Simulation
from mcalloc.studies.words import in_words

_TITLE = "What estimation costs on a market like this"


def simulated(result: Simulation) -> Section:
    selection, failure, _, aversion, per_year, costs, needed = result
    if failure:
        return Section(_TITLE, [selection], f"Nothing was simulated: {failure}.")
    costs = costs.assign(**{f"{name}_per_year": costs[name] * per_year for name in ("cost", "median")})
    costs["error_per_year"] = costs["std_error"] * per_year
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
                "break_even", f"Periods of history needed to beat {EQUAL_WEIGHT}, with 95% intervals.", in_periods
            ),
        ],
        f"On this market, the periods of history needed to beat {EQUAL_WEIGHT} are: {in_words(winners)}."
        if winners
        else f"On this market, no strategy is shown to beat {EQUAL_WEIGHT} within {_SEARCHED_PERIODS:,} periods.",
    )
