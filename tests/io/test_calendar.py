import pandas as pd
import pytest

from mcalloc.io.calendar import infer_periods_per_year


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [("B", 252), ("D", 365), ("W-FRI", 52), ("2W", 26), ("ME", 12), ("BME", 12), ("QE", 4), ("YE", 1)]
    + [(unclear, None) for unclear in ("h", "2D", "3D", "2ME")],
)
def test_frequency_is_read_only_when_clear(frequency, expected):
    assert infer_periods_per_year(pd.date_range("2000", periods=80, freq=frequency)) == expected


def test_holidays_and_a_missing_week_change_nothing():
    assert infer_periods_per_year(pd.bdate_range("2020", periods=300).delete([5, 50, 51, 200])) == 252
    assert infer_periods_per_year(pd.date_range("2020", periods=100, freq="W").delete([40, 41])) == 52


def test_mixed_frequencies_are_not_guessed():
    dates = pd.date_range("2010", periods=50, freq="ME").append(pd.bdate_range("2015", periods=50))
    assert infer_periods_per_year(dates) is None
