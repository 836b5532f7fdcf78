"""The policy graph: the steps in their order, each with its nodes, and the cost-to-go after each node."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leopt.core import Distribution, Floats, Integers, Layout, ModelError, located
from leopt.core.arrays import connected, cumulative, members
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.period import Period
from leopt.core.multistage.process import Layer, Process
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.floors import least_cost, least_cost_by_intervals, least_cost_of_period
from leopt.solvers.multistage.integers.programs import IntegerPrograms
from leopt.solvers.multistage.outcomes import Outcomes
from leopt.solvers.multistage.programs import Programs
from leopt.solvers.multistage.steps import Range, Step, steps_of
from leopt.solvers.multistage.tableau import TableauPrograms
from leopt.solvers.multistage.tableau.tangents import TangentPrograms
from leopt.solvers.multistage.units import scalings

if TYPE_CHECKING:
    from leopt.solvers.multistage.extensive.plan import Plan

_MAX_CYCLE = 100_000
_MAX_EXACT = 300  # programs with quadratic costs, which Clarabel solves in about a second. More get tangents.


@dataclass(eq=False)
class Position:
    """One step of one period."""

    period: int
    model: Period
    """With the process's memory."""
    step: Step
    opens_period: bool
    sees_outcome: bool
    programs: Programs = field(init=False)
    nodes: list[Node] = field(default_factory=list)
    work: float = 1.0
    """Of one solve, lately."""
    plan: Plan | None = None
    """What decides in place of the cuts, once the extensive form is solved."""

    @property
    def all_variables(self) -> Layout:
        """Of both stages of the period."""
        problem = self.model.problem
        return Layout([*problem.first.variables.blocks, *problem.second.variables.blocks])

    def in_period(self, point: Floats, absent: float) -> Floats:
        """A point of its step, as one of `all_variables`."""
        spread = np.full(self.all_variables.size, absent)
        is_own = self.step.sources >= 0
        spread[self.step.sources[is_own]] = point[is_own]
        return spread


@dataclass(eq=False)
class Node:
    position: Position
    number: int
    """In its period's `Layer` or, before the outcome, in that of the period before."""
    distribution: Distribution | None
    outcomes: Outcomes
    future: Future = field(init=False)
    basis: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "future"}


@dataclass(eq=False)
class Future:
    """The cost-to-go after a node. At the end of a finite horizon it has no children."""

    cuts: Cuts
    children: Sequence[Node] = ()
    probabilities: Floats = field(default_factory=lambda: np.zeros(0))
    cumulative: Floats = field(default_factory=lambda: np.zeros(0))
    fork: Fork = field(init=False)
    is_at_risk: bool = True
    """False before the first decision: an outcome that comes then is averaged under any risk measure."""


class Fork(NamedTuple):
    """Futures that have children in common. Solving those at one state gives a cut for each of them."""

    futures: list[Future]
    nodes: list[Node]
    transition: Floats


