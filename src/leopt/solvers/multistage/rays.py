"""Cuts for a program that is unbounded because its cuts underrate how the cost-to-go grows.

Along a ray only growth counts, so the later programs are solved with all their limits at zero. Their duals
are feasible for the true programs too, and give cuts with the exact slope (Van Slyke and Wets). If no period
has a cut to add, the ray goes on through the whole tree, and proves the model unbounded.

A cone may have no such duals. Then far points stand in for rays, each further out than the last.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leopt.backends.optimality import PrimalDual
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, SolverError, sums
from leopt.core.arrays import members
from leopt.core.program import Answer, Program
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.graph import Future, Node
from leopt.solvers.multistage.no_optimum import unbounded
from leopt.solvers.multistage.programs import SOLVED

if TYPE_CHECKING:
    from leopt.solvers.multistage.backward import Backward

_TOLERANCE = 1e-9
_MAX_WIDTH = 2_000  # probes of one step
_FAR = 1e6  # values at which a risk measure's own constants, such as a target, no longer count
_FIRST_REACH = 2.0**6  # scaling puts quantities near 2**8
_LAST_REACH = 2.0**24
_SETTLED = 1e-2  # the share of the cost-to-go below which a far point's cut is not worth another there
_SOLVE = 1_000  # microseconds of work


class _Probe(NamedTuple):
    """A direction of the state, or a far state, at which to hold a future against its children."""

    future: Future
    state: Floats


Trial = Callable[[_Probe], tuple[bool, list[_Probe]]]
"""Whether a probe gave a cut, and where the children go from it."""


class _ConeError(Exception):
    pass


class Rays:
    def __init__(self, backward: Backward) -> None:
        self._backward = backward
        self._reach: dict[Node, float] = {}
        self._has_cones = False
        self._is_complete = True

    def cut_off(self, node: Node, state: Floats, outcome: Floats) -> None:
        """Add cuts against this unbounded program. Raises UnboundedError if none is due."""
        try:
            if not self._has_cones:
                return self._cut_off_rays(node, state, outcome)
        except _ConeError:
            self._has_cones = True
        return self._cut_off_far_point(node, state, outcome)

    def _solved(self, program: Program) -> Answer:
        runner = self._backward.runner
        runner.work += _SOLVE + 2 * len(program.value)
        return solve_program(program, _TOLERANCE, runner.context.deadline).finished()

    def _search(self, first: _Probe, trial: Trial) -> bool:
        """Go on until some step gains a cut, and carry that back. Returns whether one did."""
        self._is_complete = True
        passed: list[_Probe] = []
        latest = [first] if first.future.children else []
        while latest:
            found = [trial(probe) for probe in latest]
            if any(is_cut for is_cut, _ in found):
                for probe in reversed(passed):
                    trial(probe)
                return True
            passed += latest
            following = (probe for _, own in found for probe in own if probe.future.children)
            latest = list({_key(probe): probe for probe in following}.values())
            self._is_complete &= len(latest) <= _MAX_WIDTH
            latest = latest[:_MAX_WIDTH]
        return False

    def _cut_off_rays(self, node: Node, state: Floats, outcome: Floats) -> None:
        while True:
            answer = self._solved(_homogeneous(node, _program(node, 0 * state, outcome), 0 * state, outcome))
            if answer.ray is None:
                return
            if self._search(_direction(node, answer.ray), self._along_ray):
                continue
            if not self._is_complete:
                raise SolverError(
                    f"The model seems unbounded from period {node.position.period} on, but its tree is too "
                    "large to prove it.",
                    hint="Give the variables bounds, however wide.",
                )
            raise unbounded(node, state, outcome)

    def _along_ray(self, probe: _Probe) -> tuple[bool, list[_Probe]]:
        future, ray = probe
        planes = []
        following = []
        is_whole = True
        for node in future.children:
            outcomes = node.outcomes.values
            planes.append(np.zeros((len(outcomes), 1 + len(ray))))
            for rows in _alike(node):
                program = _program(node, 0 * ray, outcomes[rows[0]])
                homogeneous = _homogeneous(node, program, ray, outcomes[rows[0]])
                answer = self._solved(homogeneous)
                if answer.status == "infeasible":
                    duals = self._solved(homogeneous.elastic()).duals
                    cuts = _planes(node, program.without_cost(), duals, outcomes[rows], is_priced=False)
                    return self._add(future, ray, cuts[cuts[:, 0].argmax()], is_feasibility=True), []
                point = answer.z if answer.ray is None else answer.ray
                assert point is not None
                following.append(_direction(node, point))
                is_whole &= answer.ray is None and node.future.cuts.is_bounded
                if is_whole:
                    planes[-1][rows] = _planes(node, program, answer.duals, outcomes[rows], is_priced=True)
        is_cut = is_whole and self._add(future, ray, self._mixed(future, ray, np.vstack(planes)), False)
        return is_cut, [own for own in following if own.state.any() or not own.future.cuts.is_bounded]

    def _mixed(self, future: Future, ray: Floats, planes: Floats) -> Floats:
        """Under the weights that the risk measure gives them far out along the ray."""
        growth = planes[:, 1:] @ ray
        growth *= _FAR / (abs(growth).max() or 1.0)
        value, weights = self._backward.appraised(future, growth)
        plane = weights @ planes
        plane[0] += value - weights @ growth
        return np.asarray(plane)

    def _add(self, future: Future, ray: Floats, plane: Floats, is_feasibility: bool) -> bool:
        is_new = future.cuts.add_along(ray, plane, is_feasibility)
        self._backward.cuts += is_new
        self._backward.feasibility_cuts += is_new and is_feasibility
        return is_new

    def _cut_off_far_point(self, node: Node, state: Floats, outcome: Floats) -> None:
        program = _program(node, state, outcome)
        inside = self._solved(program.without_cost()).z
        while inside is not None and self._reach.setdefault(node, _FIRST_REACH) <= _LAST_REACH:
            reach = np.append(np.full(len(inside) - 1, self._reach[node]), np.inf)
            lower = np.maximum(program.lower, inside - reach)
            upper = np.minimum(program.upper, inside + reach)
            far = self._solved(replace(program, lower=lower, upper=upper)).z
            if far is None:
                break
            if self._search(_Probe(node.future, _left(node, far)), self._at_far_point):
                return
            self._reach[node] *= 4
        if self._reach.get(node, 0) > _LAST_REACH:
            raise unbounded(node, state, outcome)
        raise SolverError("A period's program is unbounded, but the solver found no point of it.")

    def _at_far_point(self, probe: _Probe) -> tuple[bool, list[_Probe]]:
        future, state = probe
        gain = self._backward.refine(future, state[None])
        if gain > _SETTLED * (1 + abs(future.cuts.at(state[None])[0])):
            return True, []
        found = zip(future.fork.nodes, self._backward.solved(future.fork, state[None]), strict=True)
        # One outcome of each child keeps the search narrow.
        return False, [_Probe(node.future, own.outgoing[0]) for node, own in found if own.status[0] == SOLVED]


def _program(node: Node, state: Floats, outcome: Floats) -> Program:
    programs = BackendPrograms(node.position.step, node.position.programs.discount)
    return programs.program(state, outcome, node.future.cuts.selected()).relaxed()


def _homogeneous(node: Node, program: Program, ray: Floats, outcome: Floats) -> Program:
    """What is left of the `program` at state zero, seen from far out along the ray."""
    if program.cones:
        raise _ConeError
    links = node.position.step.problem.technology
    shift = sums(links.row, links.values.at(outcome) * ray[links.column], len(program.row_lower))
    cone = program.recession()
    return replace(
        cone,
        lower=np.where(cone.lower, -np.inf, 0.0),
        upper=np.where(cone.upper, np.inf, 0.0),
        row_lower=cone.row_lower - shift,
        row_upper=cone.row_upper - shift,
    )


def _alike(node: Node) -> list[np.ndarray]:
    """The outcomes in groups that differ only in their limits, and so share a homogeneous program."""
    problem = node.position.step.problem
    vectors = problem.first.cost, problem.second.cost, problem.second.matrix.values, problem.technology.values
    entries = np.unique(np.concatenate([vector.entry for vector in vectors]))
    if not entries.size:
        return [np.arange(len(node.outcomes.values))]
    return members(np.unique(node.outcomes.values[:, entries], axis=0, return_inverse=True)[1].ravel())


def _planes(node: Node, program: Program, duals: Floats | None, outcomes: Floats, is_priced: bool) -> Floats:
    """For each of these like outcomes, the dual objective at state zero, and its slope in the state.

    `program` is that of the first outcome, at state zero.
    """
    assert duals is not None
    problem = node.position.step.problem
    iterate = PrimalDual.of(program, np.zeros(len(program.cost)), duals)
    prices = iterate.duals[: len(problem.second.row_lower)]
    values = problem.offset.at(outcomes)[:, 0] * is_priced
    for limits, rows in (problem.second.row_lower, prices > 0), (problem.second.row_upper, prices < 0):
        values += limits.take(np.flatnonzero(rows)).at(outcomes) @ prices[rows]
    values += program.objective(iterate.z) - iterate.gap(_TOLERANCE) - values[0]
    if not np.isfinite(values).all():
        raise SolverError(f"The duals of a program in period {node.position.period} give no bound.")
    links = problem.technology
    slope = problem.first.cost.at(outcomes[0]) * is_priced
    slope -= sums(links.column, links.values.at(outcomes[0]) * prices[links.row], len(slope))
    return np.column_stack([values, np.tile(slope, (len(values), 1))])


def _left(node: Node, point: Floats) -> Floats:
    step = node.position.step
    return point[: step.outgoing] * step.units[: step.outgoing]


def _direction(node: Node, point: Floats) -> _Probe:
    """The state that a ray leaves, at a length of one in the step's units."""
    size = node.position.step.outgoing
    point = np.where(abs(point) > 1e-13 * abs(point[:-1]).max(initial=0.0), point, 0.0)  # rounding
    return _Probe(node.future, _left(node, point) / (abs(point[:size]).max(initial=0.0) or 1.0))


def _key(probe: _Probe) -> tuple[Future, bytes]:
    """Any one probe gives a future its first bound."""
    future, state = probe
    return future, (state.astype(np.float32) + 0).tobytes() if future.cuts.is_bounded else b""
