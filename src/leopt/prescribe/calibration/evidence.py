"""What a history shows about the forecast that was learned from it."""

import math
from dataclasses import dataclass

from leopt.core import Scenarios
from leopt.forecast.base import Tags
from leopt.prescribe.calibration.held_out import HeldOutErrors
from leopt.prescribe.calibration.tails import effective_size

FREEDOM = 0.75  # a power of the rows, since a model gains parameters with them; tuned on simulated histories


@dataclass(frozen=True)
class Evidence:
    rows: int
    """The observed decisions that the forecaster has seen."""
    unit: str
    """What one is called."""
    tags: Tags
    held_out: HeldOutErrors | None
    """None where the history is too short, or the forecaster tests itself on the latest outcomes."""

    def degrees(self, scenarios: Scenarios) -> float:
        """The degrees of freedom of their spread, if a fitted model drew them. Otherwise, infinity."""
        is_drawn = self.tags.samples is not None or effective_size(scenarios.weights) > self.rows + 1
        return self.rows**FREEDOM if is_drawn and not self.tags.reads_forecasts else math.inf

    def basis(self, scenarios: Scenarios) -> tuple[int, str]:
        """How many outcomes lie behind these scenarios, and what one is called."""
        size = round(effective_size(scenarios.weights))
        is_whole = scenarios.exact or self.tags.samples is not None or size >= self.rows
        return (self.rows, self.unit) if is_whole else (size, "scenario")
