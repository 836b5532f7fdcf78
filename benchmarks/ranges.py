"""How often the default's 80% and 95% ranges hold the next outcome, on real histories.

Run as: python benchmarks/ranges.py FOLDER [NAME ...] [--earlier]

The histories, windows and fits are those of decisions.py. A range runs between two quantiles of the
scenarios. An outcome that equals some scenarios, as a count does, takes an even share of their places: it
would otherwise be inside nearly every range. "With ties" counts it as inside.
"""

import cvxpy as cp
import numpy as np
from decisions import Panel, command_line, newsvendor_cost, planners
from harness import print_table

import leopt

LEVELS = (0.8, 0.95)


def held(scenarios, outcomes, level):
    """For each outcome, the share of its places among the scenarios that lies in the range."""
    tail = (1 - level) / 2
    below = (scenarios < outcomes).mean(axis=0)
    reached = (scenarios <= outcomes).mean(axis=0)
    low, high = np.quantile(scenarios, [tail, 1 - tail], axis=0, method="hazen")
    is_inside = (low <= outcomes) & (outcomes <= high)
    overlap = np.clip(reached, tail, 1 - tail) - np.clip(below, tail, 1 - tail)
    return np.divide(overlap, reached - below, out=is_inside.astype(float), where=reached > below), is_inside


def coverage(panel):
    demand = cp.Parameter(len(panel.series), name="demand")
    order = cp.Variable(demand.size, name="order")
    model = cp.Problem(cp.Minimize(newsvendor_cost(demand, order, 0.5)))
    problem = leopt.from_cvxpy(model, [order], [demand], labels={"demand": panel.series})
    found = []
    for period, planner in planners(panel, problem):
        is_seen = ~np.isnan(panel.y[period])
        scenarios = planner.program(panel.coming([period]))[1].values[:, is_seen]
        found.append([held(scenarios, panel.y[period, is_seen], level) for level in LEVELS])
    return np.concatenate(found, axis=2).mean(axis=2).T.ravel()


def rows(paths, earlier):
    shares = []
    for path in paths:
        shares.append(coverage(Panel.read(path, earlier)))
        yield [path.stem, *(f"{share:.1%}" for share in shares[-1])]
    yield ["Mean", *(f"{share:.1%}" for share in np.mean(shares, axis=0))]


if __name__ == "__main__":
    options = command_line(__doc__).parse_args()
    paths = [options.folder / f"{name}.parquet" for name in options.names]
    header = [f"{level:.0%}{ties}" for ties in ("", " with ties") for level in LEVELS]
    print_table(
        ["History", *header], rows(paths or sorted(options.folder.glob("*.parquet")), options.earlier)
    )
