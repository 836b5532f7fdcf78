"""The compiled search for the tenders at which a tabulated component is cheapest.

A scenario's cost falls in steps as the tenders rise. So within a box, the priced total is at least the price
of the lowest corner plus the cost at the highest (Ahmed, Tawarmalani and Sahinidis). Each box hands on only
the points that can still matter in it, which makes small boxes cheap.
"""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import entry, inner
from leopt.solvers.recourse.kernel.vectors import dot

_MAX_DEPTH = 512  # each level halves one side of the box, so rounding ends the search well before this


@inner
def _fits(need: Floats, p: int, tenders: Floats) -> bool:
    is_within = True
    for k in range(len(tenders)):
        is_within &= need[p, k] <= tenders[k]
    return is_within


@inner
def _in_box(
    scenario: Integers,
    cost: Floats,
    need: Floats,
    listed: Integers,
    low: Floats,
    high: Floats,
    kept: Integers,
    corner: Floats,
) -> tuple[int, float, float]:
    """Keep the points that are cheapest somewhere in the box, in the scenarios whose cost varies there.

    Returns their number, the total cost of the other scenarios, and that of these at the highest corner.
    `corner` becomes the least tenders with that cost.
    """
    count = 0
    settled = 0.0
    varying = 0.0
    for k in range(len(low)):
        corner[k] = low[k]
    i = 0
    while i < len(listed):
        s = scenario[listed[i]]
        start = count
        is_covered = False
        while i < len(listed) and scenario[listed[i]] == s:
            p = listed[i]
            i += 1
            if not is_covered and _fits(need, p, high):
                kept[count] = p
                count += 1
                is_covered = _fits(need, p, low)
        if count == start:
            return 0, np.inf, 0.0
        p = kept[start]
        if is_covered and count == start + 1:
            settled += cost[p]
            count = start
        else:
            varying += cost[p]
            for k in range(len(low)):
                corner[k] = max(corner[k], need[p, k])
    return count, settled, varying


@inner
def _narrow(
    scenario: Integers,
    cost: Floats,
    need: Floats,
    listed: Integers,
    prices: Floats,
    gap: float,
    low: Floats,
    high: Floats,
    scratch: Floats,
) -> int:
    """Drop the points that alone would add `gap` to the box's bound, and fit the box to the rest.

    Returns how many are left, which is none if some scenario has none.
    """
    width = len(low)
    count = 0
    for k in range(width):
        high[k] = low[k]
        scratch[k] = low[k]
    i = 0
    while i < len(listed):
        s = scenario[listed[i]]
        cheapest = cost[listed[i]]
        start = count
        for k in range(width):
            scratch[width + k] = np.inf
        while i < len(listed) and scenario[listed[i]] == s:
            p = listed[i]
            i += 1
            rise = cost[p] - cheapest
            for k in range(width):
                rise += prices[k] * max(need[p, k] - low[k], 0.0)
            if rise < gap:
                listed[count] = p
                count += 1
                for k in range(width):
                    high[k] = max(high[k], need[p, k])
                    scratch[width + k] = min(scratch[width + k], need[p, k])
        if count == start:
            return 0
        for k in range(width):
            scratch[k] = max(scratch[k], scratch[width + k])
    for k in range(width):
        low[k] = scratch[k]
    return count


@entry
def cheapest(
    scenario: Integers,
    cost: Floats,
    need: Floats,
    prices: Floats,
    lower: Floats,
    upper: Floats,
    known: float,
    accuracy: float,
    max_work: int,
) -> tuple[float, float, Floats, int]:
    """Search a finite `lower` to `upper` for a priced total below `known`, in a table of `Points`.

    Returns a bound on that total, the cost and the tenders of the best find, and the points looked at.
    The cost is infinite if there was no find.
    """
    width = len(prices)
    lows = np.empty((_MAX_DEPTH, width))
    highs = np.empty((_MAX_DEPTH, width))
    spans = np.empty((_MAX_DEPTH, 2), np.int64)  # of each open box's points in `lists`
    totals = np.empty((_MAX_DEPTH, 2))  # the cost of its settled scenarios, and its bound
    lists = np.arange(len(cost))
    corner = np.empty(width)
    scratch = np.empty(2 * width)
    best = lower.copy()
    best_cost = np.inf
    for k in range(width):
        lows[0, k] = lower[k]
        highs[0, k] = upper[k]
    spans[0, 0] = 0
    spans[0, 1] = len(cost)
    totals[0, 0] = 0.0
    totals[0, 1] = -np.inf
    top = 0
    work = 0
    while 0 <= top < _MAX_DEPTH - 1 and work < max_work:
        low = lows[top]
        high = highs[top]
        start = spans[top, 0]
        end = spans[top, 1]
        work += 1 + end - start
        if 2 * end - start > len(lists):
            lists = np.concatenate((lists, lists))
        count, settled, varying = _in_box(
            scenario, cost, need, lists[start:end], low, high, lists[end:], corner
        )
        settled += totals[top, 0]
        if settled + varying + dot(prices, corner) < known:
            best_cost = settled + varying
            known = best_cost + dot(prices, corner)
            for k in range(width):
                best[k] = corner[k]
        bound = settled + varying + dot(prices, low)
        if bound < known - accuracy:
            listed = lists[end : end + count]
            count = _narrow(
                scenario, cost, need, listed, prices, known - accuracy - bound, low, high, scratch
            )
        if not (count and bound < known - accuracy):
            top -= 1
            continue

        widest = 0
        for k in range(width):
            if prices[k] * (high[k] - low[k]) > prices[widest] * (high[widest] - low[widest]):
                widest = k
        middle = (low[widest] + high[widest]) / 2
        middle = middle if middle < high[widest] else low[widest]  # between neighbouring floats
        step = np.inf  # the next need above the middle, since tenders between the two buy nothing
        for p in lists[end : end + count]:
            if middle < need[p, widest] < step:
                step = need[p, widest]
        for side in (top, top + 1):
            spans[side, 0] = end
            spans[side, 1] = end + count
            totals[side, 0] = settled
            totals[side, 1] = bound
        if step < np.inf:
            for k in range(width):
                lows[top + 1, k] = low[k]
                highs[top + 1, k] = high[k]
            lows[top + 1, widest] = step
            high[widest] = middle
            top += 1
    bound = known - accuracy
    for side in range(top + 1):
        bound = min(bound, totals[side, 1])
    return bound, best_cost, best, work
