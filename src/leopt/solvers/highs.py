"""HiGHS, with its return codes checked and its answers verified."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import highspy
import numpy as np

from leopt.core import Floats, Integers, SolverError, sums
from leopt.solvers.program import Answer, Program, relative_gap

_Status = highspy.HighsModelStatus
_STATUSES: dict[Any, Any] = {
    _Status.kOptimal: "optimal",
    _Status.kInfeasible: "infeasible",
    _Status.kUnbounded: "unbounded",
    _Status.kTimeLimit: "limit",
    _Status.kInterrupt: "interrupted",
}

# Each retry starts cold, and changes what most often lies behind a wrong or missing answer.
_RETRIES: tuple[dict[str, Any], ...] = (
    {"presolve": "off", "primal_feasibility_tolerance": 1e-9, "mip_feasibility_tolerance": 1e-9},
    {
        "presolve": "on",
        "simplex_strategy": 4,
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-9,
    },
    {"presolve": "on", "primal_feasibility_tolerance": 1e-7, "dual_feasibility_tolerance": 1e-7},
    {"presolve": "off", "solver": "ipm"},
)
USUAL_CAUSE = "Coefficients of very different sizes, such as a huge penalty or big-M, are the usual cause."
_SHORT_RUN = 5_000
_LONG_RUN = 30_000  # coefficients, from which a run is worth a thread that lets Ctrl-C through


def _checked(status: Any) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS refused the model. A coefficient is probably too large, even after scaling.")


def _indices(values: Any) -> Any:
    return np.asarray(values, np.int32)


class Highs:
    """One HiGHS model, which keeps its basis from one change to the next."""

    def __init__(self, program: Program, **options: Any) -> None:
        self._highs, self._is_mip = highspy.Highs(), bool(program.integer.any())
        self._highs.silent()
        self.configure(small_matrix_value=1e-12, ipm_iteration_limit=1_000, **options)
        rows, order = len(program.row_lower), np.argsort(program.row, kind="stable")
        _checked(
            self._highs.passModel(
                *(len(program.cost), rows, len(order), int(highspy.MatrixFormat.kRowwise), 1, program.offset),
                *(program.cost, program.lower, program.upper, program.row_lower, program.row_upper),
                _indices(np.searchsorted(program.row[order], np.arange(rows))),
                _indices(program.column[order]),
                program.value[order],
                _indices(program.integer),
            )
        )

    def configure(self, **options: Any) -> None:
        for name, value in options.items():
            _checked(self._highs.setOptionValue(name, value))

    def set_cost(self, cost: Floats) -> None:
        _checked(self._highs.changeColsCost(len(cost), _indices(np.arange(len(cost))), cost))

    def set_bounds(self, lower: Floats, upper: Floats) -> None:
        """Of the leading columns."""
        _checked(self._highs.changeColsBounds(len(lower), _indices(np.arange(len(lower))), lower, upper))

    def add_rows(self, start: Integers, column: Integers, value: Floats, lower: Floats) -> None:
        """Rows `matrix z >= lower`, from the three arrays of a CSR matrix."""
        entries = len(value), _indices(start[:-1]), _indices(column), value
        _checked(self._highs.addRows(len(lower), lower, np.full(len(lower), np.inf), *entries))

    def delete_rows(self, rows: Integers) -> None:
        _checked(self._highs.deleteRows(len(rows), _indices(rows)))

    def reduced_costs(self) -> Floats:
        return np.array(self._highs.getSolution().col_dual)

    def conflict(self, seconds: float) -> tuple[Integers, Integers]:
        """The rows and the bounded columns of an infeasible subsystem. Both are empty if none was found."""
        strategy = highspy.IisStrategy
        irreducible = int(strategy.kIisStrategyFromLp) + int(strategy.kIisStrategyIrreducible)
        self.configure(iis_strategy=irreducible, iis_time_limit=seconds)
        _, found = self._highs.getIis()
        bounded = np.array(found.col_bound_, int) > int(highspy.IisBoundStatus.kIisBoundStatusFree)
        return np.array(found.row_index_, int), np.array(found.col_index_, int)[bounded]

    def _run_interruptibly(self) -> None:
        self._highs.HandleUserInterrupt = True
        finished = threading.Event()

        def work() -> None:
            try:
                self._highs.run()
            finally:
                finished.set()

        threading.Thread(target=work, daemon=True).start()
        try:
            while not finished.wait(0.1):
                pass
        except KeyboardInterrupt:
            self._highs.cancelSolve()
            finished.wait()
            if self._highs.getModelStatus() != _Status.kInterrupt:
                raise

    def _attempt(self, deadline: float) -> Answer | None:
        """One run, from the present basis. None if HiGHS reached no verdict."""
        highs = self._highs
        # HiGHS counts the time of all this model's runs.
        self.configure(time_limit=highs.getRunTime() + max(deadline - time.monotonic(), 0.0))
        if not self._is_mip:  # it can cycle on badly scaled programs, and a retry then does better
            self.configure(simplex_iteration_limit=5_000 + 20 * (highs.getNumRow() + highs.getNumCol()))
        if self._is_mip or highs.getNumNz() > _LONG_RUN:
            self._run_interruptibly()
        else:
            highs.run()
        status = _STATUSES.get(highs.getModelStatus())
        if highs.getModelStatus() == _Status.kUnboundedOrInfeasible:
            status = "unbounded"
        if status in (None, "infeasible", "unbounded"):
            return status and Answer(status)
        info, solution = highs.getInfo(), highs.getSolution()
        iterations = max(info.simplex_iteration_count, 0) + max(info.ipm_iteration_count, 0)
        bound = info.mip_dual_bound if self._is_mip else -math.inf
        if status != "optimal" and info.primal_solution_status != int(highspy.kSolutionStatusFeasible):
            return Answer(status, bound=bound, iterations=iterations)
        z, objective = np.array(solution.col_value), info.objective_function_value
        if self._is_mip or status != "optimal":
            return Answer(status, z, objective, bound, None, iterations)
        return Answer(status, z, objective, objective, np.array(solution.row_dual), iterations)

    def run(
        self, deadline: float = math.inf, accept: Callable[[Answer], Answer | None] | None = None
    ) -> Answer:
        """The first answer that `accept` passes on. "unbounded" leaves open whether any point is feasible."""
        for options in ({}, *_RETRIES):
            usual = {name: self._highs.getOptionValue(name)[1] for name in options}
            if options:
                self._highs.clearSolver()
                self.configure(**options)
            answer = self._attempt(deadline)
            self.configure(**usual)
            answer = accept(answer) if answer and accept else answer
            if answer:
                return answer
        raise SolverError(f"HiGHS found no answer that passed leopt's checks. {USUAL_CAUSE}")


def _dual_bound(program: Program, z: Floats, duals: Floats) -> float:
    """The Lagrangian bound of these row duals. Rounding noise against an absent bound counts as zero."""
    terms, columns = program.value * duals[program.row], len(z)
    reduced = program.cost - sums(program.column, terms, columns)
    noise = 2e-7 + 1e-10 * (abs(program.cost) + sums(program.column, abs(terms), columns))
    activity = sums(program.row, program.value * z[program.column], len(duals))
    bound = program.offset
    for price, lower, upper, level, ignored in (
        (reduced, program.lower, program.upper, z, noise),
        (duals, program.row_lower, program.row_upper, activity, 2e-7 + 1e-13 * abs(duals).max(initial=0)),
    ):
        side = np.where(price > 0, lower, upper)
        is_far = abs(side - level) > 1e6 * (1 + abs(level))
        bound += float(price @ np.where(is_far & (abs(price) <= ignored), level, side))
    return bound


def checker(program: Program, tolerance: float) -> Callable[[Answer], Answer | None]:
    """For `Highs.run`: passes on an answer only if the program itself bears it out."""
    verdicts: list[str] = []

    def accept(answer: Answer) -> Answer | None:
        if answer.status in ("infeasible", "unbounded"):
            # Either can be wrong, so ask twice. Only the proof of a large infeasibility is too slow for that.
            verdicts.append(answer.status)
            is_costly = answer.status == "infeasible" and len(program.value) > _SHORT_RUN
            return answer if len(verdicts) > 1 or is_costly else None
        if answer.z is None:
            return answer
        z = np.where(program.integer, answer.z.round(), answer.z)
        if program.integer.any() and not program.admits(z):
            rounded = solve_linear(program.fixing(program.integer, z[program.integer]), tolerance, math.inf)
            z = z if rounded.z is None else rounded.z
        if not program.admits(z):
            return None if answer.status == "optimal" else replace(answer, z=None, objective=math.inf)
        objective = float(program.cost @ z) + program.offset
        bound = answer.bound if answer.duals is None else _dual_bound(program, z, answer.duals)
        gap = relative_gap(objective, bound, float(abs(program.cost) @ abs(z)))
        if answer.status == "optimal" and gap > tolerance:
            return None
        return replace(answer, z=z, objective=objective, bound=min(bound, objective))

    return accept


def solve_linear(program: Program, tolerance: float, deadline: float, **options: Any) -> Answer:
    """Solve a linear or mixed-integer program, and check the answer against the program itself."""
    if not len(program.cost):  # HiGHS calls this "empty", whatever its rows ask
        empty, duals = np.zeros(0), np.zeros(len(program.row_lower))
        feasible = program.admits(empty)
        return (
            Answer("optimal", empty, program.offset, program.offset, duals)
            if feasible
            else Answer("infeasible")
        )
    gaps = {"mip_rel_gap": 0.9 * tolerance, "mip_abs_gap": 0.0}
    return Highs(program, **gaps, **options).run(deadline, checker(program, tolerance))
