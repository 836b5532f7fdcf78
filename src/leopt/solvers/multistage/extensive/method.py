"""Chooses the extensive form where it suits a tree, and solves it to a plan."""

from __future__ import annotations

import time
from collections.abc import Callable

from leopt.backends.solve_program import solve_program
from leopt.core import CVaR, InfeasibleError, InputError, SolverError, Status
from leopt.core.program import Answer, finer, relative_gap, stop_status
from leopt.solvers.multistage.extensive.plan import TRIAL_NODES, Plan, tabulated
from leopt.solvers.multistage.extensive.tree import Extent, Level, Tree, levels_of
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.no_optimum import SHORTFALL
from leopt.solvers.multistage.risks import Risks
from leopt.solvers.multistage.training import PROOF, Training

MAX_SIZE = 5_000_000
"""Rows, columns and coefficients."""
# What "auto" gives it:
_LINEAR_SIZE = 500_000
_VERTICES_A_NODE = 2  # with more, cuts are shared among paths, which is what makes SDDP fast
_INTEGER_SIZE = 100_000
_CONIC_SIZE = 100_000
_INTEGERS = 2_000
_INTEGERS_BESIDE_CUTS = 400  # on lot sizing, HiGHS takes ten seconds there to find less than cuts do in one
_CONIC_INTEGERS = 30  # that search has no limit on its nodes
_NEAR = 1e-2  # a gap that cuts are unlikely to beat, on a tree that a search could not prove
_TRIAL_SHARE = 0.5  # of the time limit


class ExtensiveForm:
    """`reason` says why the method that ran was chosen, unless the user named it."""

    def __init__(self, graph: Graph, risk: Risks, tolerance: float | None, method: str) -> None:
        self.reason = ""
        self._graph = graph
        self._risk = risk if isinstance(risk, CVaR) else None
        self._tolerance = tolerance or PROOF
        self._is_trial = method == "auto"
        self._is_chosen = method == "extensive"
        obstacle = _obstacle(graph, risk is not self._risk) if method != "sddp" else ""
        if self._is_chosen:
            self._check(obstacle)
        elif self._is_trial:
            self._is_chosen, reason = (False, obstacle) if obstacle else _verdict(graph)
            self.reason = f"{reason[0].upper()}{reason[1:]}."

    def _check(self, obstacle: str) -> None:
        if not obstacle and Extent.of(levels_of(self._graph), MAX_SIZE).size > MAX_SIZE:
            obstacle = f"the tree has more than {MAX_SIZE:,} rows, columns and coefficients"
        if obstacle:
            raise InputError(
                f"The extensive form cannot solve this model, since {obstacle}.",
                hint='The method "sddp" has no such limit.',
            )

    def run(self, training: Training, train: Callable[[], Status], deadline: float) -> Status:
        """Gives the graph a plan and `training` its figures, or else calls `train`.

        That is also for a tree whose relaxation has no optimum, since SDDP can say which path is at fault.
        """
        if not self._is_chosen:
            return train()
        graph = self._graph
        first, *later = levels_of(graph)
        tree = Tree(graph.start[None], first, later, self._risk)
        share = _TRIAL_SHARE if self._is_trial else 1.0
        own_deadline = share * deadline + (1 - share) * time.monotonic()
        answer = self._answer(tree, own_deadline)
        if graph.has_integers and answer.status == "infeasible":
            self._blame_integers(first, later, deadline)
        if answer.z is None:
            self.reason = "It took over from the extensive form, which found no decision."
            return "interrupted" if answer.status == "interrupted" else train()
        tables, value = tabulated(tree, graph.start, answer.z)
        gross = float(tree.reach @ abs(tree.costs(answer.z)))
        training.bound = max(answer.bound / tree.boost, training.bound)
        status: Status = "limit" if time.monotonic() >= own_deadline else "converged"
        if answer.status == "interrupted":
            status = "interrupted"
        elif self._is_trial and relative_gap(value, training.bound, gross) > max(_NEAR, self._tolerance):
            try:
                status = train()
            except (TimeoutError, KeyboardInterrupt) as stop:
                status = stop_status(stop)
            self.reason = "Both methods were tried, and this one found the better policy."
            if training.value is not None and training.value < value:
                return status
        graph.follow(Plan(graph, tables, self._risk))
        training.value = value
        training.gross = gross
        training.bound = min(training.bound, value)
        return "optimal" if relative_gap(value, training.bound, gross) <= self._tolerance else status

    def _answer(self, tree: Tree, deadline: float) -> Answer:
        tolerance = self._tolerance / 2 if self._graph.has_integers else finer(self._tolerance)
        if not self._is_trial:
            return tree.solve(tolerance, deadline)
        try:
            return tree.solve(tolerance, deadline, mip_max_nodes=TRIAL_NODES)
        except SolverError:
            return Answer("limit")

    def _blame_integers(self, first: Level, later: list[Level], deadline: float) -> None:
        """Raise if it is only whole numbers that make the tree infeasible."""
        for depth, level in enumerate([first, *later]):
            program = Tree(self._graph.start[None], first, later[:depth], None).program()
            program = program.without_cost().substituted()
            if depth == len(later) or solve_program(program, deadline=deadline).status == "infeasible":
                if solve_program(program.relaxed(), deadline=deadline).status == "infeasible":
                    return
                raise InfeasibleError(
                    f"The model is infeasible: no decisions with whole numbers in the integer variables meet "
                    f"the constraints on every path up to period {level.position.period}. Fractions would.",
                    hint=SHORTFALL,
                )


def _obstacle(graph: Graph, has_other_risk: bool) -> str:
    if graph.is_endless:
        return "the horizon is endless"
    if graph.is_sampled:
        return "a distribution has too many outcomes to list"
    return "the risk measure is not one CVaR" if has_other_risk else ""


def _verdict(graph: Graph) -> tuple[bool, str]:
    """Whether "auto" tries it, and why."""
    size = _INTEGER_SIZE if graph.has_integers else _LINEAR_SIZE
    extent = Extent.of(levels_of(graph), size)
    is_shared = extent.vertices > _VERTICES_A_NODE * len(graph.nodes)
    most = _INTEGERS_BESIDE_CUTS if is_shared else _INTEGERS
    has_cones = any(position.step.problem.second.cones for position in graph.positions)
    if has_cones:
        most = _CONIC_INTEGERS
    if extent.size > size or extent.integers > most:
        return False, "the tree is too large for one program"
    if graph.has_integers:
        return True, "the tree is small, and with integers only a search of all of it is sure of a proof"
    if has_cones and extent.size <= _CONIC_SIZE:
        return True, "the tree is small, and cuts close in slowly on a curved cost"
    if is_shared:
        return False, "many paths share each node, and so its cuts"
    return True, "the paths share few nodes, so they would share few cuts"
