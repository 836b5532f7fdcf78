"""Cases for growth.py: the plots, each drawn to the end."""

from io import BytesIO

import numpy as np
import pandas as pd
from growth import Case
from growth_decisions import backtesting, comparing, shop
from growth_solving import sample, simulating, training
from routing import grid

import leopt
from leopt import report


def drawing(plot, result):
    """`result` is a function of the sizes."""

    def prepare(**sizes):
        shown = result(**sizes)
        return lambda: plot(shown).savefig(BytesIO(), format="png")

    return prepare


def study(held_out):
    return comparing(held_out=held_out)()


def solution(products):
    return leopt.solve(shop(products), sample(200, products), "lshaped")


def verification(products):
    problem = shop(products)
    table = sample(200, products)
    return leopt.verify(problem, leopt.solve(problem, table, "lshaped"), table, iterates=True)


def frontier(points):
    return leopt.frontier(shop(3), sample(200, 3), points=points)


def scores(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.integers(3, size=(rows, 4)), columns=list("abcd")).assign(gap=rng.random(rows))


def boxes(table):
    return report.box_plots(table, "gap", x="a", colour="b", row="c", column="d")


def trips(sensors):
    side = round(sensors**0.5)
    edges, speeds = grid(side, 3)
    x, y = np.divmod(np.arange(side**2), side)
    network = leopt.routing.Network(edges, pd.DataFrame({"x": x, "y": y}, speeds.columns))
    return [leopt.route(network, speeds, 0, speeds.columns[-1], speeds.index[-30])]


OF_STUDY = report.distribution_plot, report.prediction_plot, report.residual_plot, report.shortfall_plot
PLOTS = [
    *((plot, study, {"held_out": 100}) for plot in OF_STUDY),
    (report.backtest_plot, lambda periods: backtesting(periods=periods)(), {"periods": 50}),
    (report.convergence_plot, solution, {"products": 10}),
    (report.iterate_plot, verification, {"products": 10}),
    (report.frontier_plot, frontier, {"points": 5}),
    (report.fan_chart, lambda **sizes: simulating(**sizes)(), {"paths": 1000, "periods": 12}),
    (report.policy_plot, lambda periods: training(periods)(), {"periods": 12}),
    (report.route_map, trips, {"sensors": 40}),
]
CASES = [
    *(Case(f"`{plot.__name__}`", drawing(plot, result), sizes) for plot, result, sizes in PLOTS),
    Case("`box_plots`", drawing(boxes, scores), {"rows": 1000}),
]
