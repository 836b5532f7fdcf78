"""The variables and rows that a builder may leave out at some data, as with `if demand[p] > 0`.

Leaving them out states the same model if the rows cannot bind, and the variables are best at zero. These are
the presolve tests for redundant rows, forcing rows and dominated columns.
"""

import numpy as np

from leopt.core import Booleans, Floats, sums
from leopt.modeling.numeric.catalog import LOWER, PRODUCT, ROW_LOWER, ROW_UPPER, TERM, UPPER, Catalog


def idle_cells(catalog: Catalog, values: Floats, is_absent: Booleans) -> Booleans | None:
    """The cells of the variables and rows whose limits are absent, or None if any of those has an effect.

    `values` are the numbers of the whole model.
    """
    kind, slot, column = catalog.cells()
    rows = len(catalog.first.rows) + 1
    columns = len(catalog.column) + 1
    lower, upper = (sums(column[kind == own], values[kind == own], columns) for own in (LOWER, UPPER))
    floor, cap = (sums(slot[kind == own], values[kind == own], rows) for own in (ROW_LOWER, ROW_UPPER))
    # The objective counts as a row that must not get worse.
    floor[0], cap[0] = (0, np.inf) if catalog.first.maximize else (-np.inf, 0)
    lacks_column = np.isin(np.arange(columns), column[is_absent & (kind == LOWER)])
    lacks_row = np.isin(np.arange(rows), slot[is_absent & (kind == ROW_LOWER)])
    is_term = (kind == TERM) & (values != 0)
    row = slot[is_term]
    variable = column[is_term]
    weight = values[is_term]

    def reach(highest: Floats) -> list[Floats]:
        """The least and the greatest value of each row."""
        return [
            sums(row, end, rows) for end in np.sort(weight * [lower[variable], highest[variable]], axis=0)
        ]

    least, most = reach(np.where(lacks_column, 0, upper))
    can_bind = (least < floor) | (most > cap)
    can_bind[slot[kind == PRODUCT]] = True
    least, most = reach(upper)
    is_forcing = np.where(weight > 0, (least >= cap)[row], (most <= floor)[row]) & lacks_row[row]
    is_of_use = np.isfinite(np.where(weight > 0, floor[row], cap[row])) & ~lacks_row[row]
    may_rise = (
        (upper > 0) & (sums(variable, is_of_use, columns) > 0) & (sums(variable, is_forcing, columns) == 0)
    )
    if (can_bind & lacks_row).any() or ((may_rise | (lower != 0) | (upper < 0)) & lacks_column).any():
        return None
    return (kind == TERM) & (lacks_row[slot] | lacks_column[column * (kind == TERM)])
