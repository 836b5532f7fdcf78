"""Workflows that join a forecaster to a problem."""

from leopt.prescribe.backtesting.playing import backtest
from leopt.prescribe.backtesting.record import Backtest
from leopt.prescribe.comparison import Study, compare
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.reduction import reduce_scenarios
from leopt.prescribe.tables.dates import DateSplit

__all__ = ["Backtest", "DateSplit", "Prescriber", "Study", "backtest", "compare", "reduce_scenarios"]
