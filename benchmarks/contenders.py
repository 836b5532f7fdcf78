"""leopt and its peers on one sampled problem. Each builds its model, then solves it under `timed`.

Peers get the stored problem, which always minimizes, and keep their defaults except where a comment says why.
"""

import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from harness import Figures, note, timed

import leopt
from leopt.core import Affine, AffineMatrix, Layout
from leopt.core.program import Program, extensive_form

TOLERANCE = 1e-6
_UNDECLARED_MAXIMA = ("saphir", "dakota")  # their public files have no OBJSENSE
_HIGHS_LOG = {"simplex": "Using dual simplex", "hipo": "Running HiPO", "ipx": "IPX model has"}


def parts(instance: str) -> tuple[Path, int | None]:
    """The folder and the sample size in `FOLDER` or `FOLDER:N`."""
    folder, _, samples = instance.rpartition(":")
    return (Path(folder), int(samples)) if samples.isdigit() else (Path(instance), None)


def load(instance: str, seed: int) -> tuple[leopt.Problem, leopt.Scenarios]:
    folder, samples = parts(instance)
    problem, distribution = leopt.read_smps(
        folder, maximize=folder.name.startswith(_UNDECLARED_MAXIMA) or None
    )
    scenarios = distribution.sample(samples, seed) if samples else distribution.enumerate()
    note(scenarios=len(scenarios))
    return problem, scenarios


def load_kernel(problem: leopt.Problem, scenarios: leopt.Scenarios) -> None:
    with suppress(leopt.ModelError):  # where decomposition is not valid, the kernel is not needed
        leopt.solve(problem, scenarios.sample(2, 0), leopt.LShaped(recourse="kernel"), tolerance=0.5)


def _outcome(status: str, objective: float, seconds: float) -> Figures:
    if status.lower() not in ("optimal", "gaplimit"):
        return {"status": "failed", "error": f"It ended as '{status}' after {seconds:.3g} s."}
    return {"seconds": seconds, "objective": objective}


def run_leopt(instance: str, seed: int, n_jobs: int = 1) -> Figures:
    problem, scenarios = load(instance, seed)
    load_kernel(problem, scenarios)
    solution, seconds = timed(lambda: leopt.solve(problem, scenarios, tolerance=TOLERANCE, n_jobs=n_jobs))
    answer = {"method": solution.method, "decision": hash(tuple(solution.decision.vector))}
    return answer | _outcome(solution.status, solution.objective, seconds)


def run_highs(algorithm: str, instance: str, seed: int) -> Figures:
    """HiGHS on the extensive form. With integers, "simplex" is its branch and cut."""
    import highspy
    from scipy.sparse import csc_array

    problem, scenarios = load(instance, seed)
    if problem.has_integers and algorithm != "simplex":
        return {"status": "does not apply"}
    if algorithm == "hipo":
        import_module("highspy_extras")  # without it, HiGHS takes the option and runs its simplex
    highs = highspy.Highs()
    seen = []

    def watch(event: Any) -> None:
        if found := [name for name, line in _HIGHS_LOG.items() if line in event.message]:
            seen.extend(found)
            note(ran=seen)
            if seen[0] != algorithm or (algorithm == "hipo" and "ipx" in seen):
                note(status="failed", error=f"HiGHS replaced it with {found[0]}.")

    # leopt proves no more than this gap, and returns no basis.
    options = {"threads": 1, "log_to_console": False, "mip_rel_gap": TOLERANCE}
    if not problem.has_integers:
        options |= {"solver": algorithm, "run_crossover": "choose", "ipm_optimality_tolerance": TOLERANCE}
        highs.cbLogging += watch
    for name, value in options.items():
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise ValueError(f"HiGHS refused {name}={value}.")
    form = extensive_form(problem, problem.outcomes(scenarios), scenarios.weights)
    matrix = csc_array((form.value, (form.row, form.column)), (len(form.row_lower), len(form.cost)))
    highs.passModel(
        *(*matrix.shape[::-1], matrix.nnz, int(highspy.MatrixFormat.kColwise), 1, form.offset),
        *(form.cost, form.lower, form.upper, form.row_lower, form.row_upper),
        *(matrix.indptr[:-1], matrix.indices, matrix.data, form.integer.astype(np.int32)),
    )
    del form, matrix
    _, seconds = timed(highs.run)
    status = highs.modelStatusToString(highs.getModelStatus())
    return _outcome(status, problem.sign * highs.getObjectiveValue(), seconds)


