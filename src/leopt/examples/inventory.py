"""Monthly orders against Eurostat's electrical equipment index, which statsmodels ships.

This is a model with disjoint spaces: the forecast has no input that is a decision. An order arrives at once.
A unit left at the end of a month costs 1, and a sale that is lost costs 3.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import pandas as pd

import leopt
from leopt.examples.findings import Findings, means

HOLDING = 1
LOST_SALE = 3
MONTHS = 3

stock = cp.Parameter(name="stock", nonneg=True)  # as the month begins
demand = cp.Parameter(MONTHS, name="demand", nonneg=True)
order = cp.Variable(name="order", nonneg=True)
later = cp.Variable(MONTHS - 1, name="later", nonneg=True)  # planned orders, which are never carried out
left = cp.Variable(MONTHS, name="left", nonneg=True)
lost = cp.Variable(MONTHS, name="lost", nonneg=True)

cost = HOLDING * left + LOST_SALE * lost
balance = left - lost == cp.hstack([stock + order, left[:-1] + later]) - demand
problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(cost)), [balance]), [order], [demand])


class MeanPath(leopt.TimeSeries):
    """The same forecast, taken as certain."""

    def _paths_over(self, stretch: Any) -> leopt.Scenarios:
        return leopt.Scenarios([super()._paths_over(stretch).mean])


POLICIES = {
    "ARIMA paths": leopt.TimeSeries(),
    "ARIMA mean": MeanPath(),
    "Smoothing paths": leopt.TimeSeries("smoothing"),
    "History alone": leopt.Empirical(),
}


def history() -> pd.Series:
    """Eurostat's monthly index of the manufacture of electrical equipment, 1995 to 2016."""
    from statsmodels.datasets import elec_equip

    return elec_equip.load().data.iloc[:, 0].rename("demand")


def backtests(start: str = "2006") -> Iterator[tuple[str, leopt.Backtest]]:
    """Each policy from an empty store, refitted every January."""
    options: dict[str, Any] = {"state": {stock: left[0]}, "score": cost[0], "known": {"stock": 0}}
    for name, forecaster in POLICIES.items():
        planner = leopt.Prescriber(problem, forecaster)
        result = leopt.backtest(planner, None, history(), start=start, horizon=MONTHS, refit="Y", **options)
        yield name, result


def run() -> Findings:
    from leopt.report import backtest_plot

    results = dict(backtests())
    summary = "Monthly orders from 2006 on, each decided on the months before it."
    return Findings(
        summary, {"Monthly cost, with 95% intervals": means(results)}, lambda: backtest_plot(results)
    )
