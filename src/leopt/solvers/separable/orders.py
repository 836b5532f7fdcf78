"""What the first stage says of a tender: that it comes in whole packs, or that a binary switches it off."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.backends.big_m import least_terms, optimal_box
from leopt.core import Floats, Integers, sums
from leopt.core.arrays import maxima
from leopt.core.program import Program, whole_bounds

_FINEST_SHARE = 12  # of its smallest term, that is tried as the step of a sum
_ROUNDING = 1e-12


class Orders(NamedTuple):
    """An entry for each variable, or for each of some sums of them."""

    lower: Floats
    upper: Floats
    step: Floats
    """It is a whole multiple of this, unless this is 0."""
    switch: Integers
    """A binary variable that holds it at `rest` by being 0, or else -1."""
    rest: Floats

    @staticmethod
    def of(first: Program) -> Orders:
        box = optimal_box(first, np.zeros_like(first.integer), by_rows=True)
        lower, upper = whole_bounds(*box, first.integer)
        orders = Orders(lower, upper, first.integer.astype(float), *_switches(first, lower, upper))

        # In `units == 6 * cases`, units take after cases.
        is_free = ~first.integer[first.column] & (first.value != 0)
        rows = len(first.row_lower)
        defines = (first.row_lower == 0) & (first.row_upper == 0) & (sums(first.row, is_free, rows) == 1)
        defines[first.conic_rows] = False
        defined = np.flatnonzero(is_free & defines[first.row])
        terms = np.flatnonzero(~is_free & defines[first.row] & (first.value != 0))
        divisor = sums(first.row[defined], -first.value[defined], rows)[first.row[terms]]
        sides = orders.summed(first.row[terms], first.column[terms], first.value[terms] / divisor, rows)
        orders.step[first.column[defined]] = sides.step[first.row[defined]]
        switched = defined[sides.switch[first.row[defined]] >= 0]
        switched = switched[np.unique(first.column[switched], return_index=True)[1]]
        orders.switch[first.column[switched]] = sides.switch[first.row[switched]]
        orders.rest[first.column[switched]] = sides.rest[first.row[switched]]
        return orders

    def summed(self, group: Integers, variable: Integers, coefficient: Floats, count: int) -> Orders:
        """The same for `count` sums, given as a sparse matrix without zeros."""
        lower = self.lower[variable]
        upper = self.upper[variable]
        switch = np.full(count, -1)
        switch[group] = self.switch[variable]
        switch[group[self.switch[variable] != switch[group]]] = -1
        return Orders(
            lower=sums(group, least_terms(coefficient, lower, upper), count),
            upper=-sums(group, least_terms(-coefficient, lower, upper), count),
            step=_common_steps(group, abs(coefficient) * self.step[variable], count),
            switch=switch,
            rest=sums(group, coefficient * self.rest[variable], count),
        )


def _common_steps(group: Integers, steps: Floats, count: int) -> Floats:
    """The greatest common divisor of each group, or 0."""
    least = -maxima(group, -steps, count, -np.inf)
    least[np.isinf(least)] = 0.0
    ratio = steps / np.where(least > 0, least, 1.0)[group]
    common = np.zeros(count)
    for parts in range(_FINEST_SHARE, 0, -1):
        is_whole = maxima(group, abs(parts * ratio - (parts * ratio).round()), count) <= _ROUNDING
        common[is_whole] = least[is_whole] / parts
    return common


def _switches(first: Program, lower: Floats, upper: Floats) -> tuple[Integers, Floats]:
    """From the rows such as `x + y <= 100 on`, which leave their other terms no room once a binary is 0."""
    is_binary = first.integer & (lower == 0) & (upper == 1)
    entries = np.flatnonzero((first.value != 0) & ~np.isin(first.row, first.conic_rows))
    rows = len(first.row_lower)
    # Each side of a row counts as a row of its own, `value x <= limit`.
    row = np.append(first.row[entries], rows + first.row[entries])
    column = np.tile(first.column[entries], 2)
    value = np.append(first.value[entries], -first.value[entries])
    limit = np.append(first.row_upper, -first.row_lower)
    opens = is_binary[column] & (value < 0)
    least = sums(row, np.where(opens, 0.0, least_terms(value, lower[column], upper[column])), 2 * rows)
    is_forcing = (sums(row, opens, 2 * rows) == 1) & np.isfinite(least) & (least >= limit - _ROUNDING)
    binary = np.zeros(2 * rows, np.int64)
    binary[row[opens]] = column[opens]

    # The binary that holds the fewest variables is a product's own, and not that of its supplier.
    held = np.flatnonzero(is_forcing[row] & ~opens)
    reach = np.bincount(binary[row[held]], minlength=len(lower))
    held = held[np.argsort(reach[binary[row[held]]], kind="stable")]
    variables, earliest = np.unique(column[held], return_index=True)
    held = held[earliest]
    switch = np.full(len(lower), -1)
    switch[variables] = binary[row[held]]
    rest = np.zeros(len(lower))
    rest[variables] = np.where(value[held] > 0, lower[variables], upper[variables])
    return switch, rest
