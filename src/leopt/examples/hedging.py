"""Hedging when links fail (Deng, Liu and Sen, Example 4): size the three links of a triangle."""

import cvxpy as cp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import leopt
from leopt.examples.findings import Findings, panel
from leopt.report.style import COLOURS

LINKS = ["AB", "BC", "AC"]  # and also the pairs of nodes that call each other
COST = np.array([1, 1, 4])
BUDGET = 10

capacity = cp.Variable(3, name="capacity", nonneg=True)
direct = cp.Variable(3, name="direct", nonneg=True)
detour = cp.Variable(3, name="detour", nonneg=True)  # over the two other links
rejected = cp.Variable(3, name="rejected", nonneg=True)
demand = cp.Parameter(3, name="demand", nonneg=True)
works = cp.Parameter(3, name="works", bounds=[0, 1])

model = cp.Problem(
    cp.Minimize(cp.sum(rejected)),
    [
        COST @ capacity <= BUDGET,
        direct + detour + rejected == demand,
        direct + cp.sum(detour) - detour <= cp.multiply(works, capacity),
    ],
)
problem = leopt.from_cvxpy(model, [capacity], [demand, works], labels={"capacity": LINKS})

high = stats.rv_discrete(values=(range(5), [0.05, 0.2, 0.5, 0.2, 0.05]))
low = stats.rv_discrete(values=(range(4), [0.1, 0.4, 0.4, 0.1]))
distribution = {"demand": [high, high, low], "works": [stats.bernoulli(0.7), stats.bernoulli(0.7), 1]}


def run() -> Findings:
    value = leopt.value_of_information(problem, distribution)
    assert value.mean_value_decision
    plans = pd.DataFrame(
        [
            [*value.mean_value_decision.vector, value.mean_value_result],
            [*value.decision.vector, value.stochastic],
            [np.nan, np.nan, np.nan, value.wait_and_see],
        ],
        pd.Index(["mean-value", "stochastic", "wait-and-see"], name="plan"),
        [*LINKS, "expected rejects"],
    )
    summary = (
        f"Over all {value.scenarios} scenarios, planning for failures saves {value.vss:.6f} rejected calls. "
        f"Knowing the outcome in advance would save {value.evpi:.6f} more."
    )
    return Findings(summary, {"Capacities": plans}, lambda: _plot(plans))


def _plot(plans: pd.DataFrame) -> Figure:
    axes = panel(xlabel="Rejected calls", ylabel="Probability")
    for name, shift, colour in zip(["mean-value", "stochastic"], [-0.2, 0.2], COLOURS, strict=False):
        result = leopt.evaluate(problem, plans.loc[name, LINKS], distribution)
        chances = pd.Series(result.weights).groupby(result.values.round(6)).sum()
        axes.bar(chances.index + shift, chances, 0.4, color=colour, label=f"{name} plan")
    axes.legend(frameon=False)
    return axes.figure
