"""The uncertain entries that a model itself shows cannot be negative.

Keeping forecasts of those at zero or above changes no feasible scenario, so it needs no declared range.
"""

import numpy as np

from leopt.core import Booleans, sums
from leopt.modeling.numeric.builder import Dependence
from leopt.modeling.numeric.catalog import LOWER, PRODUCT, ROW_LOWER, ROW_UPPER, TERM, UPPER


def cannot_be_negative(dependence: Dependence) -> Booleans:
    """The entries below whose zero one row or bound alone is infeasible, as in `0 <= sales <= demand`."""
    values = dependence.fit.affine()
    kind, slot, column = (part[: len(values)] for part in dependence.catalog.cells())
    count = max(slot.max(), column.max()) + 1
    ends = np.zeros((2, count))
    for end, (own, absent) in zip(ends, ((LOWER, -np.inf), (UPPER, np.inf)), strict=True):
        end[column[kind == own]] = np.where(values.varies, absent, values.base)[kind == own]
    terms = (kind == TERM) & (slot > 0) & (values.base != 0)
    least, most = np.sort(values.base[terms] * ends[:, column[terms]], axis=0)
    is_loose = np.bincount(slot[(values.varies & (kind == TERM)) | (kind == PRODUCT)], minlength=count) > 0
    least, most = (np.where(is_loose, np.nan, sums(slot[terms], part, count)) for part in (least, most))

    cell = values.slot
    is_upper = np.isin(kind[cell], (ROW_UPPER, UPPER))
    is_row = np.isin(kind[cell], (ROW_LOWER, ROW_UPPER))
    of_rows = np.where(is_upper, least[slot[cell]], most[slot[cell]])
    reach = np.where(is_row, of_rows, ends[np.where(is_upper, 0, 1), column[cell]])
    sign = np.where(is_upper, 1, -1)
    is_tight = (kind[cell] > PRODUCT) & (sign * (reach - values.base[cell]) >= 0)
    is_tight &= sign * values.coefficient > 0
    is_tight &= np.bincount(cell, minlength=1)[cell] == 1
    return np.bincount(values.entry[is_tight], minlength=dependence.layout.size) > 0
