"""Data in: a user's own files, the study's panels, and their download. Needs neither JAX nor Matplotlib."""

from mcalloc.io.fetch import fetch_panels
from mcalloc.io.panels import Panel, StudyPanels, load_panels, load_risk_free
from mcalloc.io.reader import read_returns

__all__ = ["Panel", "StudyPanels", "fetch_panels", "load_panels", "load_risk_free", "read_returns"]
