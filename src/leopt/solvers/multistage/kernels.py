"""Fetches the compiled code that training runs, or compiles it."""

import math
from functools import cache

import numpy as np

from leopt.core import AffineMatrix, Layout, Problem, Scenarios
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.integers.multipliers import best_steps
from leopt.solvers.multistage.integers.programs import IntegerPrograms
from leopt.solvers.multistage.outcomes import Outcomes
from leopt.solvers.multistage.programs import Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau import TableauPrograms
from leopt.solvers.wait_and_see import EMPTY_STAGE


@cache
def load_kernels(has_integers: bool = True) -> None:
    """By solving a program that has nothing in it."""
    problem = Problem(EMPTY_STAGE, EMPTY_STAGE, AffineMatrix((0, 0)), Layout.scalars(["unused"]))
    outcomes = Outcomes.of(Scenarios(np.arange(3.0)), problem, np.random.default_rng(0))
    for kind in (TableauPrograms, IntegerPrograms) if has_integers else (TableauPrograms,):
        if programs := kind.of(Step(problem, 0, np.zeros(0, np.int64), np.zeros(0)), 1.0):
            programs.solve(Batch(np.zeros((1, 0)), outcomes.values, Cuts(0, 0.0).selection), math.inf)
    if has_integers:
        empty = np.zeros((0, 0))
        best_steps(empty, np.zeros((0, 0, 0)), empty, empty)
