"""Lists the second stages that a small component may take, in all scenarios at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leopt.backends.big_m import least_terms
from leopt.core import Floats, Integers, Problem

_SLACK = 1e-9  # in scaled units, by which rounding may make a row seem to be missed
_MAX_POINTS = 2**14  # of one scenario, on average. Past this, branching beats listing.
_BATCH = 32  # scenarios
_MAX_CELLS = 30_000_000  # of a batch's points, which then take some hundred megabytes


class TooManyPointsError(Exception):
    pass


class Points(NamedTuple):
    """In order of scenario, and then of cost."""

    scenario: Integers
    cost: Floats
    need: Floats
    """The least of each tender with which the point is feasible."""
    y: Floats


class Sides(NamedTuple):
    """Rows with one limit each. Side `i` reads `signs[i] (W y - limit) + scales[i] tender >= 0`."""

    rows: Integers
    signs: Floats
    scales: Floats
    """Zero where no decision reaches the row."""
    tenders: Integers
    """Counted within the component."""


class Component:
    """Fixes its variables in turn, and each only at the values that the rows leave worth trying.

    That must leave one value for a continuous variable, as it does for a slack.
    """

    def __init__(self, problem: Problem, columns: Integers, sides: Sides, width: int) -> None:
        second = problem.second
        self.columns = columns[np.argsort(~second.integer[columns], kind="stable")]
        self._sides = sides
        self._width = width
        self._integer = second.integer[self.columns]
        self._vectors = [vector.take(self.columns) for vector in (second.cost, second.lower, second.upper)]
        rows, self._row_of_side = np.unique(sides.rows, return_inverse=True)
        self._limits = second.row_lower.take(rows), second.row_upper.take(rows)
        self._matrix = second.matrix.take_rows(rows)
        place = np.zeros(len(second.cost), np.int64)
        place[self.columns] = np.arange(len(columns))
        self._place = place[self._matrix.column]

    def points(self, outcomes: Floats, least: Floats, most: Floats) -> Iterator[Points]:
        """In batches. While the tenders stay within these limits, some optimum is always among them."""
        for start in range(0, len(outcomes), _BATCH):
            found = self._listed(outcomes[start : start + _BATCH], least, most)
            yield found._replace(scenario=start + found.scenario)

    def _listed(self, outcomes: Floats, least: Floats, most: Floats) -> Points:
        sides = self._sides
        cost, lower, upper = (vector.at(outcomes) for vector in self._vectors)
        matrix = np.zeros((len(outcomes), self._matrix.shape[0], len(self.columns)))
        matrix[:, self._matrix.row, self._place] = self._matrix.values.at(outcomes)
        matrix = matrix[:, self._row_of_side] * sides.signs[:, None]
        row_lower, row_upper = (limit.at(outcomes)[:, self._row_of_side] for limit in self._limits)
        lacking = np.where(sides.signs > 0, row_lower, -row_upper)
        surely, at_best = (sides.scales * np.where(sides.scales, t[sides.tenders], 0) for t in (least, most))
        surely = surely[:, None] + _of_later(least_terms(matrix, lower[:, None], upper[:, None]))
        at_best = at_best[:, None] - _of_later(least_terms(-matrix, lower[:, None], upper[:, None]))

        room = min(
            _MAX_POINTS * len(outcomes), _MAX_CELLS * len(outcomes) // (_BATCH * sum(matrix.shape[1:]) + 1)
        )
        scenario = np.arange(len(outcomes))
        y = np.zeros((len(outcomes), 0))
        for j, is_integer in enumerate(self._integer):
            own = np.flatnonzero(matrix[:, :, j].any(axis=0))
            values = matrix[:, own, j][scenario]
            low, high = _worth_trying(
                values,
                lacking[:, own] - at_best[:, own, j][scenario],
                lacking[:, own] - surely[:, own, j][scenario],
                (cost[scenario, j], lower[scenario, j], upper[scenario, j]),
                is_integer,
            )
            with np.errstate(invalid="ignore"):  # two infinite ends, which are refused below
                span = high - low
            counts = np.maximum(span + 1, 0) if is_integer else np.where(span > _SLACK, np.inf, 1)
            if not (counts.sum() <= room and np.isfinite(low[counts > 0]).all()):
                raise TooManyPointsError
            counts = counts.astype(np.int64) * (low <= high + _SLACK)
            parent = np.repeat(np.arange(len(counts)), counts)
            chosen = low[parent] + np.arange(len(parent)) - (counts.cumsum() - counts)[parent]
            scenario = scenario[parent]
            y = np.column_stack([y[parent], chosen])
            lacking = lacking[parent]
            lacking[:, own] -= values[parent] * chosen[:, None]

        is_linked = sides.scales > 0
        need = np.full((len(y), self._width), -np.inf)
        for i in np.flatnonzero(is_linked):
            need[:, sides.tenders[i]] = np.maximum(need[:, sides.tenders[i]], lacking[:, i] / sides.scales[i])
        costs = (cost[scenario] * y).sum(axis=1)
        # A row without variables has not been looked at yet.
        kept = np.flatnonzero((lacking[:, ~is_linked & ~matrix.any(axis=(0, 2))] <= _SLACK).all(axis=1))
        kept = kept[np.lexsort((costs[kept], scenario[kept]))]
        return Points(scenario[kept], costs[kept], need[kept], y[kept])


def _of_later(terms: Floats) -> Floats:
    """For each term along the last axis, the sum of those after it."""
    totals = np.zeros_like(terms)
    totals[..., :-1] = terms[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return totals


def _worth_trying(
    values: Floats, needed: Floats, enough: Floats, variable: tuple[Floats, Floats, Floats], is_integer: bool
) -> tuple[Floats, Floats]:
    """The range of one variable at each partial point.

    Its terms `values y` must reach what is `needed`, and gain nothing past what is `enough`.
    """
    cost, lower, upper = variable
    slack = _SLACK if is_integer else 0.0
    divisor = np.where(values == 0, 1.0, values)

    def least(terms: Floats, floor: Floats) -> Floats:
        found = np.where(values > 0, (terms - slack) / divisor, -np.inf).max(axis=1, initial=-np.inf)
        return np.ceil(np.maximum(found, floor - slack)) if is_integer else np.maximum(found, floor)

    def most(terms: Floats, ceiling: Floats) -> Floats:
        found = np.where(values < 0, (terms - slack) / divisor, np.inf).min(axis=1, initial=np.inf)
        return np.floor(np.minimum(found, ceiling + slack)) if is_integer else np.minimum(found, ceiling)

    low = least(needed, lower)
    high = most(needed, upper)
    high = np.where(cost >= 0, np.minimum(high, least(enough, low)), high)
    low = np.where(cost <= 0, np.maximum(low, most(enough, high)), low)
    is_lost = ((values == 0) & (needed > _SLACK)).any(axis=1)
    return np.where(is_lost, 1.0, low), np.where(is_lost, 0.0, high)
