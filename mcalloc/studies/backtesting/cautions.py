"""Notes on inputs that are legal, but seldom what was meant."""

from collections.abc import Iterable

import numpy as np

from mcalloc.core.labels import Dated
from mcalloc.estimators.forecast import Forecast
from mcalloc.strategy import Strategy
from mcalloc.studies.backtesting.dated import label, outdated
from mcalloc.studies.backtesting.outside import Targets
from mcalloc.studies.backtesting.panel import Panel
from mcalloc.studies.backtesting.strategies import AnyStrategy

# A year's expected return that is more than this, for most assets, is in the wrong units.
_MOST_FORECAST = 2.0


def input_notes(panel: Panel, strategies: Iterable[AnyStrategy], stop: int) -> list[str]:
    """For decisions up to the one that sees the rows before `stop`."""
    settings, notes = [panel.universe, panel.cost_bps], []
    for strategy in strategies:
        if isinstance(strategy, Targets):
            settings.append(strategy.weights)
        elif isinstance(strategy, Strategy):
            settings += strategy.dated_settings()
            for forecast in (part for part in strategy.parts() if isinstance(part, Forecast)):
                notes += _forecast_notes(forecast, panel.periods_per_year or 1)
    notes += [
        f"The last row of {setting.name} is dated {label(setting.frame.index, -1)}, "
        f"and still stands on {label(panel.table.dates, stop - 1)}."
        for setting in settings
        if isinstance(setting, Dated) and outdated(setting, panel.table, stop)
    ]
    return list(dict.fromkeys(notes))


def _forecast_notes(forecast: Forecast, per_year: float) -> list[str]:
    sizes = np.abs(np.asarray(getattr(forecast.values, "frame", forecast.values))) * per_year
    sizes = sizes[sizes > 0]
    if not sizes.size or np.median(sizes) <= _MOST_FORECAST:
        return []
    return [
        f"The forecast comes to about {np.median(sizes):,.0%} a year: it is taken as a fraction per period of the "
        "returns, however often its rows come."
    ]
