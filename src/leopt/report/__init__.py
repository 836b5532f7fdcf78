"""Plots. Each returns a matplotlib `Figure`, and leaves pyplot's global state alone."""

from leopt.report.boxes import box_plots

__all__ = ["box_plots"]
