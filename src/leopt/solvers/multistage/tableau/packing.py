"""A step's linear program, with each row's singleton columns folded into a piecewise linear cost of the row.

The variables are the outgoing state, θ and the other columns that are left, then the rows' activities, and
last a stand-in for the slack of any cut. Each has a convex cost with a list of breakpoints.
"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Stage, sums
from leopt.runtime.jit import entry, source_digest
from leopt.solvers.multistage.steps import Step

FAR = 2.0**26
"""Where a variable stands that its price sends to infinity. Scaling leaves quantities below 2**12."""

# The rows of `Packed.curves`. A slope is that to the right of its point.
POINT, STOP, SLOPE, HEIGHT = range(4)
# The parts of `Packed.data`.
COSTS, MATRIX, LINKS, STATE_COSTS, SHIFTS, OFFSET = range(6)


class Packed(NamedTuple):
    first: Integers
    """Each variable's first point. The place before it holds a slope of minus infinity."""
    curves: Floats
    matrix: Integers
    """The row and the column of each coefficient."""
    links: Integers
    """The same for those of the incoming state."""
    data: Floats
    section: Integers
    """Where each part of `data` begins."""
    terms: Integers
    """The slot in `data` and the entry of ξ that each of `factors` joins."""
    factors: Floats
    units: Floats
    """Of the outgoing state, and then 1 for θ."""


class Folding(NamedTuple):
    """How to read the step's variables from those of the tableau."""

    kept: Integers
    places: Integers
    resting: Floats
    """Every column's value while no segment is in use."""
    column: Integers
    """This and the rest are by segment: it moves `factor` times as far as `variable` is beyond `begin`."""
    variable: Integers
    begin: Floats
    length: Floats
    """Negative for a segment to the left."""
    factor: Floats

    def of_leading(self, count: int) -> Folding:
        """Without the later columns, which must all be folded."""
        own = self.column < count
        segments = {name: getattr(self, name)[own] for name in self._fields[3:]}
        return self._replace(resting=self.resting[:count], **segments)

    def unfolded(self, values: Floats) -> Floats:
        beyond = values[:, self.variable] - self.begin
        used = np.clip(beyond, np.minimum(self.length, 0), np.maximum(self.length, 0))
        points = self.resting + sums(self.column, used * self.factor, len(self.resting))
        points[:, self.kept] = values[:, self.places]
        return points


