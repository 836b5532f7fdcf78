"""The cuts under one cost-to-go, with those selected that are the highest at some state that was visited.

That is the Level 1 dominance of de Matos, Philpott and Finardi. No cut is ever deleted, so one that is passed
over returns when a new state needs it.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import entry, inner, source_digest
from leopt.runtime.lanes import WIDE

_GAIN = 1e-10  # the share by which a cut must raise the cost-to-go, to be more than rounding
_STEEPER = 1e-13  # likewise for its slope along a ray
_KEPT = 2**40  # added to the count of a cut that is selected for good


class Selection(NamedTuple):
    """What a program needs of the cuts."""

    table: Floats
    """Row `(g, e, c)` says that `g state + e θ + c >= 0`. `e` is 1, or 0 in a feasibility cut."""
    chosen: Integers
    """The selected rows, and then -1 up to a multiple of twice `WIDE`."""
    scan: Floats
    """Their negatives: `scan[b, j]` holds column `j` of the `b`th `WIDE` of them."""


class Cuts:
    """`floor` is a lower bound on the cost-to-go. Without one it counts as zero, until there is a cut."""

    def __init__(self, size: int, floor: float) -> None:
        self.size = size
        self.count = 1
        self.is_bounded = math.isfinite(floor)
        """Whether θ is a lower bound."""
        self._table = np.zeros((4, size + 2))
        self._table[0, size:] = 1.0, -floor if self.is_bounded else 0.0
        self._holds = np.zeros(4, np.int64)  # the number of visited states at which each is the highest
        self._holds[0] = _KEPT
        self.box = np.array([[np.inf], [-np.inf]]).repeat(size, axis=1)
        """The least and the greatest of the states that it has been given."""
        self._visits = 0
        self._has_feasibility_cuts = False
        self._visited = np.zeros((size + 2, 4))  # by column: a state, the highest cut's value, and its row
        self.select()

    def select(self) -> None:
        self.add(np.zeros((0, self.size)), np.zeros((0, self.size + 1)))

    def restore(self, table: Floats, chosen: Integers, is_bounded: bool, box: Floats, scale: float) -> None:
        """Take the `table` and the selection of a saved policy, whose unit of cost was `scale` times ours."""
        self.count = len(table)
        self.is_bounded = is_bounded
        self._table = np.array(table, float).reshape(self.count, self.size + 2)
        is_optimality = self._table[:, -2] > 0
        self._table[is_optimality] *= [*[scale] * self.size, 1, scale]
        self._has_feasibility_cuts = not is_optimality.all()
        self._holds = np.zeros(self.count, np.int64)
        self._holds[chosen[chosen >= 0]] = _KEPT
        self.box = np.array(box, float).reshape(2, self.size)
        self.select()

    def copy(self) -> Cuts:
        """As it would come back from a file."""
        cuts = Cuts(self.size, 0.0)
        cuts.restore(self.table, self.selection.chosen, self.is_bounded, self.box, 1.0)
        return cuts

    def has_been_around(self, state: Floats) -> bool:
        margin = 1e-7 * abs(state) + 1e-9 * abs(state).max(initial=0.0)
        return bool(((self.box[0] <= state + margin) & (state - margin <= self.box[1])).all())

    @property
    def table(self) -> Floats:
        return self._table[: self.count]

    @property
    def visited(self) -> Floats:
        """A column for each state at which a cut was needed."""
        return self._visited[: self.size, : self._visits]

    def add(self, states: Floats, planes: Floats, is_feasibility: bool = False) -> tuple[int, float]:
        """Each plane is a value at its state, and then its slope.

        The value is a lower bound on the cost-to-go or, for feasibility, an amount that must not be positive.
        Returns how many of them cut anything off, or brought back a cut that does, and by how much the new
        ones raised θ at their states.
        """
        was_bounded = self.is_bounded
        if len(states) and not (self.is_bounded or is_feasibility):
            self._keep(planes[0, 0] - planes[0, 1:] @ states[0], planes[0, 1:], is_feasibility)
        self._make_room(len(states))
        before = self._visits
        self._has_feasibility_cuts |= is_feasibility
        self.count, self._visits, gain, chosen, scan = _add(
            self._table,
            self._holds,
            self._visited,
            self.box,
            self.count,
            self._visits,
            states,
            planes,
            is_feasibility,
        )
        self.selection = Selection(self._table, chosen, scan)
        return self._visits - before + (self.is_bounded != was_bounded), gain if was_bounded else math.inf

    def add_along(self, ray: Floats, plane: Floats, is_feasibility: bool) -> bool:
        """Add a plane at state zero for good, if it rises faster along the ray than the others do."""
        rows = self.selected()
        rates = -rows[rows[:, -2] == (not is_feasibility), :-2] @ ray
        steepest = rates.max(initial=0.0 if is_feasibility else -math.inf)
        is_first = not (self.is_bounded or is_feasibility)
        if not is_first and plane[1:] @ ray <= steepest + _STEEPER * (abs(plane[1:]) @ abs(ray)):
            return False
        self._keep(plane[0], plane[1:], is_feasibility)
        self.select()
        return True

    def _keep(self, constant: float, slope: Floats, is_feasibility: bool) -> None:
        """Write a cut that stays selected. The first bound takes the row of the zero that stood in for it."""
        self._make_room(1)
        row = self.count if self.is_bounded or is_feasibility else 0
        self._table[row] = [*-slope, not is_feasibility, -constant]
        self._holds[row] = _KEPT
        self.count += row > 0
        self.is_bounded |= not is_feasibility
        self._has_feasibility_cuts |= is_feasibility

    def _make_room(self, more: int) -> None:
        if max(self._visits, self.count) + more >= len(self._table):
            room = len(self._table) + more
            self._table = np.pad(self._table, ((0, room), (0, 0)))
            self._holds = np.pad(self._holds, (0, room))
            self._visited = np.pad(self._visited, ((0, 0), (0, room)))

    def at(self, states: Floats) -> Floats:
        """The highest selected cut at each state."""
        rows = self._selected_optimality()
        return np.asarray(-(states @ rows[:, :-2].T + rows[:, -1]).min(axis=1))

    def slopes(self, states: Floats) -> Floats:
        """Those of the highest selected cut at each state."""
        rows = self._selected_optimality()
        return np.asarray(-rows[(states @ rows[:, :-2].T + rows[:, -1]).argmin(axis=1), :-2])

    def excludes(self, state: Floats) -> bool:
        """Whether a feasibility cut rules it out."""
        if not self._has_feasibility_cuts:
            return False
        rows = self.table[self.table[:, -2] == 0]
        return bool((rows[:, :-2] @ state + rows[:, -1] < -1e-8 - 1e-12 * abs(rows[:, -1])).any())

    def without_feasibility(self) -> Selection:
        holds = self._holds * (self._table[:, -2] > 0)
        nothing = np.zeros((0, self.size)), np.zeros((0, self.size + 1))
        *_, chosen, scan = _add(
            self._table, holds, self._visited, self.box, self.count, self._visits, *nothing, False
        )
        return Selection(self._table, chosen, scan)

    def selected(self) -> Floats:
        chosen = self.selection.chosen
        return self._table[chosen[chosen >= 0]]

    def _selected_optimality(self) -> Floats:
        rows = self.selected()
        return np.asarray(rows[rows[:, -2] > 0])


@inner
def _height(cut: Floats, state: Floats) -> float:
    value = cut[len(state) + 1]
    for j in range(len(state)):
        value += cut[j] * state[j]
    return -value


@inner
def _write(cut: Floats, state: Floats, plane: Floats, weight: float) -> None:
    size = len(state)
    cut[size] = weight
    cut[size + 1] = -plane[0]
    for j in range(size):
        cut[j] = -plane[1 + j]
        cut[size + 1] += plane[1 + j] * state[j]


@inner
def _take_over(cut: Floats, row: int, holds: Integers, visited: Floats, heights: Floats) -> None:
    """The new cut gets the visited states at which it is the highest."""
    size = len(cut) - 2
    for v in range(len(heights)):
        heights[v] = -cut[size + 1]
    for j in range(size):
        column = visited[j]
        factor = cut[j]
        for v in range(len(heights)):
            heights[v] -= factor * column[v]
    for v in range(len(heights)):
        if heights[v] > visited[size, v]:
            holds[int(visited[size + 1, v])] -= 1
            holds[row] += 1
            visited[size, v] = heights[v]
            visited[size + 1, v] = row


def _build(digest: str) -> Any:
    def add(
        table: Floats,
        holds: Integers,
        visited: Floats,
        box: Floats,
        count: int,
        visits: int,
        states: Floats,
        planes: Floats,
        is_feasibility: bool,
    ) -> tuple[int, int, float, Integers, Floats]:
        size = states.shape[1]
        gain = 0.0
        heights = np.empty(visits + len(states))
        for s in range(len(states) if digest else 0):  # this use puts the digest in the cache key
            state = states[s]
            for j in range(size):
                box[0, j] = min(box[0, j], state[j])
                box[1, j] = max(box[1, j], state[j])
            weight = 0.0 if is_feasibility else 1.0
            best = 0.0 if is_feasibility else -math.inf
            holder = 0
            in_use = best
            for k in range(count):
                if table[k, size] == weight and _height(table[k], state) > in_use:
                    height = _height(table[k], state)
                    in_use = height if holds[k] else in_use
                    if height > best:
                        best = height
                        holder = k
            is_new = planes[s, 0] > best + _GAIN * (1 + abs(planes[s, 0]))
            if is_new:
                _write(table[count], state, planes[s], weight)
                best = planes[s, 0]
                holder = count
                count += 1
            elif holds[holder] or is_feasibility:
                continue
            gain += best - in_use
            if is_new and not is_feasibility:
                _take_over(table[holder], holder, holds, visited, heights[:visits])
            for j in range(size):
                visited[j, visits] = state[j]
            visited[size, visits] = math.inf if is_feasibility else best
            visited[size + 1, visits] = holder
            holds[holder] += 1
            visits += 1

        selected = 0
        for k in range(count):
            selected += holds[k] > 0
        blocks = (selected + 2 * WIDE - 1) // (2 * WIDE) * 2
        chosen = np.full(blocks * WIDE, -1)
        scan = np.zeros((blocks, size + 2, WIDE))
        selected = 0
        for k in range(count):
            if holds[k]:
                chosen[selected] = k
                for j in range(size + 2):
                    scan[selected // WIDE, j, selected % WIDE] = -table[k, j]
                scan[selected // WIDE, size + 1, selected % WIDE] -= 1e-12 * abs(table[k, size + 1])
                selected += 1
        return count, visits, gain, chosen, scan

    return entry(add)


_add = _build(source_digest([Path(__file__)]))