def _for_scip(problem: leopt.Problem) -> leopt.Problem:
    """Its reader needs a minimum and a first-stage row, and its master a bound. This one is far away."""
    first = problem.first
    if not len(first.row_lower):
        first = replace(
            first,
            constraints=Layout.scalars(["far"]),
            matrix=AffineMatrix.constant(np.ones((1, len(first.cost)))),
            row_lower=Affine.constant(-np.inf),
            row_upper=Affine.constant(1e6),
        )
    return replace(problem, first=first, maximize=False)


def run_scip(instance: str, seed: int) -> Figures:
    """SCIP's Benders decomposition, as its SMPS reader sets it up."""
    import pyscipopt

    problem, scenarios = load(instance, seed)
    model = pyscipopt.Model()
    model.hideOutput()
    note(solver=f"SCIP {model.version()}")
    model.setParams({"reading/storeader/usebenders": True, "limits/gap": TOLERANCE})
    # The two-phase method and in-out stabilization, which are off by default.
    model.setParams({"constraints/benderslp/active": True, "benders/default/cutstrengthenenabled": True})
    with tempfile.TemporaryDirectory() as folder:
        files = leopt.write_smps(_for_scip(problem), scenarios, folder).files
        index = Path(folder, "all.smps")
        index.write_text("".join(f"{file.name}\n" for file in files))
        model.readProblem(str(index))
    _, seconds = timed(model.optimize)
    return _outcome(model.getStatus(), problem.sign * model.getPrimalbound(), seconds)


def _pyomo_model(form: Program) -> Any:
    import pyomo.environ as pyo
    from scipy.sparse import csr_array

    def limits(lower: np.ndarray, upper: np.ndarray) -> list[list[float | None]]:
        return np.where(np.isfinite(both := np.c_[lower, upper]), both, None).tolist()

    model = pyo.ConcreteModel()
    bounds = limits(form.lower, form.upper)
    model.z = pyo.Var(
        range(len(bounds)),
        bounds=lambda _, j: tuple(bounds[j]),
        domain=lambda _, j: pyo.Integers if form.integer[j] else pyo.Reals,
    )
    z = list(model.z.values())

    def total(values: np.ndarray, columns: np.ndarray) -> Any:
        return pyo.quicksum(value * z[j] for value, j in zip(values.tolist(), columns.tolist(), strict=True))

    matrix = csr_array((form.value, (form.row, form.column)), (len(form.row_lower), len(z)))
    matrix.eliminate_zeros()
    model.rows = pyo.ConstraintList()
    for i, (lower, upper) in enumerate(limits(form.row_lower, form.row_upper)):
        own = slice(*matrix.indptr[i : i + 2])
        if own.start < own.stop:
            body = total(matrix.data[own], matrix.indices[own])
            model.rows.add(body == lower if lower == upper else (lower, body, upper))
    priced = np.flatnonzero(form.cost)
    model.cost = pyo.Objective(expr=total(form.cost[priced], priced))
    return model


def run_mpisppy(instance: str, seed: int) -> Figures:
    """mpi-sppy's L-shaped method on HiGHS, from one Pyomo model for each scenario."""
    # One process, which needs no network.
    os.environ.update(MPIR_CVAR_CH4_NETMOD="ucx", UCX_TLS="self", FI_PROVIDER="tcp", FI_TCP_IFACE="lo")
    import_module("mpi4py.MPI")
    from mpisppy.opt.lshaped import LShapedMethod
    from mpisppy.utils.sputils import attach_root_node

    problem, scenarios = load(instance, seed)
    if problem.second.integer.any() or problem.first.cost.is_uncertain:
        return {"status": "does not apply"}  # it would relax the one, and take the other from one scenario
    outcomes = problem.outcomes(scenarios)
    weights = scenarios.weights

    def scenario(name: str) -> Any:
        s = int(name.removeprefix("s"))
        model = _pyomo_model(extensive_form(problem, outcomes[s : s + 1], np.ones(1)))
        attach_root_node(model, 0, [model.z[j] for j in range(len(problem.first.cost))])
        model._mpisppy_probability = float(weights[s])
        return model

    options = {"root_solver": "highs", "sp_solver": "highs", "max_iter": sys.maxsize, "verbose": False}
    options |= {f"{role}_solver_options": {"threads": 1} for role in ("root", "sp")}
    method = LShapedMethod(options, [f"s{s}" for s in np.flatnonzero(weights)], scenario)
    _, seconds = timed(method.lshaped_algorithm)
    objective = method.root.obj() + float(problem.offset.at(weights @ outcomes)[0])
    return _outcome("optimal", problem.sign * objective, seconds)