def _one_shift_a_row(stage: Stage, technology: AffineMatrix) -> tuple[Stage, AffineMatrix, Affine]:
    """Certain limits for each row's activity plus a shift. Sides that move apart get a row each."""
    lower = stage.row_lower
    upper = stage.row_upper
    width = 1 + max(lower.entry.max(initial=0), upper.entry.max(initial=0))
    cells, place = np.unique(
        np.append(lower.slot * width + lower.entry, upper.slot * width + upper.entry), return_inverse=True
    )
    differences = sums(place, np.append(lower.coefficient, -upper.coefficient), len(cells))
    is_ranged = np.isfinite(lower.base) & np.isfinite(upper.base)
    apart = np.unique(cells[differences != 0] // width)
    apart = apart[is_ranged[apart]]
    highest = upper.base.copy()
    highest[apart] = np.inf
    is_upper = np.isinf(lower.base[upper.slot])
    shift = Affine(
        np.zeros(len(lower)),
        np.append(lower.slot, upper.slot[is_upper]),
        np.append(lower.entry, upper.entry[is_upper]),
        -np.append(lower.coefficient, upper.coefficient[is_upper]),
    )
    added = upper.take(apart)
    stage = replace(
        stage,
        matrix=stage.matrix.above(stage.matrix.take_rows(apart)),
        row_lower=Affine(np.append(lower.base, np.full(len(apart), -np.inf))),
        row_upper=Affine(np.append(highest, added.base)),
    )
    more = Affine(np.zeros(len(apart)), added.slot, added.entry, -added.coefficient)
    return stage, technology.above(technology.take_rows(apart)), Affine.join([shift, more])


def _foldable(stage: Stage, outgoing: int) -> tuple[Booleans, Booleans]:
    """The singleton columns, and those that are fixed at zero."""
    matrix = stage.matrix
    is_single = (np.bincount(matrix.column, minlength=len(stage.cost)) == 1) & ~stage.cost.varies
    is_single[matrix.column[matrix.values.varies | (matrix.values.base == 0)]] = False
    is_single[stage.integer] = False
    is_zero = (stage.lower.base == 0) & (stage.upper.base == 0)
    is_single[:outgoing] = is_zero[:outgoing] = False
    return is_single & ~is_zero, is_zero


def pack(step: Step, discount: float) -> tuple[Packed, Folding] | None:
    """None if some bounds cross, or the singletons of one row have no optimum."""
    problem = step.problem
    stage, technology, shift = _one_shift_a_row(problem.second, problem.technology)
    matrix = stage.matrix
    is_single, is_zero = _foldable(stage, step.outgoing)
    kept = np.flatnonzero(~is_single & ~is_zero)
    places = np.arange(len(kept)) + (kept >= step.outgoing)
    width = len(kept) + 1
    height = matrix.shape[0]

    # A row's activity is a sum of pieces: its slack, and minus each singleton's term.
    folded = np.flatnonzero(is_single[matrix.column])
    column = matrix.column[folded]
    factor = -1 / matrix.values.base[folded]
    ends = np.array([stage.lower.base[column], stage.upper.base[column]]) / factor
    ends = np.where(factor > 0, ends, ends[::-1])
    owner = np.r_[places, step.outgoing, width + np.arange(height + 1), width + matrix.row[folded]]
    lower = np.r_[stage.lower.base[kept], -np.inf, stage.row_lower.base, 0.0, ends[0]]
    upper = np.r_[stage.upper.base[kept], np.inf, stage.row_upper.base, np.inf, ends[1]]
    plain = width + height + 1
    slope = np.append(np.zeros(plain), stage.cost.base[column] * factor)
    order = np.lexsort((slope, owner))
    starts = np.searchsorted(owner[order], np.arange(plain + 1))
    first, curves, resting, segments = _curves(starts, lower[order], upper[order], slope[order])
    if (lower > upper).any() or np.isnan(resting).any():
        return None

    at_rest = np.zeros(len(stage.cost))
    at_rest[column] = resting[np.argsort(order)][plain:] * factor
    piece = order[segments[0].astype(np.int64)]
    is_folded = piece >= plain
    folding = Folding(
        kept=kept,
        places=places,
        resting=at_rest,
        column=column[piece[is_folded] - plain],
        variable=owner[piece[is_folded]],
        begin=segments[1, is_folded],
        length=segments[2, is_folded],
        factor=factor[piece[is_folded] - plain],
    )

    place = np.full(len(stage.cost), -1)
    place[kept] = places
    left = np.flatnonzero(place[matrix.column] >= 0)
    costs = [
        stage.cost.take(kept[: step.outgoing]),
        Affine.constant(discount),
        stage.cost.take(kept[step.outgoing :]),
    ]
    parts = [
        Affine.join(costs),
        matrix.values.take(left),
        technology.values,
        problem.first.cost,
        shift,
        problem.offset,
    ]
    data = Affine.join(parts)
    packed = Packed(
        first=first,
        curves=curves,
        matrix=np.array([matrix.row[left], place[matrix.column[left]]], np.int64),
        links=np.array([technology.row, technology.column], np.int64),
        data=data.base,
        section=np.cumsum([0, *map(len, parts)]),
        terms=np.array([data.slot, data.entry], np.int64),
        factors=data.coefficient,
        units=np.append(step.units[: step.outgoing], 1.0),
    )
    return packed, folding


def _build(digest: str) -> Any:
    def curves(starts: Integers, lower: Floats, upper: Floats, slope: Floats) -> Any:
        """The least cost of each sum of pieces, which are sorted by slope. The cheapest are used first.

        Also each piece's value at the sum's origin, and for each segment its piece, begin and length.
        """
        count = len(starts) - 1
        first = np.zeros(count + 1, np.int64)
        table = np.zeros((4, 2 * len(slope) + 3 * count + 1))
        resting = np.zeros(len(slope))
        segments = np.zeros((3, 2 * len(slope)))
        used = 0
        at = 0
        for v in range(count if digest else 0):  # this use puts the digest in the cache key
            begin = starts[v]
            end = starts[v + 1]
            # The origin is where the price is one at which no piece runs off.
            price = slope[begin]
            for k in range(begin, end):
                if lower[k] == -math.inf:
                    price = slope[k]
            origin = 0.0
            height = 0.0
            for k in range(begin, end):
                resting[k] = upper[k] if slope[k] < price else lower[k]
                if not math.isfinite(resting[k]):
                    resting[k] = math.nan if slope[k] != price else upper[k] if upper[k] < math.inf else 0.0
                origin += resting[k]
                height += slope[k] * resting[k]

            table[SLOPE, at] = -math.inf
            first[v] = at + 1
            for side in (-1, 1):
                taken = used
                level = origin
                for i in range(end - begin):
                    k = begin + i if side > 0 else end - 1 - i
                    length = (upper[k] if side > 0 else lower[k]) - resting[k]
                    if side * length > 0 and math.isfinite(level):
                        segments[0, used] = k
                        segments[1, used] = level
                        segments[2, used] = length
                        level += length
                        used += 1
                if side < 0:
                    at += 1 + used - taken
                    table[POINT, at] = table[STOP, at] = origin
                    table[HEIGHT, at] = height
                for i in range(used - taken):
                    here = at + side * i
                    rate = slope[int(segments[0, taken + i])]
                    length = segments[2, taken + i]
                    move = length if math.isfinite(length) else side * FAR
                    table[SLOPE, min(here, here + side)] = rate
                    table[POINT, here + side] = table[POINT, here] + length
                    table[STOP, here + side] = table[POINT, here] + move
                    table[HEIGHT, here + side] = table[HEIGHT, here] + rate * move
                if side > 0:
                    at += used - taken
            if at == first[v]:  # a fixed variable needs a segment to be basic in
                at += 1
                table[POINT, at] = table[STOP, at] = origin
                table[HEIGHT, at] = height
            table[SLOPE, at] = math.inf
            at += 1
        first[count] = at + 1
        return first, table[:, : at + 1].copy(), resting, segments[:, :used]

    return entry(curves)


_curves = _build(source_digest([Path(__file__)]))
