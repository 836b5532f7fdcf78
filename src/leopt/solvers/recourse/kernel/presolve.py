"""A row that holds one second-stage variable is a bound on it, which the decision and the outcome move."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Booleans, Floats, Integers, Stage
from leopt.solvers.recourse.kernel.state import AT_LOWER, AT_UPPER

_MAX_RESCALING = 2.0**10  # of a row's tolerance, which as a bound is in the variable's units


class Limits(NamedTuple):
    """Each holds its `column` on one `side` at `value - factor * (T x)[row]`."""

    column: Integers
    side: Integers
    value: Affine
    factor: Floats
    row: Integers


def singleton_rows(stage: Stage) -> Booleans:
    """Those with a certain coefficient, since one that changes its sign would change its side."""
    matrix = stage.matrix
    size = abs(matrix.values.base)
    is_plain = ~matrix.values.varies & (size <= _MAX_RESCALING) & (size * _MAX_RESCALING >= 1)
    is_single: Booleans = np.bincount(matrix.row, minlength=matrix.shape[0]) == 1
    is_single[matrix.row[~is_plain]] = False
    return is_single


def limits_of(stage: Stage, is_tie: Booleans) -> Limits:
    """The finite limits of these singleton rows, and the variables' own bounds that they compete with."""
    matrix = stage.matrix
    entries = np.flatnonzero(is_tie[matrix.row])
    row = matrix.row[entries]
    factor = 1 / matrix.values.base[entries]
    value = Affine.join([limit.take(row).times(factor) for limit in (stage.row_lower, stage.row_upper)])
    side = np.append(np.where(factor > 0, AT_LOWER, AT_UPPER), np.where(factor > 0, AT_UPPER, AT_LOWER))
    finite = np.flatnonzero(np.isfinite(value.base))
    column = np.tile(matrix.column[entries], 2)[finite]
    factor = np.tile(factor, 2)[finite]
    row = np.tile(row, 2)[finite]
    side = side[finite]

    bounds = Affine.join([stage.lower, stage.upper])
    places, first = np.unique(column + len(stage.lower) * (side == AT_UPPER), return_index=True)
    is_finite = np.isfinite(bounds.base[places])
    own = first[is_finite]
    return Limits(
        column=np.append(column, column[own]),
        side=np.append(side, side[own]),
        value=Affine.join([value.take(finite), bounds.take(places[is_finite])]),
        factor=np.append(factor, np.zeros(len(own))),
        row=np.append(row, row[own]),
    )
