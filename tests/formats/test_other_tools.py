"""leopt reads what PuLP, Pyomo, HiGHS and SCIP write, and HiGHS and SCIP read what it writes."""

import os
from dataclasses import replace

import highspy
import numpy as np
import pulp
import pyomo.environ as pyo
import pyscipopt
import pytest
from random_programs import random_program

import leopt
from leopt.core import Layout

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

SEEDS = range(40 * int(os.environ.get("LEOPT_FUZZ", "1")))
NAMES = [
    *("x", "y[1,2]", "two words", "Süd", "$cost", "a$b", "*", "1", "1e5", "inf", "-", "a'b", "n" * 300),
    *(
        "RHS",
        "RANGE",
        "BND",
        "OBJ",
        "N",
        "E",
        "UP",
        "FR",
        "MAX",
        "MARKER",
        "ENDATA",
        "ROOT",
        "y@0",
        "a_b",
        "a b",
    ),
    *(
        "rhs_gap",
        "RIGHT",
        "objects",
        "MINIMUM",
        "BL",
        "NO_FIRST_STAGE_ROW",
        "eight_ch",
        "seven_c",
        "nine_char",
    ),
]


def solved_by_highs(path):
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("mip_rel_gap", 0.0)
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return highs.getObjectiveValue()


def solved_by_scip(path):
    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.readProblem(str(path))
    scip.optimize()
    assert scip.getStatus() == "optimal"
    return scip.getObjVal()


def renamed(problem, rng):
    def layouts(first, second):
        names = [*rng.permutation(NAMES).tolist(), *(f"z{i}" for i in range(first.size + second.size))]
        return Layout.scalars(names[: first.size]), Layout.scalars(names[first.size :][: second.size])

    stages = problem.first, problem.second
    variables = layouts(*(stage.variables for stage in stages))
    constraints = layouts(*(stage.constraints for stage in stages))
    first, second = (
        replace(stage, variables=columns, constraints=rows)
        for stage, columns, rows in zip(stages, variables, constraints, strict=True)
    )
    return replace(problem, first=first, second=second)


def programs():
    """Those with an optimum, which SciPy finds from dense arrays. Odd seeds maximize the negated costs."""
    for seed in SEEDS:
        program = random_program(seed, most_scenarios=3, integers=seed % 3 > 0, integer_recourse=seed % 3 > 1)
        distribution = program.scenarios
        if seed % 4 > 1:
            distribution = leopt.Independent(
                [leopt.Scenarios(own, program.weights) for own in program.outcomes.T]
            )
            program.outcomes = distribution.enumerate().values
            program.weights = distribution.enumerate().weights
        problem = replace(renamed(program.problem, np.random.default_rng(seed)), maximize=bool(seed % 2))
        if np.isfinite(optimum := problem.sign * program.optimum()):
            yield seed, problem, distribution, pytest.approx(optimum, rel=1e-5, abs=1e-5)


def test_highs_and_scip_read_the_extensive_form(tmp_path):
    checked = 0
    for seed, problem, scenarios, optimum in programs():
        leopt.write_mps(problem, scenarios, tmp_path / "whole.mps")
        assert solved_by_highs(tmp_path / "whole.mps") == optimum, seed
        assert solved_by_scip(tmp_path / "whole.mps") == optimum, seed
        checked += 1
    assert checked > len(SEEDS) / 3


def test_scip_reads_the_smps_files(tmp_path):
    checked = 0
    for seed, problem, distribution, optimum in programs():
        written = leopt.write_smps(problem, distribution, tmp_path / "m.smps")
        assert leopt.solve(*leopt.read_smps(tmp_path / "m.smps")).objective == optimum, seed
        # SCIP needs a random number, and a second stage with a column.
        if "DISCRETE" in written.files[2].read_text("utf-8") and problem.second.variables.size:
            assert solved_by_scip(tmp_path / "m.smps") == optimum, seed
            checked += 1
    assert checked > len(SEEDS) / 4


