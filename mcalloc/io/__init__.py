"""Data in: a user's own files, the study's panels, and their download. Needs neither JAX nor Matplotlib."""

from mcalloc.io.panels import Panel, StudyPanels, load_panels, load_risk_free

__all__ = ["Panel", "StudyPanels", "load_panels", "load_risk_free"]
