"""A Markov chain for the entries whose past cannot join the state.

Paths are drawn from their autoregression. In each period they are sorted into states by their outcomes, and
the moves between states are counted. So the states follow the seasons and covariates, and start from today.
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

    @staticmethod
    def single(rows: Floats) -> States:
        return States([rows], np.ones((1, 1)), np.zeros((1, rows.shape[1])), np.zeros(rows.shape[1]))


def chain(
    steps: Sequence[Step], start: Floats, entries: Entries, is_chained: Booleans, repeats_from: int | None
) -> list[States]:
    """In an endless horizon, the last period has the states of the one before `repeats_from`."""
    rng = np.random.default_rng(0)
    recall = steps[0].recall
    is_watched = is_chained & np.isin(np.arange(len(is_chained)), recall.source)
    count = STATES_ALONE if is_watched.all() else STATES
    memory = np.tile(start, (PATHS, 1))
    before = np.zeros(PATHS, np.int64)
    found: list[States] = []
    for period, step in enumerate(steps):
        errors = step.drawn(PATHS, rng)
        outcomes = step.outcomes(memory, errors, entries)
        if repeats_from is not None and period == len(steps) - 1:
            states = found[repeats_from - 1]
            state = nearest_centre(outcomes * states.weights, states.centres * states.weights)
        else:
            spread = outcomes.std(axis=0)
            is_varied = is_watched & (spread > 1e-9 * np.abs(outcomes).max(axis=0))
            weights = np.divide(1, spread, out=np.zeros_like(spread), where=is_varied)
            state = _clusters((outcomes * weights)[:, is_varied], count)
            rows = np.where(is_chained, outcomes, errors)
            members = [state == own for own in range(state.max() + 1)]
            states = States(
                rows=[condensed(rows[own], OUTCOMES // len(members)) for own in members],
                moves=np.ones((1, 1)),
                centres=np.array([outcomes[own].mean(axis=0) for own in members]),
                weights=weights,
            )
        moves = np.zeros((before.max() + 1, len(states.rows)))
        np.add.at(moves, (before, state), 1)
        found.append(states._replace(moves=moves / moves.sum(axis=1, keepdims=True)))
        memory = step.recall.after(memory, outcomes)
        before = state
    return found


def _clusters(points: Floats, count: int) -> Integers:
    """By Lloyd's algorithm, from slices along the points' main direction. None is empty."""
    if not points.shape[1]:
        return np.zeros(len(points), np.int64)
    points = points - points.mean(axis=0)
    direction = np.linalg.eigh(points.T @ points)[1][:, -1]
    along = points @ (direction if direction.sum() >= 0 else -direction)
    # Halfway between equal counts and equal widths, which is near where the algorithm ends.
    shares = np.linspace(0, 1, count + 1)[1:-1]
    low, high = np.quantile(along, [0.005, 0.995])
    edges = (np.quantile(along, shares) + low + shares * (high - low)) / 2
    cluster = np.unique(np.searchsorted(edges, along), return_inverse=True)[1]
    for _ in range(_ROUNDS):
        sizes = np.bincount(cluster)
        centres = np.column_stack([sums(cluster, column, len(sizes)) for column in points.T]) / sizes[:, None]
        cluster = nearest_centre(points, centres)
        cluster = (np.cumsum(np.bincount(cluster) > 0) - 1)[cluster]
    return np.asarray(cluster)
