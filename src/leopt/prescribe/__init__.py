"""Workflows that join a forecaster to a problem."""

from leopt.prescribe.prescriber import Prescriber

__all__ = ["Prescriber"]
