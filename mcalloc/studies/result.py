"""What every result can do."""

import abc
import html
from typing import TYPE_CHECKING

import pandas as pd

from mcalloc.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(abc.ABC):
    @abc.abstractmethod
    def summary(self) -> pd.DataFrame:
        """A tidy table."""

    @abc.abstractmethod
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The obvious chart, on `ax` or on a new figure."""

    @property
    def caption(self) -> str:
        """What the figures assume."""
        return ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}. {self.caption}\n{self._preview().to_string(max_rows=60, max_colwidth=100)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.caption)}</p>{self._preview()._repr_html_()}"

    def _preview(self) -> pd.DataFrame:
        try:
            table = self.summary()
        except InputError as error:
            return pd.DataFrame({"no summary": [str(error)]})
        return table.loc[:, ~(table == "").all()]
