import numpy as np
import pytest

from mcalloc.errors import InputError
from mcalloc.io import load_panels, load_risk_free


def test_bundled_panels():
    panels = load_panels(None)
    assert panels.bundled
    sizes = [(p.returns.shape, p.periods_per_year) for p in (panels.sectors, panels.stocks, panels.industries)]
    assert sizes == [((819, 12), 12), ((521, 20), 52), ((819, 30), 12)]
    assert 0.03 < panels.sectors.simple.std().median() < 0.07
    assert load_risk_free().index.equals(panels.industries.returns.index)


def test_study_panels(shared_file):
    panels = load_panels(shared_file("panels", "sector_etf_weekly.csv").parent)
    assert not panels.bundled
    assert panels.sectors.name == "sector_etf_weekly"
    assert "SPY" not in panels.sectors.returns
    assert (panels.stocks.is_log, panels.industries.is_log) == (True, False)
    np.testing.assert_allclose(np.log1p(panels.stocks.simple), panels.stocks.returns, atol=1e-15)


def test_no_fallback_to_the_bundled_panels(tmp_path):
    with pytest.raises(InputError, match="absent"):
        load_panels(tmp_path / "absent")
    with pytest.raises(InputError, match=r"sector_etf_weekly\.csv is missing"):
        load_panels(tmp_path)


@pytest.mark.parametrize("text", ["", "date,A\n2020-01-07,oops\n", "date,A\n2020-01-07,\n"])
def test_a_damaged_panel_is_named(text, write):
    with pytest.raises(InputError, match=r"sector_etf_weekly\.csv"):
        load_panels(write(text, "sector_etf_weekly.csv").parent)
