"""Branch and price: column generation bounds a node, which is then split where its blocks disagree.

The constants are round figures that trade columns against nodes. None of them bears on the proof.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from leopt.backends.big_m import optimal_box
from leopt.backends.linear import solve_linear
from leopt.backends.search_tree import Node, Tree
from leopt.core import Floats, Progress, SolverError, Status, sums
from leopt.core.arrays import maxima
from leopt.core.program import Answer, finer, magnitude, whole_bounds
from leopt.solvers.dual.blocks import Blocks, Columns
from leopt.solvers.dual.master import Master, Mixture
from leopt.solvers.instance import Instance, Responses, Settings
from leopt.solvers.lshaped.pace import StallTest
from leopt.solvers.method import TRY_EXTENSIVE, Incumbent, Result
from leopt.solvers.tree_search import result_of, run_search

_FINEST = 0.2  # of the tolerance, that pricing may leave open, and column generation again
_NODE_GAP = 0.1  # the share of its gap to within which a node is bounded
_MAX_NODE_GAP = 0.01  # of the objective, which stands in for that gap while there is no good decision
_SMOOTHING = 0.5  # the weight of the best prices so far beside the master's (Wentges)
_PENALTY = 16.0  # times the steepest cost, at which a link gives way, and the factor by which that rises
_MAX_RISES = 5
_KEPT = 3  # columns that a node hands on, for each row of the master
_AGREED = 1e-9  # the difference between a variable and a block's copy that is only rounding
_UNUSED = 1e-9  # a column's weight that is only rounding
_WHOLE = 1e-6
_MIN_WORK = 10_000.0  # that a search gets before another method may take over
_PIVOTS_A_UNIT = 20  # of work


@dataclass
class _Node(Node):
    """With the best prices and the columns of its parent, and then its own."""

    prices: Floats = field(default_factory=lambda: np.zeros(0), compare=False)
    columns: Columns | None = field(default=None, compare=False)


class BranchAndPrice(Tree):
    _mixture: Mixture
    """Of the last node, with the weights of `_used` alone."""
    _used: Columns

    def __init__(self, instance: Instance, settings: Settings, blocks: Blocks) -> None:
        super().__init__(
            blocks.first, settings.tolerance, settings.deadline, np.ones_like(blocks.first.integer)
        )
        self._instance = instance
        self._settings = settings
        self._blocks = blocks
        root = self._open[0]
        self._open = [_Node(root.bound, root.age, root.lower, root.upper, prices=blocks.first_prices())]
        self._rounds = 0
        self._work = 0.0
        self._stall_test = StallTest(_MIN_WORK / 2, math.nan)
        self._scored: set[bytes] = set()
        self._responses: Responses | None = None
        self._incumbents: list[Incumbent] = []

    def run(self) -> Result:
        return run_search(self, self._search, self._result, self._tolerance, "Dual decomposition")

    def _search(self) -> None:
        while self.step():
            self._report()

    def _relax(self, lower: Floats, upper: Floats) -> Answer:
        node = cast(_Node, self._current)
        blocks = self._blocks
        first = replace(self._program, lower=lower, upper=upper)
        least, most = optimal_box(first, np.zeros_like(first.integer), by_rows=True)
        # Rounding must not shut out a second stage that needs exactly what the rows allow.
        lower, upper = whole_bounds(least, np.minimum(most + _AGREED, upper), first.integer)
        paid = sums(blocks.links.ravel(), node.prices.ravel(), len(lower))
        alone = replace(first, cost=first.cost - paid, lower=lower, upper=upper)
        answer = solve_linear(alone, finer(self._tolerance), self._deadline).finished()
        if answer.status == "infeasible":
            return answer
        inherited = blocks.admitted(node.columns, lower, upper) if node.columns else None
        bounds, columns = self._price(node.prices, lower, upper, inherited)
        if bounds.max() == math.inf:
            return Answer("infeasible")
        bound = answer.bound + float(bounds.sum())
        node.bound = max(node.bound, bound)
        if node.bound < self._cutoff:
            node.columns = inherited.joined(columns) if inherited else columns
            self._generate_columns(node, lower, upper, answer.bound, bound)
        z = lower if node.bound >= self._cutoff else self._mixture.z
        return Answer("optimal", z, bound=node.bound)

    def _bounded(self, node: Node) -> Floats | None:
        """A node's bound rises while it is solved, so that a stop keeps it. The pseudocosts need the rise."""
        before = node.bound
        move = node.move
        node.move = None
        z = super()._bounded(node)
        if move:
            self._learn(*move, rise=min(node.bound, max(self.objective, before)) - before)
        return z

    def _price(
        self, prices: Floats, lower: Floats, upper: Floats, columns: Columns | None
    ) -> tuple[Floats, Columns]:
        known = np.full(len(prices), np.inf)
        if columns:
            points = columns.take(columns.is_point)
            known = -maxima(points.block, -points.priced(prices), len(prices), -np.inf)
        self._rounds += 1
        self._work += 1.0
        return self._blocks.price(prices, lower, upper, known, self._accuracy)

    def _generate_columns(
        self, node: _Node, lower: Floats, upper: Floats, first: float, bound: float
    ) -> None:
        """`bound` is that of the node's prices, and `first` the first stage's part of it."""
        assert node.columns
        columns = node.columns
        for rises in range(1, _MAX_RISES + 1):
            penalty = _PENALTY**rises * max(self._instance.steepest_cost, 1.0)
            master = Master(self._blocks, lower, upper, penalty, columns)
            while mixture := master.solve(finer(self._tolerance), self._deadline):
                for weight in (_SMOOTHING, 0.0) if bound > -math.inf else (0.0,):
                    found = None
                    if self._is_bounded(node, mixture.value):
                        break
                    prices = weight * node.prices + (1 - weight) * mixture.prices
                    # The first stage's part is concave in the prices, so a mean of two bounds is a bound.
                    part = mixture.first_bound + (weight * (first - mixture.first_bound) if weight else 0.0)
                    bounds, found = self._price(prices, lower, upper, master.columns)
                    if part + bounds.sum() > bound:
                        first = part
                        bound = part + float(bounds.sum())
                        node.prices = prices
                        node.bound = max(node.bound, bound)
                    found = found.take(_reduced_costs(found, mixture) < -_AGREED * (1 + abs(found.cost)))
                    if len(found.block):
                        break
                if found is None or not len(found.block):
                    break
                master.add(found)
                self._report()
            self._work += master.pivots / _PIVOTS_A_UNIT
            columns = master.columns
            if mixture and (node.bound >= self._cutoff or not mixture.is_strained):
                break
        if mixture is None:
            raise SolverError("Dual decomposition found no bound on the objective.", hint=TRY_EXTENSIVE)
        is_used = mixture.weights > _UNUSED
        self._used = columns.take(is_used)
        self._mixture = mixture._replace(weights=mixture.weights[is_used])
        order = np.argsort(np.where(is_used, -np.inf, _reduced_costs(columns, mixture)), kind="stable")
        node.columns = columns.take(order[: _KEPT * (mixture.prices.size + len(mixture.worths))])

    @property
    def _accuracy(self) -> float:
        scale = self.bound if self.best is None else self.objective
        return _FINEST * self._tolerance * magnitude(scale if math.isfinite(scale) else 0.0, self._gross)

    def _is_bounded(self, node: Node, value: float) -> bool:
        """Whether more columns would tell little. The node's bound can never pass the master's `value`."""
        gap = min(self._cutoff - value, _MAX_NODE_GAP * abs(value))
        is_near = value - node.bound <= max(_NODE_GAP * gap, 2 * self._accuracy) and value < self._cutoff
        return node.bound >= self._cutoff or is_near

    def _tighten(self, z: Floats, whole: Floats | None) -> bool:
        """Score decisions. A better one may leave the node worth bounding more closely."""
        before = self.objective
        is_due = self.nodes & (self.nodes - 1) == 0  # at powers of two
        if whole is not None or is_due:
            for decision in self._blocks.decisions(
                z if whole is None else whole, self._used, self._mixture.weights
            ):
                self._score(decision)
        return self.objective < before and self._mixture.value >= self._cutoff

    def _score(self, z: Floats) -> None:
        first = self._program
        if z.tobytes() in self._scored or not first.admits(z):
            return
        self._scored.add(z.tobytes())
        cost, responses = self._blocks.score(z, self.objective - first.objective(z), self._accuracy)
        objective = first.objective(z) + cost
        if objective < self.objective:
            x = z[: len(self._instance.problem.first.cost)]
            self._offer(x, objective, first.gross(z) + abs(cost))
            self._responses = responses
            self._incumbents.append(Incumbent(self._rounds, len(self._instance), x, objective, self.bound))

    def _branch(self, node: Node, x: Floats) -> None:
        """On an integer if one is fractional, and else on the link whose disagreement is worth most."""
        if self._mixture.is_strained and self.best is None:  # no price makes its blocks agree
            self._set_aside(node)
            return
        if abs(x - self._rounded(x)).max() > _WHOLE:
            super()._branch(node, x)
            return
        blocks = self._blocks
        used = self._used
        excess = used.need - x[blocks.links[used.block]] * used.is_point[:, None]
        excess = excess if blocks.is_monotone else abs(excess)
        excess[excess <= _AGREED] = 0.0
        prices = abs(self._mixture.prices)
        worth = (
            excess * self._mixture.weights[:, None] * (prices + 0.01 * prices.mean() + _AGREED)[used.block]
        )
        if not worth.any():
            self._branch_on_rounding(node, x)
            return
        links = blocks.links[used.block]
        j = int(sums(links.ravel(), worth.ravel(), len(x)).argmax())
        column, link = np.unravel_index(np.argmax(worth * (links == j)), worth.shape)
        needs = used.need[(links == j) & used.is_point[:, None]]
        self._split(node, j, *blocks.split(int(used.block[column]), int(link), x[j], needs))

    def _branch_on_rounding(self, node: Node, x: Floats) -> None:
        """Under a big-M, a variable that looks whole may still be what the bound rests on."""
        if (x != self._rounded(x)).any():
            super()._branch(node, x)
        else:
            self._set_aside(node)

    def _report(self) -> None:
        objective = None if self.best is None else self.objective
        self._settings.report(Progress("Solving", self._rounds, objective=objective, bound=self.bound))
        work = self._work + self._blocks.work
        if self._settings.has_fallback and self._stall_test.has_stalled(work, self.gap):
            raise SolverError("Dual decomposition stalled.", hint=TRY_EXTENSIVE)

    def _result(self, status: Status) -> Result:
        return result_of(self, status, self._rounds, self._incumbents, self._responses)


def _reduced_costs(columns: Columns, mixture: Mixture) -> Floats:
    return columns.priced(mixture.prices) - mixture.worths[columns.block] * columns.is_point
