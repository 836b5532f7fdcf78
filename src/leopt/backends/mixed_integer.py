"""Mixed-integer linear programs.

HiGHS's bound on one has no certificate. It is wrong at times where coefficients are huge and, in about one
small program of two thousand, where its presolve errs. So big-M values are cut down first, and presolve is
either left out or checked by a run without it. In a program that stays badly scaled, leopt's own branch
and bound, whose every node is proved, comes first.
"""

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.backends.big_m import LARGEST_ENTRY, Switches
from leopt.backends.branch_and_bound import branch_and_bound
from leopt.backends.highs import USUAL_CAUSE, Highs
from leopt.backends.linear import solve_linear
from leopt.backends.optimality import PrimalDual
from leopt.core import Floats, SolverError, Stopped
from leopt.core.program import GAP_SHARE, Answer, Program, finer, magnitude, relative_gap, stop_status

_LARGEST_COST = 2.0**26  # after scaling. As with LARGEST_ENTRY, HiGHS's word alone is not taken beyond it.
_TREE_WORK = 2_000_000  # nodes times coefficients: a few seconds
_MAX_NODES = 2_000  # of a search that has another to fall back on
_WELL_SCALED_DIVISOR = 20  # of those nodes, where HiGHS's second opinion is nearly as good as a proof
_RELAXATION_GAP = 1e-6
_FINEST_CUTOFF = 1e-9  # HiGHS's strictest tolerance here
_FINEST_GAP = 1e-13  # rounding keeps a smaller one from closing
_SMALL = 3_000  # coefficients, up to which presolve saves little
_CHECK_SHARE = 0.25  # of a run's time, for looking for a better point than its presolve allowed
_LARGE = 30_000  # coefficients, past which a run without presolve gets no further than its first heuristics
_LARGE_CHECK_SHARE = 0.05
_MIN_CHECK = 0.1  # seconds
_NO_PRESOLVE: dict[str, Any] = {"presolve": "off"}
_STRICT: dict[str, Any] = {"mip_feasibility_tolerance": 1e-9}


def _is_well_scaled(program: Program) -> bool:
    entries = abs(program.value).max(initial=0.0)
    return bool(entries <= LARGEST_ENTRY and abs(program.cost).max(initial=0.0) <= _LARGEST_COST)


def solve_mixed_integer(
    program: Program,
    tolerance: float,
    deadline: float,
    feasibility: float,
    start: Floats | None,
    **options: Any,
) -> Answer:
    """The status "unbounded" leaves open whether any point is feasible."""
    search = _CheckedSearch(program, tolerance, deadline, feasibility, start, options)
    try:
        return search.run()
    except (TimeoutError, KeyboardInterrupt) as stop:
        return replace(search.best, status=stop_status(stop))


