"""Coefficient tightening: a big-M need be no larger than the activity that it switches off."""

from dataclasses import replace

import numpy as np

from leopt.backends.linear import solve_linear
from leopt.core import Booleans, Floats, sums
from leopt.core.program import Program, whole_bounds

LARGEST_ENTRY = 2.0**17
"""The largest scaled coefficient with which the solvers' word on integers is taken."""
_ROUNDS = 8  # through which a bound is passed from one variable to the next
_SAFETY = 1e-9  # of a long sum's terms, for its rounding
_LAST_DIGITS = 1e-15  # of a row's terms, so that rounding cannot make a bound too tight
_ROUGH = 1e-3  # bounds that are this near to their tightest give nearly the same big-M


def least_terms(value: Floats, lower: Floats, upper: Floats) -> Floats:
    """The least of each term `value z` within the bounds."""
    return value * np.where(value > 0, lower, np.where(value < 0, upper, 0.0))


def _others(program: Program, terms: Floats) -> Floats:
    """For each term, a little less than the sum of its row's other terms, which may be minus infinity."""
    row = program.row
    count = len(program.row_lower)
    is_infinite = np.isinf(terms)
    finite = np.where(is_infinite, 0.0, terms)
    others = sums(row, finite, count)[row] - finite - _LAST_DIGITS * sums(row, abs(finite), count)[row]
    return np.where(sums(row, 1.0 * is_infinite, count)[row] > is_infinite, -np.inf, others)


def _sides(program: Program) -> list[tuple[Floats, Floats]]:
    """The coefficients and limits of the rows as `value z >= limit`: their lower sides, then their upper."""
    lower = program.row_lower.copy()
    lower[program.conic_rows] = -np.inf
    return [(program.value, lower), (-program.value, -program.row_upper)]


def _implied_upper(program: Program, lower: Floats, upper: Floats) -> Floats:
    """Upper bounds that the rows imply."""
    upper = upper.copy()
    row = program.row
    column = program.column
    for value, limit in _sides(program):
        others = _others(program, least_terms(-value, lower[column], upper[column]))
        held = (value < 0) & np.isfinite(limit[row])
        np.minimum.at(upper, column[held], (limit[row[held]] + others[held]) / value[held])
    return upper


def _useful_upper(program: Program, lower: Floats, upper: Floats, is_free: Booleans) -> Floats:
    """Upper bounds that lose nothing: a variable with no gain in growing need not pass what its rows ask.

    That bounds a shortfall, or the variable of an atom such as `pos`.
    """
    asked = lower.copy()
    row = program.row
    column = program.column
    for value, limit in _sides(program):
        others = _others(program, least_terms(value, lower[column], upper[column]))
        pushes = (value > 0) & np.isfinite(limit[row])
        np.maximum.at(asked, column[pushes], (limit[row[pushes]] - others[pushes]) / value[pushes])
    asked = np.where(asked == -np.inf, 0.0, asked)
    asked = np.where(program.integer, np.ceil(asked), asked)
    return np.where(is_free & (program.cost >= 0), np.minimum(upper, asked), upper)


def optimal_box(program: Program, is_free: Booleans, by_rows: bool) -> tuple[Floats, Floats]:
    """Bounds within which some optimum lies.

    Only a variable that `is_free` is cut back to what is useful. `by_rows` adds what the rows imply.
    """
    is_free = is_free.copy()
    is_free[program.column[np.isin(program.row, program.conic_rows)]] = False
    mirrored = replace(program, cost=-program.cost, value=-program.value)
    lower = program.lower
    upper = program.upper
    for _ in range(_ROUNDS):
        before = np.append(lower, upper)
        upper = _useful_upper(program, lower, upper, is_free)
        lower = -_useful_upper(mirrored, -upper, -lower, is_free)
        if by_rows:
            upper = np.maximum(_implied_upper(program, lower, upper), lower)
            lower = np.minimum(-_implied_upper(mirrored, -upper, -lower), upper)
        if np.allclose(before, np.append(lower, upper), rtol=_ROUGH):
            break
    return lower, upper


