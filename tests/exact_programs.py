"""Linear and mixed-integer programs in exact arithmetic. It shares nothing with leopt or its solvers."""

import copy
import math
from fractions import Fraction

import numpy as np


class Dictionary:
    """A simplex dictionary in whole numbers over one `denominator`, with Bland's rule.

    Row 0 is the objective and column 0 the constants. Each other row is a basic variable, which must not
    be negative.
    """

    def __init__(self, cost, rows):
        self.table = np.array([_whole([0, *cost]), *map(_whole, rows)], dtype=object)
        self.denominator = 1
        self.nonbasic = list(range(-1, len(cost)))
        self.basic = [-1, *range(len(cost), len(cost) + len(rows))]

    def pivot(self, r, c):
        table = self.table
        pivot = table[r, c]
        new = (table * pivot - np.outer(table[:, c], table[r])) // self.denominator
        new[:, c] = table[:, c]
        new[r] = -table[r]
        new[r, c] = self.denominator
        self.table = new if pivot > 0 else -new
        self.denominator = abs(pivot)
        self.basic[r], self.nonbasic[c] = self.nonbasic[c], self.basic[r]

    def make_feasible(self, keeps_optimal):
        """Dual steps. False if no point is feasible."""
        while short := [r for r in range(1, len(self.basic)) if self.table[r, 0] < 0]:
            r = min(short, key=self.basic.__getitem__)
            row = self.table[r]
            ratios = [
                (Fraction(self.table[0, c] * keeps_optimal, row[c]), self.nonbasic[c], c)
                for c in range(1, len(row))
                if row[c] > 0
            ]
            if not ratios:
                return False
            self.pivot(r, min(ratios)[2])
        return True

    def make_optimal(self):
        """Primal steps. False if the objective falls without limit."""
        while gaining := [c for c in range(1, len(self.nonbasic)) if self.table[0, c] < 0]:
            c = min(gaining, key=self.nonbasic.__getitem__)
            column = self.table[:, c]
            ratios = [
                (Fraction(self.table[r, 0], -column[r]), self.basic[r], r)
                for r in range(1, len(column))
                if column[r] < 0
            ]
            if not ratios:
                return False
            self.pivot(min(ratios)[2], c)
        return True

    def row_of(self, j):
        if j in self.basic:
            return self.table[self.basic.index(j)]
        return np.array([self.denominator * (one == j) for one in self.nonbasic], dtype=object)

    def value(self, j):
        return Fraction(self.row_of(j)[0], self.denominator)

    def branch(self, j, sign, limit):
        """A copy in which `sign * (variable j - limit)` must not be negative."""
        row = sign * self.row_of(j)
        row[0] -= sign * limit * self.denominator
        child = copy.copy(self)
        child.table = np.vstack([self.table, row])
        child.basic = [*self.basic, len(self.basic) + len(self.nonbasic)]
        child.nonbasic = list(self.nonbasic)
        return child


def _whole(numbers):
    multiple = math.lcm(*(number.denominator for number in numbers))
    return [int(number * multiple) for number in numbers]


class ExactProgram:
    """Every integer variable needs a lower bound."""

    def __init__(self):
        self.bounds = []
        self.integers = []
        self.rows = []

    def variable(self, lower=-math.inf, upper=math.inf, integer=False):
        if integer:
            self.integers.append(len(self.bounds))
        self.bounds.append((math.ceil(lower) if integer else lower, upper))
        return len(self.bounds) - 1

    def constrain(self, terms, lower=-math.inf, upper=math.inf):
        """`terms` are pairs of a variable and its coefficient."""
        self.rows.append((list(terms), lower, upper))

    def minimum(self, terms):
        """A Fraction, or an infinity."""
        free = [j for j, (lower, _) in enumerate(self.bounds) if lower == -math.inf]

        def shifted(terms):
            """The constant, then the coefficients of variables that start from zero."""
            row = [Fraction(0)] * (1 + len(self.bounds) + len(free))
            for j, value in terms:
                row[1 + j] += Fraction(value)
                if j in free:
                    row[1 + len(self.bounds) + free.index(j)] -= Fraction(value)
                else:
                    row[0] += Fraction(value) * Fraction(self.bounds[j][0])
            return row

        rows = []
        caps = [([(j, 1)], -math.inf, upper) for j, (_, upper) in enumerate(self.bounds)]
        for own, lower, upper in self.rows + caps:
            for sign, limit in ((1, lower), (-1, upper)):
                if math.isfinite(limit):
                    row = shifted((j, value) for j, value in own if value)
                    rows.append([sign * (row[0] - Fraction(limit)), *(sign * value for value in row[1:])])
        constant, *cost = shifted(terms)
        root = Dictionary(cost, rows)
        if not root.make_feasible(keeps_optimal=False):
            return math.inf
        if not root.make_optimal():
            return -math.inf if self.minimum([]) == 0 else math.inf
        best = self._branch_and_bound(root, math.inf)
        return constant + best / math.lcm(*(value.denominator for value in cost))

    def _branch_and_bound(self, node, best):
        bound = Fraction(node.table[0, 0], node.denominator)
        if bound >= best:
            return best
        for j in self.integers:
            value = node.value(j)
            if value.denominator > 1:
                for child in (node.branch(j, 1, math.ceil(value)), node.branch(j, -1, math.floor(value))):
                    if child.make_feasible(keeps_optimal=True):
                        best = self._branch_and_bound(child, best)
                return best
        return bound
