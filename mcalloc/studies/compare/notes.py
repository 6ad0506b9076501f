"""What a comparison assumed, in sentences."""

from typing import Any

import numpy as np
import pandas as pd

from mcalloc.studies.backtesting.result import Backtest
from mcalloc.studies.compare.inputs import is_series, is_weights
from mcalloc.studies.compare.labels import period_name, window_name
from mcalloc.studies.compare.limits import limits_in_words
from mcalloc.studies.compare.options import Options
from mcalloc.studies.words import counted, in_words


def assumptions(options: Options, strategies: dict[str, Any], backtest: Backtest) -> list[str]:
    per_year, period = options.periods_per_year, period_name(options.periods_per_year)
    n_scored = len(backtest.returns(next(iter(strategies)), options.windows[0]))
    every = options.rebalance
    every = every if isinstance(every, str) else f"every {period if every == 1 else counted(every, period)}"
    costs = (
        f"{options.cost_bps:g} basis points" if pd.api.types.is_scalar(options.cost_bps) else "each asset's own cost"
    )
    notes = [
        f"Strategies estimate from {in_words(window_name(window, per_year) for window in options.windows)}. All are "
        f"run over the last {counted(n_scored, period)}, annualised at {per_year:g} a year.",
        f"Portfolios are rebalanced {every}, drift in between, and pay {costs} on what they trade.",
        f"A holding that never trades again is booked at a return of {options.delisting_return:.0%}.",
        f"Certainty equivalents are for a risk aversion of {options.risk_aversion:g}.",
    ]
    if options.lag:
        notes.append(f"Each decision is traded {counted(options.lag, period)} later.")
    recipes = [recipe for recipe in options.strategies.values() if isinstance(recipe, str)]
    if recipes:
        notes.append("A strategy that names no rule is minimum variance.")
    if limits := limits_in_words(options):
        notes.append(f"Constraints: {limits}. They bind optimisers; any other strategy that breaks them cannot win.")
    elif recipes:
        notes.append("Weights have no limits, so short sales are allowed.")
    if options.active or options.active_bounds is not None:
        notes.append("To the optimisers, risk is tracking error and return is the return over the benchmark's.")
    if is_weights(options.benchmark):
        notes.append("The benchmark's weights are restored at each rebalance, at no cost.")
    if is_weights(options.benchmark) or is_series(options.benchmark):
        notes.append("The benchmark is a yardstick, and is not itself ranked.")
    for name, strategy in strategies.items():
        parts = strategy.rule.parts() if hasattr(strategy, "rule") else []
        for target in (part.volatility for part in parts if np.isscalar(getattr(part, "volatility", None))):
            notes.append(
                f"{name} aims at a volatility of {target:.2%} a {period}: {target * per_year**0.5:.1%} a year."
            )
    return notes
