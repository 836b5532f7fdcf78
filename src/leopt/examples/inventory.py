"""Monthly orders against Eurostat's electrical equipment index, which statsmodels ships.

This is a model with disjoint spaces: the forecast has no input that is a decision. An order arrives at once.
A unit left at the end of a month costs 1, and a sale that is lost costs 3.

`problem` squeezes three months into two stages, so that its later orders see the whole path. In `multistage`,
each order knows only the months before it.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import pandas as pd
from sklearn.base import clone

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


def _month() -> leopt.Problem:
    """One month alone. What is left becomes the next one's stock."""
    demand = cp.Parameter(name="demand", nonneg=True)
    left = cp.Variable(name="left", nonneg=True)
    lost = cp.Variable(name="lost", nonneg=True)
    model = cp.Problem(
        cp.Minimize(HOLDING * left + LOST_SALE * lost), [left - lost == stock + order - demand]
    )
    return leopt.from_cvxpy(model, [order], [demand], state={stock: left})


month = _month()
multistage = leopt.Multistage(month, periods=12, known={"stock": 0})
planner = leopt.Prescriber(multistage, tolerance=0.1)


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
    options["history_alone"] = False  # it is one of the policies
    for name, forecaster in POLICIES.items():
        own = leopt.Prescriber(problem, forecaster)
        result = leopt.backtest(own, None, history(), start=start, horizon=MONTHS, refit="Y", **options)
        yield name, result


def run() -> Findings:
    from leopt.report import backtest_plot

    results = dict(backtests())
    summary = "Monthly orders from 2006 on, each decided on the months before it."
    return Findings(
        summary, {"Monthly cost, with 95% intervals": means(results)}, lambda: backtest_plot(results)
    )


def policy_backtest(start: str = "2006") -> leopt.Backtest:
    """A policy for each year from January, against the two-stage model on ARIMA paths."""
    two_stage = leopt.Prescriber(problem, leopt.TimeSeries())
    return leopt.backtest(
        planner,
        None,
        history(),
        start=start,
        origin=start,
        refit="Y",
        baseline=two_stage,
        history_alone=False,
    )


def run_policy() -> Findings:
    result = policy_backtest()
    assert result.baseline
    low, high = result.difference_interval
    summary = (
        "Monthly orders from 2006 on. The policy's cost less the two-stage model's is "
        f"{result.difference:.2f} a month (95% interval {low:.2f} to {high:.2f})."
    )
    table = means({"Learned policy": result, "Two stages, on ARIMA paths": result.baseline})
    table = table.rename_axis("planner")
    return Findings(summary, {"Monthly cost, with 95% intervals": table}, _coming_year)


def _coming_year() -> Any:
    policy = clone(planner).fit(None, history()).policy()
    return policy.simulate(1000, seed=0).plot(["demand", "order", "stock", "objective"])
