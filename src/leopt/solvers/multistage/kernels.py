"""Fetches the compiled code that training runs, or compiles it."""

import math
from functools import cache

import numpy as np

from leopt.core import Affine, AffineMatrix, Layout, Problem, Scenarios, Stage
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.integers.multipliers import best_steps
from leopt.solvers.multistage.integers.programs import IntegerPrograms
from leopt.solvers.multistage.outcomes import Outcomes
from leopt.solvers.multistage.programs import Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau import TableauPrograms


@cache
def load_kernels(has_integers: bool = True) -> None:
    """By solving a program that has nothing in it."""
    none = Affine(np.zeros(0))
    nothing = AffineMatrix((0, 0))
    stage = Stage(Layout(), none, none, none, np.zeros(0, bool), Layout(), nothing, none, none)
    problem = Problem(stage, stage, nothing, Layout.scalars(["unused"]))
    outcomes = Outcomes.of(Scenarios(np.arange(3.0)), problem, np.random.default_rng(0))
    for kind in (TableauPrograms, IntegerPrograms) if has_integers else (TableauPrograms,):
        if programs := kind.of(Step(problem, 0, np.zeros(0, np.int64), np.zeros(0)), 1.0):
            programs.solve(Batch(np.zeros((1, 0)), outcomes.values, Cuts(0, 0.0).selection), math.inf)
    if has_integers:
        empty = np.zeros((0, 0))
        best_steps(empty, np.zeros((0, 0, 0)), empty, empty)
