"""SDDP beside a tuned one on HiGHS, and how often the interval for a policy's value holds.

    python benchmarks/multistage.py [DATA/hydro/brazil4.json] [--seed 0]
    python benchmarks/multistage.py [DATA/hydro/brazil4.json] --train 120
    python benchmarks/multistage.py --coverage 200

The peer keeps one hot-started HiGHS model for each period. It gets leopt's own presolved programs, order of
outcomes and selection of cuts. It runs a number of iterations, and leopt is timed until it has that bound.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import cvxpy as cp
import highspy
import numpy as np
from harness import Figures, isolated, print_table

import leopt
from leopt.core import Floats
from leopt.core.multistage.as_process import as_process
from leopt.examples import reservoirs
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.graph import Graph, Node

RELOAD_EVERY = 25  # cuts, after which the peer drops those that are not selected
Model = tuple[leopt.Multistage, list[leopt.Scenarios]]


def hydro(periods: int, seed: int, path: Path | None) -> Model:
    """Each month draws the inflows of one of the years."""
    system, inflows = reservoirs.read(path) if path else reservoirs.generated(seed)
    months = [leopt.Scenarios(inflows.iloc[month::12]) for month in range(12)]
    return reservoirs.model(system).following(0, periods), [months[t % 12] for t in range(periods)]


def plant(periods: int, seed: int, products: int) -> Model:
    """Products share a line and a store. What is not in stock is bought in at a high price."""
    rng = np.random.default_rng(seed)
    usual = rng.lognormal(4, 0.5, products)
    minutes = rng.uniform(1, 3, products)
    made, bought, left = (
        cp.Variable(products, nonneg=True, name=name) for name in ("made", "bought", "left")
    )
    stock = cp.Parameter(products, name="stock")
    demand = cp.Parameter(products, name="demand")
    cost = rng.uniform(2, 4, products) @ made + rng.uniform(12, 20, products) @ bought + 0.3 * cp.sum(left)
    rules = [
        left == stock + made + bought - demand,
        minutes @ made <= 1.05 * minutes @ usual,
        made <= 1.6 * usual,
        cp.sum(left) <= 2 * usual.sum(),
    ]
    period = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [], [demand], state={stock: left})
    seasons = 1 - 0.3 * np.cos(np.arange(periods) * np.pi / 6)
    process = [leopt.Scenarios(season * usual * rng.gamma(8, 1 / 8, (50, products))) for season in seasons]
    return leopt.Multistage(period, periods=periods, known={"stock": 0}), process


class HotStarted:
    """One period of the peer. Its outcomes and its state reach only the limits of rows."""

    def __init__(self, node: Node) -> None:
        self.node = node
        step = node.position.step
        problem = step.problem
        outcomes = node.outcomes.values
        self.limits = np.stack(
            [problem.second.row_lower.at(outcomes), problem.second.row_upper.at(outcomes)], 1
        )
        self.links = np.zeros(problem.technology.shape)
        self.links[problem.technology.row, problem.technology.column] = problem.technology.values.base
        self.rows = np.arange(len(self.links), dtype=np.int32)
        self.units = step.units[: step.outgoing]
        self.in_cuts = np.append(np.arange(step.outgoing), len(step.units)).astype(np.int32)
        backend = BackendPrograms(step, node.position.programs.discount)
        program = backend.program(np.zeros(step.incoming), outcomes[0], np.zeros((0, step.outgoing + 2)))
        self.highs = highspy.Highs()
        self.highs.silent()
        self.highs.setOptionValue("presolve", "off")
        self.highs.addVars(len(program.cost), program.lower, program.upper)
        self.highs.changeColsCost(
            len(program.cost), np.arange(len(program.cost), dtype=np.int32), program.cost
        )
        for row in program.dense_matrix():
            columns = np.flatnonzero(row).astype(np.int32)
            self.highs.addRow(0.0, 0.0, len(columns), columns, row[columns])
        self.loaded = [0]
        self._load(0)

    def _load(self, number: int) -> None:
        cut = self.node.future.cuts.table[number]
        self.highs.addRow(
            -cut[-1], np.inf, len(self.in_cuts), self.in_cuts, cut[:-1] * np.append(self.units, 1)
        )

    def add_cut(self, state: Floats, plane: Floats) -> None:
        cuts = self.node.future.cuts
        if not cuts.add(state[None], plane[None])[0]:
            return
        wanted = {*self.loaded, cuts.count - 1}
        if cuts.count % RELOAD_EVERY == 0:
            wanted = set(cuts.selection.chosen.tolist()) - {-1}
            stale = np.flatnonzero([number not in wanted for number in self.loaded]) + len(self.rows)
            self.highs.deleteRows(len(stale), stale.astype(np.int32))
            self.loaded = [number for number in self.loaded if number in wanted]
        for number in sorted(wanted.difference(self.loaded)):
            self._load(number)
            self.loaded.append(number)

    def solved(self, limits: Floats) -> Any:
        self.highs.changeRowsBounds(len(self.rows), self.rows, *limits)
        self.highs.run()
        if self.highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self.highs.clearSolver()
            self.highs.run()
        return self.highs.getSolution()

    def next_state(self, state: Floats, rng: np.random.Generator) -> Floats:
        point = self.solved(rng.choice(self.limits) - self.links @ state).col_value
        return np.asarray(self.units * point[: len(self.units)])

    def plane(self, state: Floats) -> Floats:
        found = []
        for limits in self.limits - self.links @ state:
            duals = self.solved(limits).row_dual[: len(self.rows)]
            found.append([self.highs.getObjectiveValue(), *duals])
        value, *duals = np.mean(found, axis=0)
        return np.append(value, -(duals @ self.links))


def peer(model: Model, iterations: int, seed: int) -> tuple[float, float]:
    """Its bound, and its CPU seconds."""
    rng = np.random.default_rng(seed)
    graph = Graph(model[0], as_process(model[1]), rng)
    periods = [HotStarted(node) for node in graph.nodes]
    start = time.process_time()
    for _ in range(iterations):
        states = [graph.start]
        for period in periods[:-1]:
            states.append(period.next_state(states[-1], rng))
        for t in range(len(periods) - 1, 0, -1):
            periods[t - 1].add_cut(states[t], periods[t].plane(states[t]))
    return graph.unit * periods[0].plane(graph.start)[0], time.process_time() - start


class ReachedError(Exception):
    pass


def race(name: str, periods: int, iterations: int, seed: int, path: Path | None) -> Figures:
    model = hydro(periods, seed, path) if name == "Reservoirs" else plant(periods, seed, int(name.split()[0]))
    leopt.solve(*plant(2, seed, 1))  # it loads the kernels
    bound, theirs = peer(model, iterations, seed)

    def watch(step: leopt.Progress) -> None:
        if step.bound is not None and step.bound >= bound * (1 - 1e-6):
            raise ReachedError

    start = time.process_time()
    try:
        policy = leopt.solve(*model, tolerance=1e-7, time_limit=theirs, seed=seed, progress=watch)
    except ReachedError:
        ours = time.process_time() - start
        return {
            "row": [name, periods, iterations, f"{theirs:.1f} s", f"{ours:.2f} s", f"{theirs / ours:.0f}x"]
        }
    return {
        "row": [name, periods, iterations, f"{theirs:.1f} s", f"{policy.bound / bound:.2%} of the bound", ""]
    }


def train(periods: int, seed: int, path: Path | None) -> Figures:
    """With the defaults, on two threads."""
    policy = leopt.solve(*hydro(periods, seed, path), seed=seed, n_jobs=2)
    return {"status": policy.status, "gap": f"{policy.gap:.2%}", "seconds": round(policy.seconds)}


def coverage(runs: int) -> str:
    """Stock is free to return, so each period is a newsvendor's. A lognormal demand skews its costs."""
    from scipy import stats

    order = cp.Variable(name="order")
    stock = cp.Parameter(name="stock")
    demand = cp.Parameter(name="demand")
    left = stock + order - demand
    costs = cp.Problem(cp.Minimize(cp.pos(left) + 9 * cp.neg(left)))
    period = leopt.from_cvxpy(costs, [order], [demand], state={stock: left})
    problem = leopt.Multistage(period, periods=4, known={"stock": 0})
    optimum = 4 * np.exp(0.5) * (10 * stats.norm.cdf(1 - stats.norm.ppf(0.9)) - 1)
    policies = [leopt.solve(problem, stats.lognorm(1), seed=seed) for seed in range(runs)]
    held = np.mean([policy.interval[0] <= optimum <= policy.interval[1] for policy in policies])
    highest = max(policy.bound for policy in policies) / optimum
    return f"{held:.1%} of {runs} intervals held the optimum. The highest bound was {highest:.4f} of it."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", nargs="?", type=Path, help="Brazil's system, in place of a generated one")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--coverage", type=int, metavar="RUNS")
    parser.add_argument("--train", type=int, metavar="PERIODS")
    given = parser.parse_args()
    if given.train:
        print(isolated(train, given.train, given.seed, given.path))
        return
    if given.coverage:
        print(coverage(given.coverage))
        return
    cases = [
        ("Reservoirs", 12, 400),
        ("Reservoirs", 120, 60),
        ("5 products", 24, 200),
        ("20 products", 12, 300),
        ("100 products", 12, 50),
    ]
    races = (isolated(race, *case, given.seed, given.path) for case in cases)
    header = ["Model", "Periods", "Iterations", "On HiGHS", "leopt", "Speed-up"]
    print_table(header, ([str(cell) for cell in figures["row"]] for figures in races))


if __name__ == "__main__":
    main()
