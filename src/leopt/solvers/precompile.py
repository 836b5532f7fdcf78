"""Fills numba's cache with all the code that the methods run."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Layout, Problem, Scenarios, Stage, Uniform
from leopt.solvers.sd.method import StochasticDecomposition
from leopt.solvers.small_programs.solver import SmallPrograms
from leopt.solvers.solve import solve


def precompile() -> None:
    """Between them, these methods call every compiled function. They solve a newsvendor's problem."""

    def stage(variable: str, cost: float, demand: Affine) -> Stage:
        return Stage(
            variables=Layout.scalars([variable]),
            cost=Affine.constant(cost),
            lower=Affine.constant(0.0),
            upper=Affine.constant(np.inf),
            integer=np.zeros(1, bool),
            constraints=Layout.scalars([f"least {variable}"]),
            matrix=AffineMatrix.constant([[1.0]]),
            row_lower=demand,
            row_upper=Affine.constant(np.inf),
        )

    only = np.zeros(1, np.int64)
    problem = Problem(
        first=stage("order", 1.0, Affine.constant(0.0)),
        second=stage("shortfall", 3.0, Affine(np.zeros(1), only, only, np.ones(1))),
        technology=AffineMatrix.constant([[1.0]]),
        uncertain=Layout.scalars(["demand"]),
    )
    solve(problem, Uniform(0, 1), StochasticDecomposition("loose"), seed=0)
    for count in 4, 5:  # it is compiled for each number of scenarios that it takes side by side
        solve(problem, Scenarios(np.arange(float(count))), "interior")
    whole = replace(problem, second=replace(problem.second, integer=np.ones(1, bool)))
    solve(whole, Scenarios(np.arange(4.0)), "dual")
    SmallPrograms(math.inf, math.inf)
