"""Plays a policy along many paths at once, a period at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.core.arrays import members
from leopt.solvers.multistage.graph import Graph, Position
from leopt.solvers.multistage.programs import INFEASIBLE, Batch
from leopt.solvers.multistage.runner import Runner


class Played(NamedTuple):
    """One step or period, with a row for each path. It is NaN where the path has become infeasible."""

    costs: Floats
    """In the graph's unit."""
    future: Floats
    states: Floats
    """Those that it leaves."""
    variables: Floats
    """Of both stages of the period, if they were asked for."""


class Draw(NamedTuple):
    """What happens in one period, with a row for each path."""

    nodes: Integers
    innovations: Floats


def _groups(nodes: Integers, count: int) -> Iterator[tuple[int, Integers]]:
    if count == 1:
        yield 0, np.arange(len(nodes))
    else:
        yield from ((number, rows) for number, rows in enumerate(members(nodes)) if len(rows))


def sampled(graph: Graph, period: int, before: Integers, rng: np.random.Generator) -> Draw:
    """From the process itself, and not from the sample that it was trained on."""
    position = graph.periods[period][-1]
    nodes = np.zeros(len(before), np.int64)
    futures = graph.branchings(period)
    for number, rows in _groups(before, len(futures)) if len(position.nodes) > 1 else ():
        children = np.array([child.number for child in futures[number].children])
        nodes[rows] = children[futures[number].cumulative.searchsorted(rng.random(len(rows)), side="right")]
    innovations = np.empty((len(before), position.model.problem.uncertain.size))
    for number, rows in _groups(nodes, len(position.nodes)):
        node = position.nodes[number]
        if node.outcomes.is_sample and node.distribution is not None:
            innovations[rows] = position.model.problem.outcomes(node.distribution.sample(len(rows), rng))
        else:
            picks = node.outcomes.cumulative.searchsorted(rng.random(len(rows)), side="right")
            innovations[rows] = node.outcomes.values[picks]
    return Draw(nodes, innovations)


def observed(graph: Graph, period: int, before: Integers, states: Floats, outcomes: Floats) -> Draw:
    """What the process must have drawn, to give these outcomes."""
    process = graph.process
    uncertain = graph.problem.period(period).problem.uncertain
    innovations = process.innovations(period, memory_of(graph, states), outcomes)
    return Draw(process.locate(period, before, outcomes, uncertain), np.array(innovations, float, order="C"))


def memory_of(graph: Graph, states: Floats) -> Floats:
    return states[:, states.shape[1] - graph.process.memory.size :]


def play_step(
    runner: Runner, position: Position, states: Floats, draw: Draw, wants_variables: bool
) -> Played:
    step = position.step
    problem = position.model.problem
    count = len(states)
    width = len(problem.first.cost) + len(problem.second.cost)
    played = Played(
        costs=np.full(count, np.nan),
        future=np.full(count, np.nan),
        states=np.full((count, step.outgoing), np.nan),
        variables=np.full((count, width * wants_variables), np.nan),
    )
    is_alive = ~np.isnan(states.sum(axis=1))
    own = np.flatnonzero(step.sources >= 0)
    if position.plan:
        costs, points = position.plan.choices(position, draw.nodes, states, draw.innovations)
        if wants_variables:
            played.variables[:, step.sources[own]] = points[:, own]
        return played._replace(costs=costs, states=points[:, : step.outgoing].copy())
    for number, rows in _groups(draw.nodes, len(position.nodes)):
        node = position.nodes[number]
        rows = rows[is_alive[rows]]
        cuts, basis = node.future.cuts.selection, node.basis
        for is_last_try in False, True:
            if not len(rows):
                break
            if is_last_try:  # a later period may fail whatever is done, but this one still needs a decision
                cuts, basis = node.future.cuts.without_feasibility(), None
            batch = Batch(states[rows], draw.innovations[rows], cuts, basis, True, wants_variables)
            answers = runner.solve(node, batch)
            kept = slice(None) if answers.is_solved else answers.status != INFEASIBLE
            played.costs[rows[kept]] = answers.cost[kept]
            played.future[rows[kept]] = answers.future[kept]
            played.states[rows[kept]] = answers.outgoing[kept]
            if wants_variables:
                played.variables[np.ix_(rows[kept], step.sources[own])] = step.in_user_units(
                    answers.points[kept]
                )[:, own]
            rows = rows[answers.status == INFEASIBLE]
    return played


def play_before(
    runner: Runner, graph: Graph, period: int, before: Integers, states: Floats, wants_variables: bool
) -> Played | None:
    """What is decided before the outcome, if anything is."""
    if len(graph.periods[period]) == 1:
        return None
    position = graph.periods[period][0]
    nothing = np.zeros((len(states), position.model.problem.uncertain.size))
    return play_step(runner, position, states, Draw(before, nothing), wants_variables)


def play_period(
    runner: Runner,
    graph: Graph,
    period: int,
    before: Integers,
    states: Floats,
    draw: Draw,
    wants_variables: bool,
) -> Played:
    early = play_before(runner, graph, period, before, states, wants_variables)
    late = play_step(
        runner, graph.periods[period][-1], early.states if early else states, draw, wants_variables
    )
    if early is None:
        return late
    variables = np.where(np.isnan(late.variables), early.variables, late.variables)
    return late._replace(costs=early.costs + late.costs, variables=variables)