class Graph:
    """It minimizes, and its costs are the user's divided by `unit`, which holds the sign.

    Attributes:
        root: The future before period 0, whose value at `start` is the objective.
        arrivals: For each period, the futures from which it is entered: one for each node of the one before.
    """

    def __init__(
        self,
        problem: Multistage,
        process: Process,
        rng: np.random.Generator,
        saved: Mapping[tuple[int, int], Outcomes] | None = None,
    ) -> None:
        """`saved` has the outcomes of an earlier training, by period and node."""
        process.check_horizon(problem.periods)
        self.problem = problem
        self.process = process
        self.start = np.append(problem.start, process.start)
        self.lead, self.length = _extent(problem, process)
        self.periods: list[list[Position]] = []
        self._place_steps()
        layers = [process.layer(t) for t in range(self.length)]
        self._place_nodes(layers, rng, saved or {})
        self.positions = [position for own in self.periods for position in own]
        self.unit = self._scale(_solves(self.periods, layers) <= _MAX_EXACT and not self.is_endless) * (
            -1.0 if problem.maximize else 1.0
        )
        self.root = Future(Cuts(len(self.start), -math.inf), is_at_risk=False)
        self.arrivals: list[list[Future]] = []
        self._connect(layers)

    def __getstate__(self) -> tuple[dict[str, Any], list[Future]]:
        """With each node's future apart from it, or pickling would recurse through every period."""
        return vars(self), [node.future for node in self.nodes]

    def __setstate__(self, state: tuple[dict[str, Any], list[Future]]) -> None:
        vars(self).update(state[0])
        for node, future in zip(self.nodes, state[1], strict=True):
            node.future = future

    @property
    def nodes(self) -> list[Node]:
        return [node for position in self.positions for node in position.nodes]

    @property
    def futures(self) -> list[Future]:
        return list(dict.fromkeys([self.root, *(node.future for node in self.nodes)]))

    @property
    def is_endless(self) -> bool:
        return self.problem.periods is None

    @property
    def is_sampled(self) -> bool:
        return any(node.outcomes.is_sample for position in self.positions for node in position.nodes)

    @property
    def has_integers(self) -> bool:
        return any(position.step.has_integers for position in self.positions)

    @property
    def plan(self) -> Plan | None:
        return self.positions[0].plan

    def follow(self, plan: Plan) -> None:
        for position in self.positions:
            position.plan = plan

    def folded(self, period: int) -> int:
        """The one among `periods` that serves it."""
        return (
            period if period < self.length else self.lead + (period - self.lead) % (self.length - self.lead)
        )

    def branchings(self, period: int) -> list[Future]:
        """The futures whose children are the period's own nodes: one for each node of the period before."""
        *before, _ = self.periods[period]
        return [node.future for node in before[0].nodes] if before else self.arrivals[period]

    def variables(self, period: int) -> tuple[Layout, Integers]:
        """The user's own, and their places among all the variables of both stages."""
        joint = self.periods[period][0].all_variables
        own = [(block, span) for block, span in joint.spans() if not block.auxiliary]
        places = [np.arange(span.start, span.stop) for _, span in own]
        return Layout(block for block, _ in own), np.concatenate([np.zeros(0, np.int64), *places])

    def _place_steps(self) -> None:
        models = [self.process.attach(t, self.problem.period(t)) for t in range(self.length)]
        made: dict[Any, list[Step]] = {}
        for t, model in enumerate(models):
            following = models[self.folded(t + 1)] if self.is_endless else models[min(t + 1, self.length - 1)]
            is_taken = following is not model or model.incoming.blocks == model.outgoing.blocks
            allowed = Range.of_arrival(following) if is_taken else Range.free(model.outgoing.size)
            key = id(model), allowed.lower.tobytes(), allowed.upper.tobytes()
            if key not in made:
                made[key] = steps_of(model, allowed)
            self.periods.append(
                [
                    Position(
                        t, model, step, opens_period=step is made[key][0], sees_outcome=step is made[key][-1]
                    )
                    for step in made[key]
                ]
            )

    def _place_nodes(
        self, layers: list[Layer], rng: np.random.Generator, saved: Mapping[tuple[int, int], Outcomes]
    ) -> None:
        listed: dict[tuple[int, int], Outcomes] = {}
        count = 1
        for layer, (*before, after) in zip(layers, self.periods, strict=True):
            problem = after.model.problem
            for number, distribution in enumerate(layer.nodes):
                key = id(distribution), id(problem.uncertain)
                if (after.period, number) in saved:
                    listed[key] = saved[after.period, number]
                elif key not in listed or listed[key].is_sample:  # the errors of separate samples cancel
                    with located(f"Period {after.period}"):
                        listed[key] = Outcomes.of(distribution, problem, rng)
                after.nodes.append(Node(after, number, distribution, listed[key]))
            for position in before:
                nothing = Outcomes(np.zeros((1, problem.uncertain.size)), np.ones(1), np.ones(1), False)
                position.nodes += [Node(position, number, None, nothing) for number in range(count)]
            count = len(layer.nodes)

    def _scale(self, is_exact: bool) -> float:
        """Put every step in units of its own, and return the unit of cost that they share."""
        steps = [position.step for position in self.positions]
        outcomes = [
            np.vstack([node.outcomes.values for node in position.nodes]) for position in self.positions
        ]
        of_step, unit = scalings(steps, outcomes, self.start)
        made: dict[Step, Programs] = {}
        for position in self.positions:
            discount = self.problem.discount if position.sees_outcome else 1.0
            if position.step not in made:
                step = position.step.scaled(of_step[position.step])
                made[position.step] = programs_of(step, discount, is_exact)
            position.programs = made[position.step]
            position.step = position.programs.step
        return unit

    def _floors(self) -> list[float]:
        """For each position, a lower bound on the cost-to-go that follows it."""
        discount = self.problem.discount
        outcomes = {own: np.vstack([node.outcomes.values for node in own.nodes]) for own in self.positions}
        least = {own: least_cost(own.step, outcomes[own]) for own in self.positions}
        for own in self.positions:
            if least[own] == -math.inf:  # without a floor, the first cuts come from rays, which is slow
                least[own] = least_cost_by_intervals(own.step, outcomes[own])
        totals = [sum(least[own] for own in positions) for positions in self.periods]
        floor = 0.0
        if self.is_endless:
            for t in range(self.lead, self.length):
                if totals[t] == -math.inf:
                    totals[t] = self._least_in_cycle(t, outcomes[self.periods[t][-1]])
            weights = discount ** np.arange(self.length - self.lead)
            floor = float(weights @ totals[self.lead :]) / (1 - discount ** len(weights))
        floors = []
        for (*before, after), total in zip(self.periods[::-1], totals[::-1], strict=True):
            floors += [floor] + [least[after] + discount * floor] * len(before)
            floor = total + discount * floor
        return floors[::-1]

    def _least_in_cycle(self, period: int, outcomes: Floats) -> float:
        earlier = [self.periods[t][-1].step for t in (period - 1, -1 if period == self.lead else period - 1)]
        least = least_cost_of_period([position.step for position in self.periods[period]], earlier, outcomes)
        if least == -math.inf:
            raise ModelError(
                "An endless horizon needs a limit to what one period can gain, but in period "
                f"{period} there is none while the state may take any value.",
                hint="Give the state or the variables bounds, however wide, or a number of periods.",
            )
        return least

    def _connect(self, layers: list[Layer]) -> None:
        floors = dict(zip(self.positions, self._floors(), strict=True))
        for position in self.positions:
            for node in position.nodes:
                node.future = Future(Cuts(position.step.outgoing, floors[position]))
        futures = [self.root]
        for layer, (*before, after) in zip(layers, self.periods, strict=True):
            self.arrivals.append(futures)
            for position in before:
                each = np.arange(len(futures))
                _branch(futures, position.nodes, each, each, np.ones(len(each)))
                futures = [node.future for node in position.nodes]
            _branch(futures, after.nodes, layer.parent, layer.child, layer.probability)
            futures = [node.future for node in after.nodes]
        if self.is_endless and self.lead:
            for node, future in zip(self.positions[-1].nodes, self.arrivals[self.lead], strict=True):
                node.future = future


