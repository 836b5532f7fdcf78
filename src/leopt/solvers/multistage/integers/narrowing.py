"""Cuts that make a better policy, but prove nothing.

Where the state can go far, as a backlog can, the convex envelope spreads a fixed cost over all that way, and
the policy hardly sees it. So these cuts leave out the states that lie beyond those which the policy reaches,
on any side toward which the cost-to-go rises. A simulation decides whether they are kept.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.graph import Graph, Position
from leopt.solvers.multistage.integers.domains import Domain
from leopt.solvers.multistage.integers.lagrangian import LagrangianBackward
from leopt.solvers.multistage.sddp import Visit

_MARGIN = 0.05  # of the range that was reached, for the states that a sample misses


def narrowed(backward: LagrangianBackward, visits: Sequence[Visit]) -> LagrangianBackward:
    states: dict[Position, list[Floats]] = defaultdict(list)
    slopes: dict[Position, list[Floats]] = defaultdict(list)
    for future, own, _ in visits:
        position = future.children[0].position
        states[position].append(own)
        slopes[position].append(future.cuts.slopes(own))
    return backward.over(
        backward.domains
        | {
            position: _reached(backward.domains[position], np.vstack(own), np.vstack(slopes[position]))
            for position, own in states.items()
        }
    )


def _reached(domain: Domain, states: Floats, slopes: Floats) -> Domain:
    margin = _MARGIN * np.ptp(states, axis=0)
    return domain.within(
        np.where((slopes < 0).any(axis=0), states.min(axis=0) - margin, -math.inf),
        np.where((slopes > 0).any(axis=0), states.max(axis=0) + margin, math.inf),
    )


def excess(higher: LagrangianBackward, lower: LagrangianBackward, visits: Sequence[Visit]) -> float:
    """By how much the cuts of one would be above the other's, in all along these visits."""
    total = 0.0
    for future, states, weight in visits:
        for state in states:
            one, other = higher.plane(future, state), lower.plane(future, state)
            if one is not None and other is not None:
                total += weight * (one[0] - other[0])
    return total


class Snapshot(NamedTuple):
    """All that a graph's decisions depend on."""

    cuts: list[Cuts]
    bases: list[Any]

    @staticmethod
    def of(graph: Graph) -> Snapshot:
        return Snapshot(
            [future.cuts.copy() for future in graph.futures], [node.basis for node in graph.nodes]
        )

    def restore(self, graph: Graph) -> None:
        for future, cuts in zip(graph.futures, self.cuts, strict=True):
            future.cuts = cuts
        for node, basis in zip(graph.nodes, self.bases, strict=True):
            node.basis = basis
