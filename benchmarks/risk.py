"""Time decomposition under each risk measure beside the risk-neutral solve, or simulate the intervals.

    python benchmarks/risk.py DATA 20term:1000 ssn:1000 storm:1000 lands3:5000
    python benchmarks/risk.py --coverage

Times are the least CPU time of three runs. The Wasserstein radius is a twentieth of the mean distance.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from contenders import load
from decide import restaurant_case
from harness import isolated, print_table
from scipy import stats
from scipy.spatial.distance import pdist

import leopt

NAMES = ["Mean", "CVaR(0.95)", "CVaR(0.9, 0.5)", "Downside", "ChiSquare(0.1)", "Wasserstein"]


def measures(problem: leopt.Problem, scenarios: leopt.Scenarios) -> list[leopt.Risk | None]:
    """Downside's target is the risk-neutral optimum."""
    target = leopt.solve(problem, scenarios).objective
    radius = pdist(scenarios.values[:500]).mean() / 20
    tails = [leopt.CVaR(0.95), leopt.CVaR(0.9, 0.5), leopt.Downside(target)]
    return [None, *tails, leopt.ChiSquare(0.1), leopt.Wasserstein(radius)]


def seconds(task: Callable[[Any], object], risk: leopt.Risk | None) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        task(risk)
        times.append(time.process_time() - start)
    return min(times)


def time_solves(instance: str) -> dict[str, Any]:
    problem, scenarios = load(instance, 0)

    def solve(risk: leopt.Risk | None) -> None:
        assert leopt.solve(problem, scenarios, "lshaped", risk=risk).status == "optimal"

    return {"seconds": [seconds(solve, risk) for risk in measures(problem, scenarios)]}


def time_rows(data: Path) -> dict[str, Any]:
    planner, rows, _ = restaurant_case(data)
    risks = measures(*planner.program(rows[:1]))
    rows = rows[:48]
    return {"seconds": [seconds(lambda r: planner.set_params(risk=r).decide(rows), r) / 48 for r in risks]}


def timings(data: Path, instances: list[str]) -> Iterator[list[str]]:
    for instance in instances:
        neutral, *others = isolated(time_solves, str(data / "smps" / instance))["seconds"]
        yield [instance, f"{neutral:.2g} s", *(f"{other / neutral:.1f}x" for other in others)]
    yield ["Restaurant, a row", *(f"{1e3 * s:.2g} ms" for s in isolated(time_rows, data)["seconds"])]


def coverages(trials: int = 2000) -> Iterator[list[str]]:
    """Of the 95% interval. The true value is the measure on a million quantiles."""
    risks = leopt.CVaR(0.95), leopt.CVaR(0.9, 0.5), leopt.Downside(1.0), leopt.ChiSquare(0.1)
    for name, law in (("Normal", stats.norm()), ("Exponential", stats.expon())):
        truths = [risk.value(law.ppf((np.arange(10**6) + 0.5) / 10**6)) for risk in risks]
        for count in (50, 200, 2000):
            held = np.zeros(len(risks))
            for values in law.rvs((trials, count), random_state=np.random.default_rng(0)):
                plain = leopt.Evaluation(values, np.full(count, 1 / count), np.ones(count, bool), False)
                limits = np.array([plain.under(risk, False).interval for risk in risks])
                held += (limits[:, 0] <= truths) & (truths <= limits[:, 1])
            yield [name, f"{count:,}", *(f"{share:.0%}" for share in held / trials)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("instances", nargs="*")
    parser.add_argument("--coverage", action="store_true")
    options = parser.parse_args()
    if options.coverage:
        print_table(["Costs", "Rows", *NAMES[1:-1]], coverages())
    elif options.data:
        print_table(["Instance", *NAMES], timings(options.data, options.instances))
    else:
        parser.error("give the data folder, or --coverage")
