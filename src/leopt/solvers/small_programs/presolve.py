"""What is learned of a small program before its search: tighter bounds, and the step of its objective."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.core.program import FEASIBILITY
from leopt.runtime.jit import counted, inner

SLACK = FEASIBILITY  # by which a row, a bound or a whole number may be missed
_ROUNDS = 4  # through which a bound is passed from one row to the next
_FINEST_STEP = 1e-6  # of the largest number, below which a common divisor is only rounding
_REMAINDER = 1e-12  # of that number, that counts as none


class Rows(NamedTuple):
    """A program by rows. `lower` and `upper` hold the limits of the variables, and then those of the rows."""

    start: Integers
    column: Integers
    value: Floats
    cost: Floats
    lower: Floats
    upper: Floats
    integer: Booleans


@inner
def _tighten(rows: Rows) -> None:
    """Narrow each integer to what its rows allow."""
    n = len(rows.cost)
    lower = rows.lower
    upper = rows.upper
    for _ in range(_ROUNDS):
        has_moved = False
        for side in range(2 * len(rows.start) - 2):
            i = side // 2
            sign = 1.0 - 2.0 * (side % 2)
            room = -lower[n + i] if sign > 0 else upper[n + i]
            size = abs(room)
            for t in range(rows.start[i], rows.start[i + 1]):
                a = sign * rows.value[t]
                if a:
                    term = a * (upper[rows.column[t]] if a > 0 else lower[rows.column[t]])
                    room += term
                    size += abs(term)
            room += SLACK * (1 + size)
            for t in range(rows.start[i], rows.start[i + 1]):
                j = rows.column[t]
                a = sign * rows.value[t]
                if rows.integer[j] and 0 <= room < abs(a) * (upper[j] - lower[j]):
                    has_moved = True
                    if a > 0:
                        lower[j] = upper[j] - np.floor(room / a)
                    else:
                        upper[j] = lower[j] + np.floor(room / -a)
        if not has_moved:
            break


@inner
def _divisor(a: float, b: float) -> float:
    """The greatest that two numbers have in common, or NaN if they have none. Infinity counts as zero."""
    if not abs(b) < np.inf:
        return a if b == b else b
    b = abs(b)
    largest = max(a, b)
    if not (a and b):
        return a + b
    while b > _REMAINDER * largest:
        a, b = b, abs(a - b * np.rint(a / b))
    return a if a > _FINEST_STEP * largest else np.nan


@inner
def objective_step(rows: Rows) -> float:
    """What any two values of the objective differ by a multiple of, with continuous variables at their best.

    That holds where each row has at most one of those, which then lies on a bound or fills a row. Else zero.
    """
    n = len(rows.cost)
    step = 0.0
    for j in range(n):
        if rows.integer[j]:
            step = _divisor(step, rows.cost[j])
        elif rows.cost[j]:
            step = _divisor(_divisor(step, rows.cost[j] * rows.lower[j]), rows.cost[j] * rows.upper[j])
    for i in range(len(rows.start) - 1):
        continuous = 0
        price = 0.0
        for t in range(rows.start[i], rows.start[i + 1]):
            if not rows.integer[rows.column[t]]:
                continuous += 1
                price += abs(rows.cost[rows.column[t]] / rows.value[t])
        if continuous > 1:
            return 0.0
        if price:
            step = _divisor(_divisor(step, price * rows.lower[n + i]), price * rows.upper[n + i])
            for t in range(rows.start[i], rows.start[i + 1]):
                if rows.integer[rows.column[t]]:
                    step = _divisor(step, price * rows.value[t])
    return step if step > 0 else 0.0


@inner
def _round_limits(rows: Rows, i: int) -> None:
    """A row of integers moves in steps, so it cannot use a limit between two. Only an exact step counts."""
    step = 0.0
    for t in range(rows.start[i], rows.start[i + 1]):
        rest = abs(rows.value[t])
        while rest:
            step, rest = rest, step % rest
        if step < SLACK or not rows.integer[rows.column[t]]:
            return
    line = len(rows.cost) + i
    rows.lower[line] = step * np.ceil((rows.lower[line] - SLACK) / step)
    rows.upper[line] = step * np.floor((rows.upper[line] + SLACK) / step)


@counted
def presolved(rows: Rows) -> tuple[Rows, Integers, float]:
    """The program in the variables that its rows leave free, which those are, and the cost of the others.

    That cost is infinite if there is plainly no feasible point. The limits of `rows` are tightened.
    """
    _tighten(rows)
    n = len(rows.cost)
    m = len(rows.start) - 1
    free = np.empty(n, np.int64)
    place = np.empty(n, np.int64)
    start = np.zeros(m + 1, np.int64)
    column = np.empty(len(rows.value), np.int64)
    value = np.empty(len(rows.value))
    cost = np.empty(n)
    lower = np.empty(n + m)
    upper = np.empty(n + m)
    integer = np.empty(n, np.bool_)
    width = height = count = 0
    fixed_cost = 0.0
    is_sound = True
    for j in range(n + m):
        is_sound &= rows.lower[j] <= rows.upper[j]
    for j in range(n):
        place[j] = width
        if rows.lower[j] < rows.upper[j]:
            free[width] = j
            cost[width] = rows.cost[j]
            lower[width] = rows.lower[j]
            upper[width] = rows.upper[j]
            integer[width] = rows.integer[j]
            width += 1
        else:
            fixed_cost += rows.cost[j] * rows.lower[j]
    for i in range(m):
        used = 0.0
        for t in range(rows.start[i], rows.start[i + 1]):
            j = rows.column[t]
            if rows.lower[j] < rows.upper[j]:
                column[count] = place[j]
                value[count] = rows.value[t]
                count += 1
            else:
                used += rows.value[t] * rows.lower[j]
        if count > start[height]:
            lower[width + height] = rows.lower[n + i] - used
            upper[width + height] = rows.upper[n + i] - used
            height += 1
            start[height] = count
        else:
            is_sound &= rows.lower[n + i] - SLACK <= used <= rows.upper[n + i] + SLACK
    lines = width + height
    kept = Rows(
        start[: height + 1],
        column,
        value[:count],
        cost[:width],
        lower[:lines],
        upper[:lines],
        integer[:width],
    )
    for i in range(height):
        _round_limits(kept, i)
        is_sound &= kept.lower[width + i] <= kept.upper[width + i]
    return kept, free[:width], fixed_cost if is_sound else np.inf
