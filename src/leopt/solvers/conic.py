"""Programs with cones, on Clarabel."""

from __future__ import annotations

import math
import time
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from leopt.core import Cone, ModelError, SolverError
from leopt.solvers.program import Answer, Program, relative_gap


def _clarabel_cone(cone: Cone) -> Any:
    if cone.kind == "second_order":
        return clarabel.SecondOrderConeT(len(cone.rows))
    return clarabel.ExponentialConeT() if cone.kind == "exponential" else clarabel.PowerConeT(cone.exponent)


def solve_conic(program: Program, tolerance: float, deadline: float) -> Answer:
    if program.integer.any():
        raise ModelError(
            "The model has both integer variables and a quadratic or conic term, and neither HiGHS nor "
            "Clarabel solves that. Make the term piecewise linear, or the variables continuous."
        )
    rows, columns = len(program.row_lower), len(program.cost)
    matrix = sparse.coo_array((program.value, (program.row, program.column)), (rows, columns))
    matrix = sparse.vstack([matrix, sparse.eye_array(columns)], "csr")
    lower, upper = np.r_[program.row_lower, program.lower], np.r_[program.row_upper, program.upper]
    conic, equal = np.concatenate([cone.rows for cone in program.cones]), lower == upper
    above, below = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal
    above[conic] = False
    # Clarabel wants b - A z in a product of cones.
    a = sparse.vstack([matrix[equal], matrix[below], -matrix[above], -matrix[conic]], "csc")
    b = np.concatenate([upper[equal], upper[below], -lower[above], -lower[conic]])
    cones = [clarabel.ZeroConeT(int(equal.sum())), clarabel.NonnegativeConeT(int(above.sum() + below.sum()))]
    cones += map(_clarabel_cone, program.cones)

    for accuracy, step in ((1e-10, 0.99), (1e-8, 0.9)):
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.time_limit = False, max(deadline - time.monotonic(), 0.0)
        settings.tol_feas = settings.tol_gap_rel = settings.tol_gap_abs = accuracy
        settings.max_step_fraction = step
        no_quadratic = sparse.csc_matrix((columns, columns))
        found = clarabel.DefaultSolver(
            no_quadratic, program.cost, sparse.csc_matrix(a), b, cones, settings
        ).solve()
        status = str(found.status)
        if status in ("PrimalInfeasible", "DualInfeasible", "MaxTime"):
            return Answer(
                "limit" if status == "MaxTime" else "infeasible" if "Primal" in status else "unbounded"
            )
        z = np.clip(found.x, program.lower, program.upper)
        objective, bound = float(program.cost @ z) + program.offset, found.obj_val_dual + program.offset
        close = relative_gap(objective, bound, float(abs(program.cost) @ abs(z))) <= tolerance
        if (
            status.endswith("Solved")
            and math.isfinite(objective)
            and close
            and found.r_dual < 1e-7
            and program.admits(z)
        ):
            return Answer("optimal", z, objective, min(bound, objective), None, found.iterations)
    raise SolverError(
        f"Clarabel found no answer that passed leopt's checks ({status}). Try a looser tolerance."
    )
