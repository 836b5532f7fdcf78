"""One iteration of SDDP: follow a few sampled paths forward, and add cuts along them on the way back."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.graph import Future, Graph, Node
from leopt.solvers.multistage.programs import INFEASIBLE, Batch

_MAX_STEPS = 20_000  # of a path through an endless horizon
_CHECKED_PATHS = 16
_CHECKED_UNTIL = 0.1  # the discount at which they end
_LEAST_VISITS = 8
_MOST_VISITS = 200
_RARE = 0.25  # of an equal share of the probability
_HARDLY = 0.9  # a factor above this gained nothing on the hydrothermal and factory models


class Visit(NamedTuple):
    future: Future
    states: Floats
    weight: float
    """The discount from the start to here."""


class Picker:
    """Draws nodes and outcomes. If it `explores`, half of its draws among any rare ones are uniform.

    A node that no path has visited may hide a large error, of which the other paths show nothing.
    """

    def __init__(self, rng: np.random.Generator, explores: bool) -> None:
        self.is_faithful = True
        self.rng = rng
        self._explores = explores

    def picks(self, weights: Floats, cumulative: Floats, count: int) -> Integers:
        if self._explores and weights.min() * len(weights) < _RARE:
            self.is_faithful = False
            cumulative = (cumulative + np.arange(1, len(weights) + 1) / len(weights)) / 2
        return cumulative.searchsorted(self.rng.random(count), side="right")


def iterate(
    graph: Graph,
    backward: Backward,
    origin: Visit,
    paths: int,
    rng: np.random.Generator,
    may_shrink: bool,
    explores: bool,
) -> float | None:
    """Returns the mean of how much a path's cuts raised the cost-to-go, discounted to the start.

    A policy costs its bound plus the mean sum of such errors along its paths. So this estimates the gap, and
    with far less noise than the paths' costs do. It is None if the cuts were put elsewhere than on paths
    that the policy takes, at their true probabilities.
    """
    picker = Picker(rng, explores)
    trail = forward(graph, backward, origin, paths, picker)
    gains = []
    is_measure = picker.is_faithful
    for visits in reversed(trail):
        forks: dict[int, dict[Future, Floats]] = {}
        for future, states, _ in visits:
            shrunk = _shrunk(future.cuts, states) if may_shrink else None
            is_measure &= shrunk is None
            forks.setdefault(id(future.fork), {})[future] = states if shrunk is None else shrunk
        gains += [visits[0].weight * backward.refine_together(states) for states in forks.values()]
    return gains[-1] + sum(gains[:-1]) / paths if is_measure else None


def policy_error(graph: Graph, backward: Backward, origin: Visit, rng: np.random.Generator) -> float:
    """By how much the policy costs more than its bound, from the errors of the cuts along a few paths."""
    discount = graph.problem.discount
    periods = graph.length
    if graph.is_endless:
        periods = max(math.ceil(math.log(_CHECKED_UNTIL) / math.log(discount)), periods)
    trail = forward(graph, backward, origin, _CHECKED_PATHS, Picker(rng, explores=False), periods)
    errors = sum(
        weight * backward.error(future, states) for own in trail[1:] for future, states, weight in own
    )
    return errors / _CHECKED_PATHS / (1 - discount**periods * graph.is_endless)


def forward(
    graph: Graph, backward: Backward, origin: Visit, paths: int, picker: Picker, periods: int | None = None
) -> list[list[Visit]]:
    """Where sampled paths go, step by step. `periods` is the length of endless ones, by default random."""
    steps = _MAX_STEPS
    if graph.is_endless:  # twice the mean life that the discount stands for
        periods = periods or picker.rng.geometric((1 - graph.problem.discount) / 2) + graph.length
        steps = min(periods * len(graph.positions) // graph.length, _MAX_STEPS)
    trail = [[origin]]
    latest = [origin._replace(states=origin.states.repeat(paths, axis=0))]
    while latest and (steps or not graph.is_endless):
        latest = _advanced(latest, backward, picker)
        trail.append(latest)
        steps -= 1
    return trail


def _shrunk(cuts: Cuts, states: Floats) -> Floats | None:
    """The states moved toward the mean of the earlier ones, if they have many dimensions.

    There, sampled states all lie far from each other, and a cut serves more of them from nearer the centre.
    The factor is that of the best `n` points for a normal distribution, by the theory of rate and distortion.
    It tends to 1. With 20 dimensions it saves a third of the iterations, for a policy that is no worse.
    """
    visits = cuts.visited.shape[1]
    if visits < _LEAST_VISITS or _factor(visits, cuts.size) > _HARDLY:
        return None
    lately = cuts.visited[:, -min(visits // 2, _MOST_VISITS) :]
    centre = lately.mean(axis=1)
    factor = _factor(visits, int((abs(states[0] - centre) > 1e-9 * abs(centre)).sum()))
    return None if factor > _HARDLY else centre + factor * (states - centre)


def _factor(points: int, dimensions: int) -> float:
    return math.sqrt(1 - points ** (-2 / max(dimensions, 1)))


def _advanced(visits: list[Visit], backward: Backward, picker: Picker) -> list[Visit]:
    """Each path one step on. It ends at the horizon, or where it is infeasible."""
    arrivals: dict[Node, list[Floats]] = {}
    for future, states, _ in visits:
        if len(future.children) == 1:
            arrivals.setdefault(future.children[0], []).append(states)
            continue
        picks = picker.picks(future.probabilities, future.cumulative, len(states))
        for pick in dict.fromkeys(picks.tolist()):
            arrivals.setdefault(future.children[pick], []).append(states[picks == pick])
    reached = []
    for node, parts in arrivals.items():
        if not node.future.children:
            continue
        states = parts[0] if len(parts) == 1 else np.concatenate(parts)
        outcomes = node.outcomes.values[
            picker.picks(node.outcomes.weights, node.outcomes.cumulative, len(states))
        ]
        answers = backward.runner.solve(
            node, Batch(states, outcomes, node.future.cuts.selection, node.basis, is_paired=True)
        )
        left = (
            answers.outgoing.copy() if answers.is_solved else answers.outgoing[answers.status != INFEASIBLE]
        )
        if len(left):
            reached.append(Visit(node.future, left, visits[0].weight * node.position.programs.discount))
    return reached