class Model:
    """One stage with every kind of bound and row, as plain numbers. None is no limit."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        point = rng.integers(-6, 7, 6)
        self.maximize = bool(seed % 2)
        self.integer = (rng.random(6) < 0.5).tolist()
        self.bounds = [self._around(rng, value) for value in point.tolist()]
        self.matrix = (rng.integers(-3, 4, (4, 6)) * (rng.random((4, 6)) < 0.7) / 2).tolist()
        self.matrix = [row for row in self.matrix if any(row)]
        self.limits = [self._around(rng, float(point @ row), 4) for row in self.matrix]
        self.matrix += np.eye(6).tolist()  # which keeps it bounded
        self.limits += [(-20.5, 20.5)] * 6
        self.cost = rng.integers(-4, 5, 6).tolist()
        self.constant = int(rng.integers(-3, 4))

    def _around(self, rng, value, kinds=7):
        low = value - int(rng.integers(1, 4))
        high = value + int(rng.integers(1, 4))
        natural = (0, None) if value >= 0 else (None, -1)
        binary = (0, 1) if value in (0, 1) else (low, high)
        choices = [(low, None), (None, high), (low, high), (value, value), (None, None), natural, binary]
        return choices[rng.integers(kinds)]

    def rows(self, variables):
        for row, (low, high) in zip(self.matrix, self.limits, strict=True):
            yield low, sum(a * x for a, x in zip(row, variables, strict=True) if a), high

    def objective(self, variables):
        return sum(c * x for c, x in zip(self.cost, variables, strict=True)) + self.constant


def by_scip(model, path):
    scip = pyscipopt.Model()
    scip.hideOutput()
    x = [
        scip.addVar(f"x[{j}]", "I" if integer else "C", low, high)
        for j, (integer, (low, high)) in enumerate(zip(model.integer, model.bounds, strict=True))
    ]
    for low, row, high in model.rows(x):
        scip.addCons(pyscipopt.ExprCons(row, low, high))
    scip.setObjective(model.objective(x), "maximize" if model.maximize else "minimize")
    scip.writeProblem(str(path), verbose=False)
    scip.optimize()
    return scip.getObjVal()


def by_highs(model, path):
    def limits(low, high):
        return -np.inf if low is None else low, np.inf if high is None else high

    highs = highspy.Highs()
    highs.silent()
    x = [
        (highs.addIntegral if integer else highs.addVariable)(*limits(*bounds))
        for integer, bounds in zip(model.integer, model.bounds, strict=True)
    ]
    for low, row, high in model.rows(x):
        highs.addConstr(row == limits(low, high))
    highs.setObjective(
        model.objective(x), getattr(highspy.ObjSense, f"kM{'ax' if model.maximize else 'in'}imize")
    )
    highs.writeModel(str(path))


def by_pulp(model, path, **options):
    lp = pulp.LpProblem("a_model", pulp.LpMaximize if model.maximize else pulp.LpMinimize)
    x = [
        lp.add_variable(f"x_{j}", low, high, "Integer" if integer else "Continuous")
        for j, (integer, (low, high)) in enumerate(zip(model.integer, model.bounds, strict=True))
    ]
    lp += model.objective(x) + lp.add_variable("one", 1, 1) * model.constant  # it writes no constant
    for low, row, high in model.rows(x):
        for limit, sense in (low, pulp.LpConstraintGE), (high, pulp.LpConstraintLE):
            if limit is not None:
                lp += pulp.LpConstraint(row, sense, rhs=limit)
    lp.writeMPS(str(path), **options)


def by_pyomo(model, path, **options):
    own = pyo.ConcreteModel("a model")
    own.x = pyo.Var(range(6), bounds=lambda _, j: model.bounds[j])
    for j in np.flatnonzero(model.integer).tolist():
        own.x[j].domain = pyo.Integers
    x = list(own.x.values())
    own.rows = pyo.ConstraintList()
    for row in model.rows(x):
        own.rows.add(row)
    own.total = pyo.Objective(expr=model.objective(x), sense=pyo.maximize if model.maximize else pyo.minimize)
    own.write(str(path), **options)


WRITERS = {
    "SCIP": by_scip,
    "HiGHS": by_highs,
    "PuLP": by_pulp,
    "PuLP with OBJSENSE": lambda model, path: by_pulp(model, path, with_objsense=True, rename=True),
    "Pyomo": by_pyomo,
    "Pyomo with markers": lambda model, path: by_pyomo(
        model, path, int_marker=True, io_options={"symbolic_solver_labels": True}
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_the_files_of_other_tools_keep_their_optimum_there_and_back(writer, tmp_path):
    (tmp_path / "again").mkdir()
    (tmp_path / "m.tim").write_text("TIME\nPERIODS\n C1 OBJ T1\nENDATA\n")
    (tmp_path / "m.sto").write_text("STOCH\nENDATA\n")
    for seed in SEEDS[: len(SEEDS) // 2]:
        model = Model(seed)
        optimum = by_scip(model, tmp_path / "m.mps")  # solved in memory, so no reader has a part in it
        WRITERS[writer](model, tmp_path / "m.mps")
        problem, nothing = leopt.read_smps(tmp_path)
        leopt.write_mps(problem, nothing, again := tmp_path / "again" / "m.mps")
        found = [leopt.solve(problem, nothing).objective, solved_by_highs(again), solved_by_scip(again)]
        assert found == pytest.approx([optimum] * 3, rel=1e-5, abs=1e-5), seed
