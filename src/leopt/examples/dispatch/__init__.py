"""Economic dispatch under correlated wind, and its verification (Deng, Liu and Sen, Example 5)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import leopt
from leopt.core import Problem
from leopt.examples.dispatch.forecast import learned_wind
from leopt.examples.dispatch.grids import ASSUMED_RAMP, Grid, read_matpower, read_rts
from leopt.examples.dispatch.model import IMBALANCE, dispatch_problem
from leopt.examples.findings import Findings, panel
from leopt.report.style import BLUE, ORANGE

# One small sample may be lucky, so there are three. None lets Stochastic Decomposition draw its own.
SIZES = (5, 5, 5, 100, 100, 100, 1000, None)
DRAWS = 10_000


def verification_table(
    problem: Problem, wind: leopt.Scenarios, sizes: Sequence[int | None] = SIZES, seed: int = 0
) -> pd.DataFrame:
    """The paper's table 3. Every decision is simulated on the same fresh draws."""
    rows = []
    rng = np.random.default_rng(seed)
    for size in sizes:
        if size:
            solution = leopt.solve(problem, wind.sample(size, rng), seed=seed)
        else:
            solution = leopt.solve(problem, wind, "sd", seed=seed)
        check = leopt.verify(problem, solution, wind, DRAWS, seed=seed)
        rows.append(
            {
                "method": solution.method,
                "scenarios": solution.scenarios,
                "predicted": round(check.predicted),
                "low": round(check.interval[0]),
                "high": round(check.interval[1]),
                "error %": round(100 * check.difference / check.simulated, 2),
                "verdict": check.verdict,
            }
        )
    return pd.DataFrame(rows).set_index("method")


def _findings(grid: Grid, wind_file: Path, seed: int, assumed: str) -> Findings:
    problem = dispatch_problem(grid)
    moment, wind = learned_wind(problem, wind_file)
    summary = (
        f"{len(grid.load)} buses, {len(grid.units)} units and {len(grid.farms)} farms, for seven periods "
        f"from {moment:%d %B, %H:%M}. The wind's distribution is learned from {len(wind):,} earlier moments. "
        f"low and high are the 95% interval of each decision's cost on {DRAWS:,} fresh draws, and a verdict "
        f"allows an error of 1%.\nAssumed, and not in the data: a steady load, ${IMBALANCE:,} a MWh of "
        f"imbalance, {assumed}."
    )
    table = verification_table(problem, wind, SIZES, seed)
    return Findings(summary, {"Cost in $": table}, lambda: _plot(table))


def _plot(table: pd.DataFrame) -> Figure:
    axes = panel(xlabel="Scenarios solved", ylabel="Cost in $")
    places = range(len(table))
    axes.vlines(places, table.low, table.high, color=BLUE, linewidth=12, label="simulated, 95% interval")
    axes.plot(places, table.predicted, "o", color=ORANGE, label="predicted")
    ticks = [f"{size:,}\nby SD" if name == "sd" else f"{size:,}" for name, size in table.scenarios.items()]
    axes.set_xticks(places, ticks)
    axes.legend(frameon=False)
    return axes.figure


def run_rts(bus: Path, branch: Path, gen: Path, wind: Path, seed: int = 0) -> Findings:
    return _findings(read_rts(bus, branch, gen), wind, seed, "and no solar power, storage or DC link")


def run_illinois(case: Path, wind: Path, seed: int = 0) -> Findings:
    assumed = f"ramps of {ASSUMED_RAMP:.0%} a minute, and that the free units follow the wind of RTS-GMLC"
    return _findings(read_matpower(case), wind, seed, assumed)