class _CheckedSearch:
    def __init__(
        self,
        program: Program,
        tolerance: float,
        deadline: float,
        feasibility: float,
        start: Floats | None,
        options: dict[str, Any],
    ) -> None:
        self._program = program
        self._tolerance = tolerance
        self._deadline = deadline
        self._feasibility = feasibility
        self._start = start
        self._options = options
        self.best = Answer("optimal")

    def run(self) -> Answer:
        program = self._program if _is_well_scaled(self._program) else self._tightened()
        needed = 1 if _is_well_scaled(program) else 2
        # Without presolve, unbounded integers can keep a search going for ever.
        limited = _NO_PRESOLVE | {"mip_max_nodes": _MAX_NODES}
        quick = [limited] if len(program.value) <= _SMALL else []
        claims: list[Answer] = []
        for options in [*quick, {}] if _is_well_scaled(program) else []:
            claims += self._ask_highs(program, options)
            if verdict := self._agreed(claims, needed):
                return verdict
            if claims:
                break
        with suppress(SolverError):
            if verdict := self._by_own_tree(program):
                return verdict
        for options in (_STRICT, _STRICT | limited, {"random_seed": 1}, _STRICT | _NO_PRESOLVE):
            if options == _STRICT | _NO_PRESOLVE and self.best.z is None:
                break
            claims += self._ask_highs(program, options)
            if verdict := self._agreed(claims, needed):
                return verdict
        raise SolverError(f"HiGHS found no integer answer that passed leopt's checks. {USUAL_CAUSE}")

    def _tightened(self) -> Program:
        switches = Switches(self._program)
        if not switches:
            return self._program
        if abs(switches.tightened().value[self._program.integer[self._program.column]]).max() > LARGEST_ENTRY:
            with suppress(SolverError):
                self._cut_off(switches)
        return switches.tightened()

    def _cut_off(self, switches: Switches) -> None:
        """Any decision's objective limits the others. Rounding up opens whatever the relaxation uses."""
        z = solve_linear(self._program, _RELAXATION_GAP, self._deadline).finished().z
        if z is not None:
            self._offer(np.ceil(z))
        if self.best.z is not None:
            switches.cut_off(self.best.objective, self._deadline)

    def _offer(self, z: Floats) -> None:
        """Keep the best point with the whole numbers nearest to those of `z`."""
        program = self._program
        z = np.where(program.integer, z.round() + 0.0, z)
        point = PrimalDual.of(program, z, np.zeros(len(program.row_lower)))
        found: Floats | None = point.z
        if point.violations.any() or (point.z != z)[program.integer].any() or not _is_well_scaled(program):
            held = program.fixing(program.integer, z[program.integer]).substituted()
            found = solve_linear(held, finer(self._tolerance), math.inf, self._feasibility).z
        if found is not None and program.admits(found) and program.objective(found) < self.best.objective:
            self.best = replace(self.best, z=found, objective=program.objective(found))

    def _ask_highs(self, program: Program, options: dict[str, Any]) -> list[Answer]:
        """Its claim, if it makes one. A stop is raised."""
        gaps = {"mip_rel_gap": GAP_SHARE * self._tolerance, "mip_abs_gap": 0.0}
        start = time.monotonic()
        highs = Highs(program, **gaps, **(self._options | options))
        if self._start is not None:
            highs.start_from(self._start)
        claim = highs.attempt(self._deadline)
        if claim is None:
            return []
        iterations = self.best.iterations + claim.iterations
        self.best = replace(self.best, iterations=iterations, earlier=claim.earlier)
        if claim.z is not None:
            self._offer(claim.z)
        if claim.status in ("limit", "interrupted") and _is_well_scaled(program):
            self.best = replace(self.best, bound=min(max(self.best.bound, claim.bound), self.best.objective))
        if claim.status == "limit" and "mip_max_nodes" in options and time.monotonic() < self._deadline:
            return []
        if claim.finished().status == "optimal" and "presolve" not in self._options | options:
            share = _CHECK_SHARE if len(program.value) <= _LARGE else _LARGE_CHECK_SHARE
            self._check_presolve(program, claim.bound, max(share * (time.monotonic() - start), _MIN_CHECK))
        return [claim]

    def _check_presolve(self, program: Program, bound: float, seconds: float) -> None:
        """Look, without presolve, for a point below `bound`. No true result depends on `seconds`."""
        cutoff = bound - max(self._tolerance, _FINEST_CUTOFF) * magnitude(bound, 0.0)
        highs = Highs(program, **(self._options | _NO_PRESOLVE | {"objective_bound": cutoff}))
        found = highs.attempt(min(time.monotonic() + seconds, self._deadline))
        before = self.best
        if found and found.z is not None and found.objective < cutoff:
            self._offer(found.z)
        self.best = self.best if self.best.objective < cutoff else before
        if found and found.status == "interrupted":
            raise Stopped

    def _agreed(self, claims: list[Answer], needed: int) -> Answer | None:
        """The verdict, if so many claims bear it out. One that a known point refutes does not count."""
        best = self.best
        if any(claim.status == "unbounded" for claim in claims):
            relaxed = solve_linear(self._program, _RELAXATION_GAP, self._deadline).finished()
            return relaxed if relaxed.z is None else None
        if best.z is None:
            is_infeasible = sum(claim.status == "infeasible" for claim in claims) >= 2
            return Answer("infeasible") if is_infeasible else None
        gross = self._program.gross(best.z)
        allowed = max(self._tolerance, _FINEST_GAP)
        bounds = [
            claim.bound
            for claim in claims
            if claim.status == "optimal"
            and relative_gap(best.objective, claim.bound, gross) <= allowed
            and relative_gap(claim.bound, best.objective, gross) <= allowed
        ]
        return replace(best, bound=min(best.objective, *bounds)) if len(bounds) >= needed else None

    def _by_own_tree(self, program: Program) -> Answer | None:
        """None if the tree grows too large."""
        if "objective_bound" in self._options:
            return None
        max_nodes = min(_TREE_WORK // (1 + len(program.value)), _MAX_NODES)
        if _is_well_scaled(program):
            max_nodes //= _WELL_SCALED_DIVISOR

        def solve_node(node: Program) -> Answer:
            return solve_linear(
                node, finer(self._tolerance), self._deadline, self._feasibility, presolve="off"
            )

        found = branch_and_bound(program, solve_node, self._tolerance, self._deadline, self.best.z, max_nodes)
        if found.status in ("infeasible", "unbounded"):
            return found
        if found.z is not None and found.objective < self.best.objective:
            self._offer(found.z)
        self.best = replace(self.best, bound=min(found.bound, self.best.objective))
        if found.status == "interrupted":
            raise Stopped
        return self.best if found.status == "optimal" and self.best.z is not None else None
