"""Workflows that join a forecaster to a problem."""

from leopt.prescribe.dates import DateSplit
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.reduction import reduce_scenarios

__all__ = ["DateSplit", "Prescriber", "reduce_scenarios"]
