"""The backward step: solve every outcome that follows a state, and turn the answers into cuts."""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Risk, maxima
from leopt.solvers.multistage.graph import Fork, Future, Node
from leopt.solvers.multistage.programs import INFEASIBLE, SOLVED, UNBOUNDED, Answers, Batch
from leopt.solvers.multistage.rays import Rays
from leopt.solvers.multistage.risks import Risks, of_period
from leopt.solvers.multistage.runner import Runner

_MAX_DEPTH = 100  # periods through which one step chases a first bound. Later passes do the rest.
_MAX_ROUNDS = 1_000
_NOISE = 1e-11  # of the largest coefficient of a state. A certificate weighs its rows by about 1.
_CONIC_NOISE = 1e-7
_MAX_FEASIBILITY_CUTS = 200  # from one batch
# Microseconds of Python, for a call of a risk measure and for one that adds cuts.
_APPRAISAL = 60.0
_ADDING = 8.0


class Backward:
    """`risk` is for costs in the graph's unit. `cuts` counts those that it has added."""

    def __init__(self, runner: Runner, risk: Risks) -> None:
        self.runner = runner
        self.risk = risk
        self.cuts = 0
        self.feasibility_cuts = 0
        self._rays = Rays(self)

    def refine(self, future: Future, states: Floats, depth: int = 0) -> float:
        """Add cuts at these states. Returns by how much they raised the cost-to-go there, in all."""
        if not future.children:
            return 0.0
        fork = future.fork
        for _ in range(_MAX_ROUNDS):
            found = self.solved(fork, states)
            if _keep_bases(fork, found):
                return self._add_optimality_cuts(fork, states, found)[future]
            if self._add_feasibility_cuts(fork, states, found):
                if len(future.children) == len(fork.nodes):
                    return np.inf
                # The state may be infeasible only for nodes that this future does not lead to.
                fork = _own_fork(future)
                continue
            if depth >= _MAX_DEPTH or not self._bound_children(fork, states, found, depth):
                break
        return np.inf

    def refine_together(self, visits: dict[Future, Floats]) -> float:
        """The same for futures of one fork, each with its states. Mostly one batch a child serves all."""
        if len(visits) > 1:
            fork = next(iter(visits)).fork
            states = np.concatenate(list(visits.values()))
            found = self.solved(fork, states)
            if _keep_bases(fork, found):
                gains = self._add_optimality_cuts(fork, states, found)
                return sum(gains[future] * len(own) for future, own in visits.items()) / len(states)
        return sum(self.refine(future, states) for future, states in visits.items())

    def plane(self, future: Future, state: Floats) -> Floats | None:
        """The cost-to-go at a state and its slope, from the children's cuts. None if it is infeasible."""
        fork = _own_fork(future)
        found = self.solved(fork, state[None])
        if any((answers.status == INFEASIBLE).any() for answers in found):
            return None
        planes = [answers.planes[None] for answers in found]
        return np.asarray(self._under_risk(future, fork, planes)[0])

    def error(self, future: Future, states: Floats) -> float:
        """By how much new cuts at these states would raise the cost-to-go there, in all. It adds none."""
        fork = _own_fork(future)
        found = self.solved(fork, states)
        if not (future.cuts.is_bounded and all(answers.is_solved for answers in found)):
            return np.inf
        planes = [answers.planes.reshape(len(states), -1, 1 + answers.incoming) for answers in found]
        return float((self._under_risk(future, fork, planes)[:, 0] - future.cuts.at(states)).clip(0).sum())

    def appraised(self, future: Future, values: Floats) -> tuple[float, Floats]:
        """The risk value of one value for each joint outcome, and its derivatives."""
        found, weights = appraised(self.risk, future, values[None])
        return float(found[0]), weights[0]

    def solved(self, fork: Fork, states: Floats) -> list[Answers]:
        batches = [
            Batch(states, node.outcomes.values, node.future.cuts.selection, node.basis, is_for_cuts=True)
            for node in fork.nodes
        ]
        if len(batches) == 1:
            return [self.runner.solve(fork.nodes[0], batches[0])]
        return self.runner.solve_all(fork.nodes, batches)

    def _add_optimality_cuts(self, fork: Fork, states: Floats, found: list[Answers]) -> dict[Future, float]:
        """Returns each future's gain."""
        planes = [answers.planes.reshape(len(states), -1, 1 + answers.incoming) for answers in found]
        if self.risk:
            mixed = [self._under_risk(own, fork, planes) for own in fork.futures]
        elif len(found) == len(fork.futures) == 1:
            mixed = [fork.nodes[0].outcomes.weights @ planes[0]]
        else:
            means = [node.outcomes.weights @ own for node, own in zip(fork.nodes, planes, strict=True)]
            mixed = list(np.tensordot(fork.transition, means, 1))
        gains = {}
        for own, plane in zip(fork.futures, mixed, strict=True):
            count, gains[own] = own.cuts.add(states, plane)
            self.cuts += count
        self.runner.charge(_ADDING * len(gains))
        return gains

    def _under_risk(self, future: Future, fork: Fork, planes: list[Floats]) -> Floats:
        of_node = dict(zip(fork.nodes, planes, strict=True))
        joint = np.concatenate([of_node[child] for child in future.children], axis=1)
        values, weights = appraised(self.risk, future, joint[:, :, 0])
        mixed = np.einsum("so,soj->sj", weights, joint)
        mixed[:, 0] = values
        self.runner.charge(_APPRAISAL)
        risk = _risk_after(self.risk, future)
        self.runner.work += len(values) * (
            joint.shape[1] / 20 if risk is None or risk.takes_tables else _APPRAISAL
        )
        return np.asarray(mixed)

    def _add_feasibility_cuts(self, fork: Fork, states: Floats, found: list[Answers]) -> bool:
        """Whether any outcome was infeasible."""
        has_any = False
        for node, reaches, answers in zip(fork.nodes, fork.transition.T, found, strict=True):
            rows = np.flatnonzero(answers.status == INFEASIBLE)
            rows = rows[np.argsort(-answers.planes[rows, 0], kind="stable")[:_MAX_FEASIBILITY_CUTS]]
            has_any |= len(rows) > 0
            at = states[rows // (len(answers.table) // len(states))]
            for number in np.flatnonzero(reaches) if len(rows) else ():
                planes = _without_noise(node, answers.planes[rows])
                count, _ = fork.futures[number].cuts.add(at, planes, is_feasibility=True)
                self.cuts += count
                self.feasibility_cuts += count
        return has_any

    def _bound_children(self, fork: Fork, states: Floats, found: list[Answers], depth: int) -> bool:
        """Add cuts for each child that has no lower bound yet. Returns whether there were any."""
        before = self.cuts
        for node, answers in zip(fork.nodes, found, strict=True):
            for row in np.flatnonzero(answers.status == UNBOUNDED)[:1]:
                state, outcome = divmod(row, len(node.outcomes.values))
                self._rays.cut_off(node, states[state], node.outcomes.values[outcome])
            if not node.future.cuts.is_bounded and answers.status[0] == SOLVED:
                self.refine(node.future, answers.outgoing[:1], depth + 1)
        return self.cuts > before


def _keep_bases(fork: Fork, found: list[Answers]) -> bool:
    """Returns whether every answer is a lower bound."""
    for node, answers in zip(fork.nodes, found, strict=True):
        node.basis = answers.basis
    return all(
        one.is_solved and node.future.cuts.is_bounded for node, one in zip(fork.nodes, found, strict=True)
    )


def _without_noise(node: Node, planes: Floats) -> Floats:
    """A slope that only rounding left in a feasibility cut would offer a way out at a huge state."""
    problem = node.position.step.problem
    links = problem.technology
    noise = _CONIC_NOISE if problem.second.cones else _NOISE
    sizes = np.r_[0.0, maxima(links.column, abs(links.values.base), links.shape[1])]
    return np.where(abs(planes) < noise * sizes, 0.0, planes)


def _own_fork(future: Future) -> Fork:
    return Fork([future], list(future.children), future.probabilities[None])


def joint_weights(future: Future) -> Floats:
    """Of the outcomes of all its children, end to end."""
    pairs = zip(future.probabilities, future.children, strict=True)
    return np.concatenate([probability * child.outcomes.weights for probability, child in pairs])


def _risk_after(risk: Risks, future: Future) -> Risk | None:
    return of_period(risk, future.children[0].position.period) if future.is_at_risk else None


def appraised(risk: Risks, future: Future, values: Floats) -> tuple[Floats, Floats]:
    """For each row of values, one for each of its joint outcomes: the risk value, and its derivatives."""
    weights = joint_weights(future)
    risk = _risk_after(risk, future)
    if risk is None or len(weights) == 1:
        return values @ weights, np.broadcast_to(weights, values.shape)
    outcomes = np.vstack([child.outcomes.values for child in future.children])
    return risk.appraise_rows(values, weights, outcomes)
