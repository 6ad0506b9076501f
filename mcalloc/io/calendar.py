"""How many periods a year a run of dates has."""

import numpy as np
import pandas as pd

# Periods a year, by the shortest and longest gap in days that such data ordinarily has.
_GAPS_IN_DAYS = {
    252: (1, 4),
    52: (5, 9),
    26: (12, 16),
    12: (26, 35),
    4: (85, 96),
    2: (178, 187),
    1: (360, 370),
}
_SHARE_OF_ORDINARY_GAPS = 0.9


def infer_periods_per_year(index: pd.Index) -> int | None:
    """The periods a year of ascending dates, or `None` unless they leave one reasonable reading."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 3:
        return None
    days = index.tz_localize(None).to_numpy().astype("datetime64[D]")
    gaps = np.diff(days).astype(int)
    for periods, (shortest, longest) in _GAPS_IN_DAYS.items():
        if np.mean((gaps >= shortest) & (gaps <= longest)) >= _SHARE_OF_ORDINARY_GAPS:
            return _days_per_year(gaps) if periods == 252 else periods
    return None


def _days_per_year(gaps: np.ndarray) -> int | None:
    """Tell trading days from calendar days. Six-day weeks and every-other-day data are neither."""
    if gaps.min() < 1:
        return None
    if gaps.mean() < 1.05:
        return 365 if len(gaps) > 5 else None
    return 252 if 1.2 < gaps.mean() < 1.65 else None
