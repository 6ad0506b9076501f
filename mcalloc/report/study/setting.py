"""What the sections of the study share."""

from typing import NamedTuple

import mcalloc as mc
from mcalloc.io import Panel, StudyPanels

SAMPLE, LEDOIT_WOLF, EQUAL = "sample", "Ledoit-Wolf", "1/N"
SCHAFER_STRIMMER, SIMPLE_CORRELATION = "Schäfer-Strimmer", "constant correlation (simple)"

COVARIANCES: dict[str, mc.AbstractCovariance] = {
    SAMPLE: mc.SampleCovariance(),
    LEDOIT_WOLF: mc.LedoitWolf(),
    SCHAFER_STRIMMER: mc.SchaferStrimmer(),
    SIMPLE_CORRELATION: mc.ConstantCorrelation(intensity="simple"),
}
# On returns in percent. The same investor has 100 times as much on fractions.
RISK_AVERSION = 0.5
LEAST_REPETITIONS = 100


class Setting(NamedTuple):
    panels: StudyPanels
    n_reps: int
    seed: int

    @property
    def all_panels(self) -> list[Panel]:
        return [self.panels.sectors, self.panels.stocks, self.panels.industries]

    @property
    def width(self) -> int:
        """Every panel is padded to this many assets, so that all of them run on the same kernels."""
        return max(panel.returns.shape[1] for panel in self.all_panels)
