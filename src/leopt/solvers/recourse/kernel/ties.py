"""Bounds that stand for singleton rows: set them for a scenario, and give those rows their duals."""

from __future__ import annotations

from leopt.runtime.jit import inner
from leopt.solvers.recourse.kernel.state import AT_LOWER, Lp, Simplex, Ties


@inner
def tighten(lp: Lp, ties: Ties) -> None:
    """Give each bound the tightest of its limits."""
    last = -1
    for b in range(len(ties.column)):
        side = ties.side[b]
        best = ties.start[b]
        bound = ties.limit[best] + ties.factor[best] * ties.rhs[ties.row[best]]
        for t in range(ties.start[b] + 1, ties.start[b + 1]):
            limit = ties.limit[t] + ties.factor[t] * ties.rhs[ties.row[t]]
            if side * limit > side * bound:
                best = t
                bound = limit
        j = ties.column[b]
        ties.source[b] = best
        (lp.lower if side == AT_LOWER else lp.upper)[j] = bound
        lp.terms[j] = abs(ties.factor[best] * ties.rhs[ties.row[best]]) + (lp.terms[j] if j == last else 0.0)
        last = j


@inner
def worst_crossing(lp: Lp, ties: Ties) -> int:
    """The column whose bounds cross most, or -1. Where they cross by rounding, the row gives way."""
    worst = -1
    most = 0.0
    for b in range(len(ties.column)):
        j = ties.column[b]
        crossing = lp.lower[j] - lp.upper[j]
        if not crossing > 0.0 or ties.factor[ties.source[b]] == 0.0:
            continue
        if crossing > lp.feasibility * (1.0 + abs(lp.lower[j]) + abs(lp.upper[j]) + lp.terms[j]):
            worst = j if crossing > most else worst
            most = max(most, crossing)
        elif ties.side[b] == AT_LOWER:
            lp.lower[j] = lp.upper[j]
        else:
            lp.upper[j] = lp.lower[j]
    return worst


@inner
def _clear(ties: Ties, first: int) -> None:
    for i in range(first, len(ties.dual)):
        ties.dual[i] = 0.0


@inner
def _credit(ties: Ties, b: int, price: float) -> None:
    t = ties.source[b]
    ties.dual[ties.row[t]] += ties.factor[t] * price


@inner
def price_optimum(lp: Lp, simplex: Simplex, ties: Ties) -> None:
    """A variable's reduced cost goes to the row that holds it."""
    _clear(ties, len(lp.rhs))
    for b in range(len(ties.column)):
        j = ties.column[b]
        if simplex.side[j] == ties.side[b]:
            _credit(ties, b, simplex.reduced[j])


@inner
def price_ray(lp: Lp, ties: Ties) -> None:
    """Complete a Farkas certificate."""
    _clear(ties, len(lp.rhs))
    for b in range(len(ties.column)):
        j = ties.column[b]
        reduced = 0.0
        for p in range(lp.start[j], lp.start[j + 1]):
            reduced -= lp.value[p] * ties.dual[lp.row[p]]
        if ties.side[b] * reduced > 0.0:
            _credit(ties, b, reduced)


@inner
def price_crossing(ties: Ties, j: int) -> None:
    """The certificate that the bounds of column `j` cross."""
    _clear(ties, 0)
    for b in range(len(ties.column)):
        if ties.column[b] == j:
            _credit(ties, b, float(ties.side[b]))
