"""Plots. Each returns a matplotlib `Figure`, and leaves pyplot's global state alone."""

from leopt.report.backtest import backtest_plot
from leopt.report.boxes import box_plots
from leopt.report.candidates import distribution_plot, prediction_plot, shortfall_plot
from leopt.report.convergence import convergence_plot
from leopt.report.fans import fan_chart
from leopt.report.frontier import frontier_plot
from leopt.report.iterates import iterate_plot
from leopt.report.policy import policy_plot
from leopt.report.residuals import residual_plot
from leopt.report.routes import route_map

__all__ = [
    "backtest_plot",
    "box_plots",
    "convergence_plot",
    "distribution_plot",
    "fan_chart",
    "frontier_plot",
    "iterate_plot",
    "policy_plot",
    "prediction_plot",
    "residual_plot",
    "route_map",
    "shortfall_plot",
]
