"""The dual simplex method on a condensed tableau, for variables with piecewise linear costs.

Every variable has a row, which gives it in terms of the nonbasic ones. A nonbasic variable stands at one of
its breakpoints, with a price between the slopes on either side. A basic one is assigned a segment, and is
infeasible while it lies outside it. A cut has no row: its slack is written out when the cut is violated,
becomes nonbasic, and is forgotten when it leaves again. So the tableau does not grow with the cuts.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba import uint64

from leopt.core import Floats, Integers
from leopt.runtime.jit import apart, inner
from leopt.runtime.lanes import INDEX, WIDE, highest, larger, ranks, total, where_positive, wide
from leopt.solvers.multistage.cuts import Selection
from leopt.solvers.multistage.tableau.packing import POINT, SLOPE, STOP, Packed

OPTIMAL, NO_POINT, STUCK = range(3)

PRIMAL_TOLERANCE = 1e-8
DUAL_TOLERANCE = 1e-9
_ROUNDING = 1e-12  # of a limit, on top of the tolerance
_LEAST_PIVOT = 1e-9
_NOISE = 1e-14
ROWS_AT_ONCE = 3 * WIDE
_LEAST_OPENING = 1e-7  # a smaller pivot is not worth taking to restore a basis


class Tableau(NamedTuple):
    """Arrays of floats are padded to a multiple of `WIDE`, and those by variable of `ROWS_AT_ONCE`."""

    entries: Floats
    """A row of this array is a column of the tableau."""
    value: Floats
    """This and the next five are by variable."""
    low: Floats
    """A basic variable's segment, with the tolerance. Infinite for the others."""
    high: Floats
    dual: Floats
    column: Integers
    """The one that it holds, or -1 if it is basic."""
    segment: Integers
    """Where it is basic, or last was, by the point at its left."""
    holder: Integers
    """This and the next five are by column. Cuts are numbered after the variables."""
    spot: Integers
    """The point at which the holder stands."""
    price: Floats
    left: Floats
    """The slopes on either side of that point."""
    right: Floats
    row: Floats
    """That of the variable which is about to leave the basis."""
    weights: Floats
    """A cut's coefficients, or the state, in the tableau's units."""
    factors: Floats
    """The nonzeros of the row, and where their columns begin."""
    listed: Integers
    counts: Integers


PIVOTS, SCANS = range(2)


@inner
def make_basic(lp: Packed, t: Tableau, v: int, segment: int) -> None:
    low = lp.curves[POINT, uint64(segment)]
    high = lp.curves[POINT, uint64(segment + 1)]
    t.column[uint64(v)] = -1
    t.segment[uint64(v)] = segment
    t.low[uint64(v)] = low - PRIMAL_TOLERANCE - _ROUNDING * abs(low)
    t.high[uint64(v)] = high + PRIMAL_TOLERANCE + _ROUNDING * abs(high)


@inner
def stand(lp: Packed, t: Tableau, c: int, spot: int) -> None:
    t.spot[uint64(c)] = spot
    t.left[uint64(c)] = lp.curves[SLOPE, uint64(spot - 1)]
    t.right[uint64(c)] = lp.curves[SLOPE, uint64(spot)]


@inner
def hold(t: Tableau, c: int, v: int) -> None:
    t.holder[uint64(c)] = v
    if v < len(t.column):
        t.column[uint64(v)] = c
        t.low[uint64(v)] = -math.inf
        t.high[uint64(v)] = math.inf


@inner
def move(t: Tableau, c: int, amount: float) -> None:
    """Change the holder of a column by `amount`, and all else with it."""
    blocks = len(t.value) // WIDE
    entries = wide(t.entries)
    value = wide(t.value)
    for i in range(blocks):
        value[i] += amount * entries[c * blocks + i]


@inner
def slack(lp: Packed, t: Tableau, cut: Floats) -> float:
    level = cut[len(lp.units)]
    for j in range(len(lp.units)):
        level += cut[j] * lp.units[j] * t.value[j]
    return level


