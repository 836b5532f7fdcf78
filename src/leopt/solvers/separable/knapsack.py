"""Whole numbers under one binding row: a knapsack of unit steps around the greedy optimum.

Measured against the row's price, no step from that optimum gains, and few lose so little that they could be
part of a better answer. Dynamic programming over those few proves in milliseconds what takes branch and
bound many seconds.
"""

from __future__ import annotations

import numpy as np

from leopt.core import Floats
from leopt.solvers.separable.closed_form import ClosedForm
from leopt.solvers.separable.greedy import Relaxed

_DEPTH = 12  # steps each way for each variable
_MAX_STATES = 2_000_000  # past which the solver's branch and bound takes over
_ROUNDING = 1e-9


def knapsack(relaxed: Relaxed, cost: Floats, curves: ClosedForm) -> tuple[Floats, float]:
    """A whole decision that meets the row, and how far above the relaxed optimum every such decision lies."""
    use = relaxed.use
    price = relaxed.price
    x = np.where(
        use > 0, np.floor(relaxed.x + _ROUNDING), np.where(use < 0, np.ceil(relaxed.x - _ROUNDING), relaxed.x)
    )
    slack = float(use @ (relaxed.x - x))

    points = x + np.arange(-_DEPTH - 1, _DEPTH + 2)[:, None]
    others = np.zeros(len(curves) - len(x))
    priced = np.array([curves.cost(np.append(point, others))[: len(x)] for point in points])
    priced += (cost + price * use) * points
    barred = (points < relaxed.lower) | (points > relaxed.upper) | (use == 0)
    # The losses of going down, then up: in total, and for the last step alone.
    total = np.where(barred, np.inf, np.maximum(priced - priced[_DEPTH + 1], 0.0))
    total = np.stack([total[_DEPTH::-1], total[_DEPTH + 2 :]])
    way, depth, variable = np.nonzero(total[:, :-1] < price * slack)
    losses = total[way, depth, variable] - np.where(depth > 0, total[way, depth - 1, variable], 0.0)
    order = np.argsort(losses, kind="stable")
    variable = variable[order]
    step = 2.0 * way[order] - 1
    taken, proved = _best_steps(step * use[variable], losses[order], slack, price)
    np.add.at(x, variable[taken], step[taken])
    return x, min(proved, float(total[:, -1].min()))


def _best_steps(weights: Floats, losses: Floats, slack: float, price: float) -> tuple[list[int], float]:
    """The steps within `slack` whose losses, plus the price of what slack is left, are least, and that least.

    Past the limit on states, the best so far and a lower bound.
    """
    weight = np.zeros(1)
    loss = np.zeros(1)
    parents = []
    best = price * slack
    best_at = (0, 0)
    states = 0
    proved = np.inf
    for step_weight, step_loss in zip(weights, losses, strict=True):
        if step_loss >= best or states > _MAX_STATES:
            proved = step_loss
            break
        count = len(weight)
        weight = np.append(weight, (weight + step_weight).round(11))
        loss = np.append(loss, loss + step_loss)
        # A state stays only if every lighter one costs more.
        true_cost = loss - price * weight
        kept = np.flatnonzero(loss <= best)
        kept = kept[np.lexsort((true_cost[kept], weight[kept]))]
        kept = kept[true_cost[kept] < np.minimum.accumulate(np.append(np.inf, true_cost[kept][:-1]))]
        weight = weight[kept]
        loss = loss[kept]
        states += len(kept)
        parents.append(np.divmod(kept, count))
        excess = np.where(weight <= slack + _ROUNDING, loss + price * (slack - weight), np.inf)
        if excess.min() < best:
            best = float(excess.min())
            best_at = (len(parents), int(excess.argmin()))

    last, state = best_at
    taken = []
    for step in reversed(range(last)):
        is_taken, state = (part[state] for part in parents[step])
        taken += [step] if is_taken else []
    return taken, min(best, proved)