def programs_of(step: Step, discount: float, is_exact: bool = True) -> Programs:
    kind: type[TableauPrograms] = IntegerPrograms if step.has_integers else TableauPrograms
    if step.problem.second.cones and not is_exact:
        kind = TangentPrograms
    return kind.of(step, discount) or BackendPrograms(step, discount)


def _solves(periods: list[list[Position]], layers: list[Layer]) -> float:
    """About how many programs the whole tree has."""
    paths = 1.0
    total = 0.0
    for (*_, after), layer in zip(periods, layers, strict=True):
        outcomes = sum(len(after.nodes[child].outcomes.weights) for child in layer.child)
        paths *= outcomes / (int(layer.parent[-1]) + 1)
        total += paths
    return total


def _extent(problem: Multistage, process: Process) -> tuple[int, int]:
    """The period to which the last one leads back, and how many there are."""
    if problem.periods is not None:
        return 0, problem.periods
    lead, cycle = process.repetition()
    cycle = math.lcm(cycle, problem.cycle)
    if cycle > _MAX_CYCLE:
        raise ModelError(f"The model and the process repeat together only after {cycle:,} periods.")
    return max(lead, 1), max(lead, 1) + cycle


def _branch(
    futures: list[Future], nodes: list[Node], parent: Integers, child: Integers, probability: Floats
) -> None:
    for future, arcs in zip(futures, members(parent), strict=True):
        future.children = [nodes[number] for number in child[arcs]]
        future.probabilities = probability[arcs]
        future.cumulative = cumulative(probability[arcs])
    if len(child) == len(nodes):  # as in a tree, no two futures have a child in common
        for future in futures:
            future.fork = Fork([future], list(future.children), future.probabilities[None])
        return
    labels = connected(len(futures) + len(nodes), parent, len(futures) + child)
    for arcs in members(np.unique(labels[parent], return_inverse=True)[1]):
        parents, row = np.unique(parent[arcs], return_inverse=True)
        children, column = np.unique(child[arcs], return_inverse=True)
        transition = np.zeros((len(parents), len(children)))
        np.add.at(transition, (row, column), probability[arcs])
        fork = Fork([futures[i] for i in parents], [nodes[i] for i in children], transition)
        for future in fork.futures:
            future.fork = fork
