"""Says in the user's names why a multistage model is infeasible or unbounded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, InfeasibleError, UnboundedError, listing
from leopt.core.program import extensive_form
from leopt.solvers.gate.diagnosis import UNBOUNDED_ADVICE, conflict, movements
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.graph import Future, Graph, Node, Position
from leopt.solvers.multistage.programs import INFEASIBLE, Batch

SHORTFALL = "A shortfall variable with a price gives every state and outcome a decision."
_MAX_STEPS = 5_000  # that are followed in search of the period that fails
_SHOWN = 4  # of the outcomes that lead there


class _Step(NamedTuple):
    """A point on the way to a failure."""

    node: Node
    state: Floats
    innovations: Floats
    point: Floats | None
    """The decision that comes nearest to avoiding it. None where this step itself has none."""


def unbounded(node: Node, state: Floats, outcome: Floats) -> UnboundedError:
    position = node.position
    step = position.step
    program = BackendPrograms(step, position.programs.discount).program(
        state, outcome, node.future.cuts.selected()
    )
    ray = solve_program(program.relaxed()).finished().ray
    moving = ""
    if ray is not None and ray[:-1][step.sources >= 0].any():
        direction = position.in_period(ray[:-1] * step.units, 0.0)
        moving = f" as {movements(position.all_variables, direction)}"
    return UnboundedError(
        f"The model is unbounded: the objective improves without limit{moving} in period {position.period}. "
        f"{UNBOUNDED_ADVICE}"
    )


def infeasible(graph: Graph, future: Future, state: Floats) -> InfeasibleError:
    """For a state that the feasibility cuts of `future` rule out."""
    way = list(_way_to_failure(future, state))
    if not way or way[-1].point is not None:
        return InfeasibleError(
            "The model is infeasible: whatever is decided, some outcomes lead to a period with no decision.",
            hint=SHORTFALL,
        )
    *earlier, last = way
    position = last.node.position
    first = future.children[0].position.period
    seen = [_outcome(graph, *step[:3]) for step in way if step.node.position.sees_outcome]
    period = first + len(seen) - position.sees_outcome
    entry = (
        earlier[-1] if position.sees_outcome and len(graph.periods[position.period]) > 1 and earlier else last
    )
    decided = None if entry.point is None else entry.node.position.in_period(entry.point, np.nan)
    names, cause = _failure(graph, position, entry.state, last.innovations, decided)
    before = [f"{text} in period {first + t}" for t, text in enumerate(seen[: period - first]) if text]
    lead = ""
    if period > first:
        after = (
            f" It follows {'; '.join(['...'] * (len(before) > _SHOWN) + before[-_SHOWN:])}." if before else ""
        )
        lead = f"{after} Other decisions before it would only move the failure elsewhere."
    return InfeasibleError(f"The model is infeasible. Period {period} {cause}{lead}", names, hint=SHORTFALL)


def infeasible_period(
    graph: Graph, period: int, state: Floats, innovations: Floats | None
) -> InfeasibleError:
    """For a period that has no decision from a state that the user gave."""
    position = graph.periods[graph.folded(period)][0 if innovations is None else -1]
    outcome = np.zeros(position.model.problem.uncertain.size) if innovations is None else innovations
    names, cause = _failure(graph, position, state, outcome, None)
    return InfeasibleError(f"Period {period} {cause}", names, hint=SHORTFALL)


def _way_to_failure(future: Future, state: Floats) -> Iterator[_Step]:
    """At each step, the worst outcome, and then the decision that least violates the feasibility cuts."""
    for _ in range(_MAX_STEPS):
        worst = _worst_outcome(future, state)
        if worst is None:
            return
        node, outcome = worst
        step = node.position.step
        cuts = node.future.cuts.selected()
        cuts = cuts[cuts[:, -2] == 0]
        cuts[:, -2] = 1.0  # θ becomes their violation
        program = BackendPrograms(step, 1.0).program(state, outcome, cuts).relaxed().without_cost()
        program.cost[-1] = 1.0
        program.lower[-1] = 0.0
        z = solve_program(program).finished().z
        point = None if z is None else z[:-1] * step.units
        yield _Step(node, state, outcome, point)
        if point is None:
            return
        future = node.future
        state = point[: step.outgoing].copy()


def _worst_outcome(future: Future, state: Floats) -> tuple[Node, Floats] | None:
    worst = None
    most = 0.0
    for node in future.children:
        batch = Batch(state[None], node.outcomes.values, node.future.cuts.selection, is_for_cuts=True)
        answers = node.position.programs.solve(batch, math.inf)
        amounts = np.where(answers.status == INFEASIBLE, answers.planes[:, 0], 0.0)
        if amounts.max() > most:
            most = amounts.max()
            worst = node, node.outcomes.values[amounts.argmax()]
    return worst


def _outcome(graph: Graph, node: Node, state: Floats, innovations: Floats) -> str:
    return _described(graph, node.position, state, innovations) if node.position.sees_outcome else ""


def _described(graph: Graph, position: Position, state: Floats, innovations: Floats) -> str:
    memory = state[None, len(state) - graph.process.memory.size :]
    outcome = graph.process.outcomes(position.period, memory, innovations[None])[0]
    return graph.problem.period(position.period).problem.uncertain.describe(outcome)


def _failure(
    graph: Graph, position: Position, state: Floats, innovations: Floats, decided: Floats | None
) -> tuple[list[str], str]:
    """The constraints that conflict in a period that starts from `state`, and words to follow its name."""
    model = position.model
    problem = model.problem
    outcomes = innovations[None] if position.sees_outcome else innovations[None][:0]
    program = extensive_form(problem, outcomes, np.ones(len(outcomes))).without_cost()
    program = program.fixing(model.arrival, state)
    facts = [f"from the state {model.incoming.describe(state)}" if len(state) else ""]
    if position.sees_outcome and (outcome := _described(graph, position, state, innovations)):
        facts.append(f"with the outcome {outcome}")
    held = np.arange(len(program.cost))[model.arrival]
    if decided is not None and solve_program(program).finished().z is not None:
        own = slice(problem.decisions.size)
        program = program.fixing(own, decided[own])
        facts.append(
            f"after the decision {problem.decisions.describe(decided)}, which other outcomes call for"
        )
        held = np.append(held, np.arange(own.stop))
    situation = listing(filter(None, facts))
    if solve_program(program).finished().z is not None:
        cause = f"It would leave {listing(model.outgoing.by_name)} outside the range declared for the state."
        return [], f"has no decision {situation}. {cause}"
    names, conflicting = conflict(problem, program, held)
    return names, f"has no decision {situation}".rstrip() + f".{conflicting}"