@inner
def write_row(lp: Packed, t: Tableau, cuts: Selection, v: int) -> None:
    if v < len(t.column):
        for c in range(len(t.holder)):
            t.row[c] = t.entries[c, uint64(v)]
        return
    cut = cuts.table[v - len(t.column)]
    for j in range(len(lp.units)):
        t.weights[j] = cut[j] * lp.units[j]
    blocks = len(t.value) // WIDE
    entries = wide(t.entries)
    weights = wide(t.weights)
    for c in range(len(t.holder)):
        product = weights[0] * entries[c * blocks]
        for i in range(1, len(t.weights) // WIDE):
            product += weights[i] * entries[c * blocks + i]
        t.row[c] = total(product)


@inner
def exchange(t: Tableau, q: int, v: int) -> None:
    """The variable whose row is written takes column `q`."""
    blocks = len(t.value) // WIDE
    entries = wide(t.entries)
    reciprocal = 1 / t.row[uint64(q)]
    t.row[uint64(q)] = 0.0
    count = uint64(0)
    for c in range(len(t.holder)):  # a list made without branches, which could not be predicted
        factor = t.row[c]
        t.factors[count] = factor
        t.listed[count] = c * blocks
        count += uint64(abs(factor) > _NOISE)
    for i in range(0, blocks, 3):  # three at once share the loads of each factor and place
        here = q * blocks + i
        first = entries[here] * reciprocal
        second = entries[here + 1] * reciprocal
        third = entries[here + 2] * reciprocal
        entries[here] = first
        entries[here + 1] = second
        entries[here + 2] = third
        if highest(abs(first) + abs(second) + abs(third)) > 0:
            for k in range(count):
                there = t.listed[k] + i
                factor = t.factors[k]
                entries[there] -= factor * first
                entries[there + 1] -= factor * second
                entries[there + 2] -= factor * third
    hold(t, q, v)
    t.counts[PIVOTS] += 1


@inner
def _most_infeasible(t: Tableau) -> int:
    value = wide(t.value)
    low = wide(t.low)
    high = wide(t.high)
    best = value[0] * 0.0
    for i in range(len(t.value) // WIDE):
        best = larger(ranks(larger(low[i] - value[i], value[i] - high[i]), i), best)
    rank = highest(best)
    return rank & INDEX if rank > INDEX else -1


@inner
def _most_violated(lp: Packed, t: Tableau, cuts: Selection) -> int:
    size = len(lp.units)
    for j in range(size):
        t.weights[j] = lp.units[j] * t.value[j]
    t.weights[size - 1] += 1e-11 * abs(t.weights[size - 1])
    scan = wide(cuts.scan)
    best = scan[0] * 0.0
    for b in range(0, len(cuts.scan), 2):  # two sums at once hide each other's latency
        one = b * (size + 1)
        other = one + size + 1
        first = scan[one + size] - PRIMAL_TOLERANCE
        second = scan[other + size] - PRIMAL_TOLERANCE
        for j in range(size):
            first += t.weights[j] * scan[one + j]
            second += t.weights[j] * scan[other + j]
        best = larger(ranks(first, b), larger(ranks(second, b + 1), best))
    t.counts[SCANS] += 1
    rank = highest(best)
    return len(t.column) + cuts.chosen[rank & INDEX] if rank > INDEX else -1


@inner
def _first_to_yield(t: Tableau, sign: float) -> int:
    """The column whose price first reaches a slope. Near ties go to the larger pivot, as in Harris's test."""
    row = wide(t.row)
    price = wide(t.price)
    left = wide(t.left)
    right = wide(t.right)
    best = row[0] * 0.0
    for i in range(len(t.row) // WIDE):
        room = where_positive(sign * row[i], right[i] - price[i], price[i] - left[i])
        score = (abs(row[i]) - _LEAST_PIVOT) / larger(room + DUAL_TOLERANCE, 0.01 * DUAL_TOLERANCE)
        best = larger(ranks(score, i), best)
    rank = highest(best)
    return rank & INDEX if rank > INDEX else -1


@inner
def _raise_prices(t: Tableau, amount: float) -> None:
    row = wide(t.row)
    price = wide(t.price)
    for i in range(len(t.row) // WIDE):
        price[i] += amount * row[i]


@inner
def _repair(lp: Packed, t: Tableau, v: int, segment: int, level: float) -> float:
    """One long step, which brings `v` from `level` into a segment. If none can, by how much it falls short.

    The step passes breakpoints, of the columns and of `v` itself, for as long as `v` stays outside.
    """
    curves = lp.curves
    way = 1 if level < curves[POINT, uint64(segment)] else -1
    target = segment + (way < 0)
    missing = way * (curves[POINT, uint64(target)] - level)
    price = curves[SLOPE, uint64(segment)]
    while True:
        found = _first_to_yield(t, float(way))
        q = max(found, 0)
        rate = way * t.row[uint64(q)]
        room = (t.right[uint64(q)] if rate > 0 else t.left[uint64(q)]) - t.price[uint64(q)]
        step = max(room / rate, 0.0) if found >= 0 else math.inf
        while True:
            own = way * (price - curves[SLOPE, uint64(target - (way > 0))])
            if own > step:
                break
            if not own < math.inf:
                return way * missing
            missing -= way * (curves[POINT, uint64(target)] - curves[POINT, uint64(target - way)])
            target -= way
            if missing <= 0:
                _raise_prices(t, way * own)
                make_basic(lp, t, v, target - (way < 0))
                return 0.0
        spot = t.spot[uint64(q)]
        onward = 1 if rate > 0 else -1
        length = abs(curves[STOP, uint64(spot + onward)] - curves[STOP, uint64(spot)])
        if abs(rate) * length >= missing - PRIMAL_TOLERANCE or math.isinf(
            curves[POINT, uint64(spot + onward)]
        ):
            break
        missing -= abs(rate) * length
        move(t, q, onward * length)
        stand(lp, t, q, spot + onward)

    move(t, q, missing / rate)
    _raise_prices(t, way * step)
    t.price[uint64(q)] = price - way * step
    if t.holder[uint64(q)] < len(t.column):
        make_basic(lp, t, t.holder[uint64(q)], spot - (onward < 0))
    exchange(t, q, v)
    stand(lp, t, q, target)
    return 0.0


@apart
def optimize(lp: Packed, t: Tableau, cuts: Selection) -> tuple[int, int, float]:
    """The status. If no point is feasible, also the variable whose row shows it, and what that row misses."""
    for _ in range(200 + 20 * len(t.column)):  # generous. A program that stalls goes to HiGHS.
        v = _most_infeasible(t)
        if v >= 0:
            segment = t.segment[uint64(v)]
            level = t.value[uint64(v)]
        else:
            v = _most_violated(lp, t, cuts)
            if v < 0:
                return OPTIMAL, 0, 0.0
            segment = lp.first[len(t.column)]
            level = min(slack(lp, t, cuts.table[v - len(t.column)]), -PRIMAL_TOLERANCE)
        write_row(lp, t, cuts, v)
        missing = _repair(lp, t, v, segment, level)
        if missing:
            return NO_POINT, v, missing
    return STUCK, 0, 0.0


@apart
def restore(lp: Packed, t: Tableau, cuts: Selection, coefficients: Floats, basis: Integers) -> None:
    """Build the tableau afresh, for the holders and the segments in `basis`, as far as they are a basis."""
    width = len(t.holder)
    entries = wide(t.entries)
    for i in range(t.entries.size // WIDE):
        entries[i] = 0.0
    for k in range(len(coefficients)):
        t.entries[lp.matrix[1, k], width + lp.matrix[0, k]] = coefficients[k]
    for v in range(len(t.column)):
        make_basic(lp, t, v, basis[width + v])
    for c in range(width):
        t.entries[c, c] = 1.0
        hold(t, c, c)
        t.spot[c] = 1  # for now: whether it is to leave its column
    for c in range(width):
        if basis[c] < width:
            t.spot[basis[c]] = 0
    for i in range(width):
        if basis[i] < width:
            continue
        write_row(lp, t, cuts, basis[i])
        q = -1
        largest = _LEAST_OPENING
        for c in range(width):
            if t.spot[c] and abs(t.row[c]) > largest:
                q = c
                largest = abs(t.row[c])
        if q >= 0:
            make_basic(lp, t, q, t.segment[q])
            exchange(t, q, basis[i])
            t.spot[q] = 0
    for c in range(width):
        v = t.holder[c]
        stand(lp, t, c, basis[width + len(t.column) + v] if v < len(t.column) else lp.first[len(t.column)])


@apart
def remember(t: Tableau, basis: Integers) -> None:
    """The holders, then each variable's segment, then its spot."""
    width = len(t.holder)
    size = len(t.column)
    for v in range(size):
        basis[width + v] = basis[width + size + v] = t.segment[v]
    for c in range(width):
        basis[c] = t.holder[c]
        if t.holder[c] < size:
            basis[width + size + t.holder[c]] = t.spot[c]


@apart
def reprice(lp: Packed, t: Tableau, costs: Floats) -> None:
    """Compute the prices, and move each holder to a point whose slopes enclose its own."""
    for v in range(len(t.column)):
        t.dual[v] = lp.curves[SLOPE, t.segment[v]] if t.column[v] < 0 else 0.0
    for v in range(len(costs)):
        t.dual[v] += costs[v]
    blocks = len(t.value) // WIDE
    entries = wide(t.entries)
    dual = wide(t.dual)
    for c in range(len(t.holder)):
        product = dual[0] * entries[c * blocks]
        for i in range(1, blocks):
            product += dual[i] * entries[c * blocks + i]
        t.price[c] = -total(product)
        tolerance = DUAL_TOLERANCE + _ROUNDING * abs(t.price[c])
        spot = t.spot[c]
        while t.price[c] > lp.curves[SLOPE, spot] + tolerance:
            spot += 1
        while t.price[c] < lp.curves[SLOPE, spot - 1] - tolerance:
            spot -= 1
        if lp.curves[POINT, spot] == -math.inf and t.price[c] >= lp.curves[SLOPE, spot] - tolerance:
            spot += 1
        if lp.curves[POINT, spot] == math.inf and t.price[c] <= lp.curves[SLOPE, spot - 1] + tolerance:
            spot -= 1
        stand(lp, t, c, spot)


@apart
def revalue(lp: Packed, t: Tableau, cuts: Selection, shift: Floats) -> None:
    """Compute the values from where the holders stand. A row's activity includes its `shift`."""
    width = len(t.holder)
    for v in range(len(t.column)):
        t.value[v] = shift[v - width] if v >= width else 0.0
    for c in range(width):
        v = t.holder[c]
        level = lp.curves[STOP, t.spot[c]]
        if v >= len(t.column):
            level -= cuts.table[v - len(t.column), len(lp.units)]
        elif v >= width:
            level -= shift[v - width]
        if level:
            move(t, c, level)
