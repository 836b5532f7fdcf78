"""HiGHS, with its return codes checked. Its answers are claims, which `linear` and `mixed_integer` check."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import highspy
import numpy as np

from leopt.core import Floats, Integers, SolverError
from leopt.core.program import Answer, Program

_Status = highspy.HighsModelStatus
_STATUSES: dict[Any, Any] = {
    _Status.kOptimal: "optimal",
    _Status.kInfeasible: "infeasible",
    _Status.kUnbounded: "unbounded",
    _Status.kTimeLimit: "limit",
    _Status.kSolutionLimit: "limit",  # on nodes
    _Status.kInterrupt: "interrupted",
    _Status.kUnboundedOrInfeasible: "unbounded",
}
_BASIS_STATUSES = {int(status): status for status in highspy.HighsBasisStatus.__members__.values()}
BASIC = int(highspy.HighsBasisStatus.kBasic)
AT_LOWER = int(highspy.HighsBasisStatus.kLower)

# Each retry starts cold, and changes what most often lies behind a wrong or missing answer.
_RETRIES: tuple[dict[str, Any], ...] = (
    {"presolve": "off", "primal_feasibility_tolerance": 1e-9, "mip_feasibility_tolerance": 1e-9},
    {
        "presolve": "on",
        "simplex_strategy": 4,  # primal
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-9,
    },
    {"presolve": "on", "primal_feasibility_tolerance": 1e-7, "dual_feasibility_tolerance": 1e-7},
    {"presolve": "off", "solver": "ipm"},
)
TIGHT: dict[str, Any] = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
USUAL_CAUSE = "Terms that cancel to almost nothing, or numbers over 15 digits apart, are the usual cause."
_LONG_RUN = 30_000  # coefficients, from which a run is worth a thread that lets Ctrl-C through
# Generous limits. HiGHS can cycle on badly scaled programs, and a retry then does better.
_MAX_IPM_ITERATIONS = 1_000
_MAX_PIVOTS = 5_000
_MAX_PIVOTS_PER_LINE = 20  # on top, for each row and column


def _checked(status: Any) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS refused the model. A coefficient is probably too large, even after scaling.")


def _indices(values: Any) -> Any:
    return np.asarray(values, np.int32)


class Highs:
    """One HiGHS model, which keeps its basis from one change to the next."""

    def __init__(self, program: Program, **options: Any) -> None:
        self._highs = highspy.Highs()
        self._is_mip = bool(program.integer.any())
        self._highs.silent()
        # By default HiGHS drops small coefficients and refuses large ones.
        self.configure(small_matrix_value=1e-12, large_matrix_value=1e30)
        self.configure(ipm_iteration_limit=_MAX_IPM_ITERATIONS, **options)
        rows = len(program.row_lower)
        order = np.argsort(program.row, kind="stable")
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

    def set_row_limits(self, lower: Floats, upper: Floats) -> None:
        _checked(self._highs.changeRowsBounds(len(lower), _indices(np.arange(len(lower))), lower, upper))

    def add_rows(self, start: Integers, column: Integers, value: Floats, lower: Floats) -> None:
        """Rows `matrix z >= lower`, from the three arrays of a CSR matrix."""
        entries = len(value), _indices(start[:-1]), _indices(column), value
        _checked(self._highs.addRows(len(lower), lower, np.full(len(lower), np.inf), *entries))

    def add_columns(self, cost: Floats, row: Integers, column: Integers, value: Floats) -> None:
        """Nonnegative variables. Their coefficients are in order of `column`, which counts from zero."""
        start = np.searchsorted(column, np.arange(len(cost)))
        bounds = np.zeros(len(cost)), np.full(len(cost), np.inf)
        entries = len(value), _indices(start), _indices(row), value
        _checked(self._highs.addCols(len(cost), cost, *bounds, *entries))

    def delete_rows(self, rows: Integers) -> None:
        _checked(self._highs.deleteRows(len(rows), _indices(rows)))

    def reduced_costs(self) -> Floats:
        return np.array(self._highs.getSolution().col_dual)

    def dual_ray(self) -> Floats | None:
        """Multipliers of the rows that are meant to prove the last run's "infeasible"."""
        if not self._highs.getDualRayExist()[1]:
            return None
        _, exists, ray = self._highs.getDualRay()
        return np.array(ray) if exists else None

    def start_from_rows_of(self, other: Highs) -> None:
        """Take the basis of `other`, whose rows are this model's last columns."""
        basis = other._highs.getBasis()
        if basis.valid:
            rows = basis.row_status
            basis.col_status += rows
            basis.row_status = [highspy.HighsBasisStatus.kLower] * len(rows)
            self._highs.setBasis(basis)

    def basis(self) -> Integers | None:
        """The status of each column, and then of each row. BASIC is one of them."""
        basis = self._highs.getBasis()
        return np.fromiter(map(int, basis.col_status + basis.row_status), np.int64) if basis.valid else None

    def starter(self, statuses: Integers) -> Callable[[], None]:
        """What makes the next run start from this basis, and forget all earlier runs."""
        basis = highspy.HighsBasis()
        listed = [_BASIS_STATUSES[status] for status in statuses.tolist()]
        basis.col_status = listed[: self._highs.getNumCol()]
        basis.row_status = listed[self._highs.getNumCol() :]
        basis.valid = True
        basis.alien = False

        def start() -> None:
            self._highs.clearSolver()
            _checked(self._highs.setBasis(basis))

        return start

    def start_from(self, z: Floats) -> None:
        """A search's first point, by its leading columns. HiGHS finds the others, or drops the point."""
        self._highs.setSolution(len(z), _indices(np.arange(len(z))), z)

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

    def attempt(self, deadline: float) -> Answer | None:
        """One run, from the present basis. None if HiGHS reached no verdict."""
        highs = self._highs
        spent = 0.0 if self._is_mip else highs.getRunTime()  # HiGHS adds up the runs of a linear program only
        self.configure(time_limit=spent + max(deadline - time.monotonic(), 0.0))
        if not self._is_mip:
            lines = highs.getNumRow() + highs.getNumCol()
            self.configure(simplex_iteration_limit=_MAX_PIVOTS + _MAX_PIVOTS_PER_LINE * lines)
        if self._is_mip or highs.getNumNz() > _LONG_RUN:
            self._run_interruptibly()
        else:
            highs.run()
        status = _STATUSES.get(highs.getModelStatus())
        if status in (None, "infeasible", "unbounded"):
            return status and Answer(status)
        info = highs.getInfo()
        solution = highs.getSolution()
        iterations = max(info.simplex_iteration_count, 0) + max(info.ipm_iteration_count, 0)
        bound = info.mip_dual_bound if self._is_mip else -math.inf
        if status != "optimal" and info.primal_solution_status != int(highspy.kSolutionStatusFeasible):
            return Answer(status, bound=bound, iterations=iterations)
        z = np.array(solution.col_value)
        objective = info.objective_function_value
        if self._is_mip or status != "optimal":
            earlier = tuple(np.array(point.col_value) for point in highs.getSavedMipSolutions()[-2::-1])
            return Answer(status, z, objective, bound, iterations=iterations, earlier=earlier)
        duals = np.array(solution.row_dual)
        return Answer(status, z, objective, bound=objective, duals=duals, iterations=iterations)

    def run(
        self, deadline: float = math.inf, accept: Callable[[Answer], Answer | None] | None = None
    ) -> Answer:
        """The first answer that `accept` passes on. "unbounded" leaves open whether any point is feasible."""
        for options in ({}, *_RETRIES):
            usual = {name: self._highs.getOptionValue(name)[1] for name in options}
            if options:
                self._highs.clearSolver()
                self.configure(**options)
            answer = self.attempt(deadline)
            self.configure(**usual)
            answer = accept(answer) if answer and accept else answer
            if answer:
                return answer
        raise SolverError(f"HiGHS found no answer that passed leopt's checks. {USUAL_CAUSE}")
