from .fetch import fetch_panels as fetch_panels
from .panels import Panel as Panel
from .panels import StudyPanels as StudyPanels
from .panels import load_panels as load_panels
from .panels import load_risk_free as load_risk_free
from .reader import read_returns as read_returns
