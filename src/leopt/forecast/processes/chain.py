"""A Markov chain for the entries whose past cannot join the state.

Paths are drawn from their autoregression. In each period they are sorted into states by their memory, and the
moves between states are counted. So the states follow the seasons and covariates, and start from today.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers, sums
from leopt.core.multistage.lattice import nearest_centre
from leopt.forecast.processes.base import Entries
from leopt.forecast.processes.condense import OUTCOMES, condensed
from leopt.forecast.processes.steps import Step

PATHS = 5000  # a round figure, which counts the moves from each state to within a few percent
# Rounding a normal outcome to 12 states loses 1.6% of its autocorrelation, and to 8 states 3.5%. Fewer
# states leave more rows in each for the other entries.
STATES_ALONE = 12
STATES = 8
_ROUNDS = 20  # of Lloyd's algorithm


class States(NamedTuple):
    """Of one period."""

    rows: list[Floats]
    """For each state, its outcomes of the chain's entries beside the errors of the others."""
    moves: Floats
    """The probabilities of the states, with a row for each state of the period before."""
    centres: Floats
    weights: Floats
    carried: Floats
    """These three are as in `Lattice`."""

    @staticmethod
    def single(rows: Floats) -> States:
        none = np.zeros((1, rows.shape[1]))
        return States([rows], np.ones((1, 1)), none, none[0], none)


def chain(
    steps: Sequence[Step], start: Floats, entries: Entries, is_chained: Booleans, repeats_from: int | None
) -> list[States]:
    """In an endless horizon, the last period has the states of the one before `repeats_from`."""
    rng = np.random.default_rng(0)
    source = steps[0].recall.source
    slots = np.flatnonzero(is_chained[source])
    count = STATES_ALONE if len(slots) == len(is_chained) else STATES
    memory = np.tile(start, (PATHS, 1))
    before = np.zeros(PATHS, np.int64)
    found: list[States] = []
    scales = []
    for period, step in enumerate(steps):
        errors = step.drawn(PATHS, rng)
        outcomes = step.outcomes(memory, errors, entries)
        kept = (step.recall.keep * memory)[:, slots]
        memory = step.recall.after(memory, outcomes)
        # Each number of memory counts by its spread, at the place of its entry.
        scale = np.zeros((len(slots), len(is_chained)))
        scale[np.arange(len(slots)), source[slots]] = _inverse_spread(memory[:, slots])
        scales.append(scale)
        if repeats_from is not None and period == len(steps) - 1:
            scale = scales[repeats_from - 1]
            rows, _, centres, *_ = found[repeats_from - 1]
            state = nearest_centre(memory[:, slots] @ scale, centres)
        else:
            points = memory[:, slots] @ scale
            state = _clusters(points[:, scale.any(axis=0)], count)
            centres = _means(points, state)
            table = np.where(is_chained, outcomes, errors)
            rows = [condensed(table[state == own], OUTCOMES // len(centres)) for own in range(len(centres))]
        moves = np.zeros((before.max() + 1, len(rows)))
        np.add.at(moves, (before, state), 1)
        carried = np.vstack([_means(kept, before), kept.mean(axis=0)]) @ scale
        weights = step.recall.gain[slots] @ scale
        found.append(States(rows, moves / moves.sum(axis=1, keepdims=True), centres, weights, carried))
        before = state
    return found


def _inverse_spread(values: Floats) -> Floats:
    """0 for a column that only rounding varies."""
    spread = values.std(axis=0)
    is_varied = spread > 1e-9 * np.abs(values).max(axis=0)
    return np.asarray(np.divide(1, spread, out=np.zeros_like(spread), where=is_varied))


def _means(points: Floats, cluster: Integers) -> Floats:
    sizes = np.bincount(cluster)
    return np.column_stack([sums(cluster, column, len(sizes)) / sizes for column in points.T])


def _clusters(points: Floats, count: int) -> Integers:
    """By Lloyd's algorithm, from slices along the points' main direction. None is empty."""
    if not points.shape[1]:
        return np.zeros(len(points), np.int64)
    points = points - points.mean(axis=0)
    direction = np.linalg.eigh(points.T @ points)[1][:, -1]
    along = points @ (direction if direction.sum() >= 0 else -direction)
    rising = np.sort(along)
    # Halfway between equal counts and equal widths, which is near where the algorithm ends.
    shares = np.linspace(0, 1, count + 1)[1:-1]
    low, high, *inner = np.interp([0.005, 0.995, *shares], np.linspace(0, 1, len(rising)), rising)
    edges = (np.array(inner) + low + shares * (high - low)) / 2
    if points.shape[1] == 1:
        return _without_empty(np.searchsorted(_settled_edges(rising, edges), along))
    cluster = _without_empty(np.searchsorted(edges, along))
    for _ in range(_ROUNDS):
        cluster = _without_empty(nearest_centre(points, _means(points, cluster)))
    return cluster


def _settled_edges(rising: Floats, edges: Floats) -> Floats:
    """Lloyd's algorithm on a line. Each cluster is a run of the values, so a round need not visit them."""
    totals = np.r_[0, rising.cumsum()]
    for _ in range(_ROUNDS):
        ends = np.unique(np.concatenate([[0, len(rising)], np.searchsorted(rising, edges, "right")]))
        centres = (totals[ends[1:]] - totals[ends[:-1]]) / (ends[1:] - ends[:-1])
        edges = (centres[:-1] + centres[1:]) / 2
    return edges


def _without_empty(cluster: Integers) -> Integers:
    return np.asarray((np.cumsum(np.bincount(cluster) > 0) - 1)[cluster])