class Switches:
    """The one-sided rows of `program` in which an integer has a huge coefficient.

    Here they read `value z >= limit`. Where such an integer moves from the bound at which its row is
    hardest to meet, the row is switched off.
    """

    def __init__(self, program: Program, is_free: Booleans | None = None) -> None:
        """`is_free` is as for `optimal_box`, and by default every continuous variable."""
        has_lower = np.isfinite(program.row_lower)
        self._sign = np.where(has_lower, 1.0, -1.0)
        self._limit = np.where(has_lower, program.row_lower, -program.row_upper)
        self._value = self._sign[program.row] * program.value
        self._box = optimal_box(program, ~program.integer if is_free is None else is_free, by_rows=True)
        # Only what the rows imply may move an integer's bounds, or a tightened row could admit new points.
        implied = optimal_box(program, np.zeros_like(program.integer), by_rows=True)
        lower, upper = whole_bounds(*implied, program.integer)
        self.program = replace(
            program,
            lower=np.where(program.integer, lower, program.lower),
            upper=np.where(program.integer, upper, program.upper),
        )
        self._hardest = np.where(self._value > 0, lower[program.column], upper[program.column])
        is_one_sided = has_lower != np.isfinite(program.row_upper)
        is_one_sided[program.conic_rows] = False
        self._is_big = program.integer[program.column] & (abs(program.value) > LARGEST_ENTRY)
        self._is_big &= is_one_sided[program.row] & np.isfinite(self._hardest)
        self._rows = np.unique(program.row[self._is_big])
        self._least = self._extreme_rest(*self._box)
        """Of each row's other terms, at some optimum."""

    def __len__(self) -> int:
        return len(self._rows)

    def _extreme_rest(self, lower: Floats, upper: Floats) -> Floats:
        program = self.program
        terms = least_terms(self._value, lower[program.column], upper[program.column])
        return sums(program.row, np.where(self._is_big, 0.0, terms), len(self._limit))

    def cut_off(self, objective: float, deadline: float) -> None:
        """Use that no optimum is worse than `objective`. One linear program bounds the sum of the rows."""
        program = self.program
        lower, upper = self._box
        most = self._extreme_rest(upper, lower)
        rows = self._rows[np.isfinite(most[self._rows])]
        counted = np.isin(program.row, rows) & ~self._is_big
        spent = np.flatnonzero(program.cost)
        budget = objective - program.offset
        search = replace(
            program,
            cost=sums(program.column[counted], self._value[counted], len(lower)),
            offset=0.0,
            lower=np.where(program.integer, program.lower, lower - _SAFETY * abs(lower)),
            upper=np.where(program.integer, program.upper, upper + _SAFETY * abs(upper)),
        ).with_rows(spent[None], -program.cost[spent][None], np.array([-budget - _SAFETY * abs(budget)]))
        total = solve_linear(search, _ROUGH, deadline).finished().bound
        self._least[rows] = np.maximum(self._least[rows], total - most[rows].sum() + most[rows])

    def smallest_values(self) -> tuple[Floats, Floats]:
        """The coefficients with each big-M cut down, and its integer's value where the row is hardest."""
        program = self.program
        row = program.row[self._is_big]
        value = self._value[self._is_big]
        limit = self._limit - sums(row, value * self._hardest[self._is_big], len(self._limit))
        # Twice what is missing at worst, and a little, allows for any rounding.
        enough = 2 * np.maximum(limit[row] - self._least[row], 0.0) + 1.0
        values = program.value.copy()
        values[self._is_big] = np.clip(values[self._is_big], -enough, enough)
        return values, np.where(self._is_big, self._hardest, 0.0)

    def tightened(self) -> Program:
        """A program with the same optimum. Each of its solutions is one of the original's."""
        program = self.program
        values, hardest = self.smallest_values()
        before = sums(program.row, program.value * hardest, len(self._limit))
        after = sums(program.row, values * hardest, len(self._limit))
        row_lower = program.row_lower - before + after
        row_upper = program.row_upper - before + after
        return replace(program, value=values, row_lower=row_lower, row_upper=row_upper)
