"""A `Problem` reshaped so that each random coefficient belongs to one independent part of ξ.

SMPS gives each part its own coefficients. Where two parts meet in a coefficient, or a continuous entry
reaches two, the product `ξ[e] * x` becomes a recourse variable, and only its defining row is random.
So does a coefficient that SCIP cannot take as random: a bound, the constant or a first-stage cost.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from leopt.core import Affine, Booleans, Floats, Integers, ModelError, Problem, listing
from leopt.core.distributions.base import USE_A_SAMPLE
from leopt.core.program import Program
from leopt.formats.smps.core_file import BOUNDS, OBJECTIVE, Coefficient
from leopt.formats.smps.sections import INFINITY

Terms = dict[int, float]
"""The factor of each entry of ξ."""

CONSTANT = -1


def _terms(vector: Affine) -> dict[int, Terms]:
    """Of each uncertain slot."""
    found: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    slots = vector.slot.tolist()
    for slot, entry, factor in zip(slots, vector.entry.tolist(), vector.coefficient.tolist(), strict=True):
        found[slot][entry] += factor
    kept = {slot: {entry: f for entry, f in terms.items() if f} for slot, terms in found.items()}
    return {slot: terms for slot, terms in kept.items() if terms}


class Reformulation:
    """Both stages as one model at ξ = 0, and the `random` terms of its coefficients. It minimizes."""

    def __init__(self, problem: Problem, part_of_entry: Integers, is_continuous: Booleans) -> None:
        first = problem.first
        second = problem.second
        self._entry_names = problem.uncertain.names
        self._part = part_of_entry
        self._continuous = is_continuous
        self.columns = [*first.variables.names, *second.variables.names]
        self.rows = [*first.constraints.names, *second.constraints.names]
        self.integer = [*first.integer.tolist(), *second.integer.tolist()]
        vectors = {
            name: Affine.join([getattr(first, name), getattr(second, name)])
            for name in ("cost", "lower", "upper", "row_lower", "row_upper")
        } | {"offset": problem.offset}
        self._base: dict[str, Any] = {name: vector.base.tolist() for name, vector in vectors.items()}
        self._entries: dict[tuple[int, int], float] = {}
        self.random: dict[Coefficient, Terms] = {}
        m, n = first.matrix.shape
        for matrix, top, left in ((first.matrix, 0, 0), (problem.technology, m, 0), (second.matrix, m, n)):
            places = list(zip((matrix.row + top).tolist(), (matrix.column + left).tolist(), strict=True))
            self._entries.update(zip(places, matrix.values.base.tolist(), strict=True))
            for slot, terms in _terms(matrix.values).items():
                self.random[Coefficient("entry", *places[slot])] = terms
        for column, terms in _terms(vectors["cost"]).items():
            self.random[Coefficient("entry", OBJECTIVE, column)] = terms
        for terms in _terms(problem.offset).values():
            self.random[Coefficient("RHS")] = terms
        self._first_columns = n
        self._add_bounds(_terms(vectors["lower"]), _terms(vectors["upper"]))
        self._add_limits(_terms(vectors["row_lower"]), _terms(vectors["row_upper"]))
        self._separate()

    def _add_bounds(self, lower: dict[int, Terms], upper: dict[int, Terms]) -> None:
        for column in sorted(lower.keys() | upper.keys()):
            below = lower.get(column)
            above = upper.get(column)
            is_fixed = below == above and self._base["lower"][column] == self._base["upper"][column]
            sides: dict[Any, Terms | None] = {"FX": below} if is_fixed else {"LO": below, "UP": above}
            self.random |= {Coefficient(kind, column=column): own for kind, own in sides.items() if own}

    def _add_limits(self, lower: dict[int, Terms], upper: dict[int, Terms]) -> None:
        """The upper limit of a random range gets its own row, since SCIP would move only one of the two."""
        upper_rows: dict[int, int] = {}
        for row in range(len(self.rows)):
            least = self._base["row_lower"][row]
            most = self._base["row_upper"][row]
            below = lower.get(row) if least > -INFINITY else None
            above = upper.get(row) if most < INFINITY else None
            is_equation = least == most and below == above
            if least > -INFINITY and most < INFINITY and not is_equation and (below or above or least > most):
                upper_rows[row] = self._add_row(f"{self.rows[row]}_upper", -math.inf, most, above)
                self._base["row_upper"][row] = math.inf
                above = None
            if terms := below or above:
                self.random[Coefficient("RHS", row)] = terms
        for row, column in [place for place in self._entries if place[0] in upper_rows]:
            self._entries[upper_rows[row], column] = self._entries[row, column]
            if terms := self.random.get(Coefficient("entry", row, column)):
                self.random[Coefficient("entry", upper_rows[row], column)] = terms

    def _add_row(self, name: str, lower: float, upper: float, side: Terms | None = None) -> int:
        self.rows.append(name)
        self._base["row_lower"].append(lower)
        self._base["row_upper"].append(upper)
        if side:
            self.random[Coefficient("RHS", len(self.rows) - 1)] = side
        return len(self.rows) - 1

    def _add_product(self, entry: int, column: int) -> int:
        """A free column that equals the entry times the column."""
        name = self._entry_names[entry] + (f"*{self.columns[column]}" if column != CONSTANT else "")
        self.columns.append(f"value_of_{name}")
        self.integer.append(False)
        for vector, value in (("cost", 0.0), ("lower", -math.inf), ("upper", math.inf)):
            self._base[vector].append(value)
        row = self._add_row(self.columns[-1], 0.0, 0.0, {entry: 1.0} if column == CONSTANT else None)
        self._entries[row, len(self.columns) - 1] = 1.0
        if column != CONSTANT:
            self._entries[row, column] = 0.0
            self.random[Coefficient("entry", row, column)] = {entry: -1.0}
        return len(self.columns) - 1

    def _bound_as_row(self, kind: str, column: int) -> int:
        limits = {"lower": -math.inf, "upper": math.inf}
        for side in BOUNDS[kind]:
            limits[side], self._base[side][column] = self._base[side][column], limits[side]
        row = self._add_row(f"{kind}_{self.columns[column]}", limits["lower"], limits["upper"])
        self._entries[row, column] = 1.0
        return row

    def _may_be_random(self, coefficient: Coefficient) -> bool:
        if coefficient.kind in BOUNDS:
            return False
        return coefficient.row != OBJECTIVE or coefficient.column >= self._first_columns

    def _separate(self) -> None:
        uses = Counter(entry for terms in self.random.values() for entry in terms)

        def is_shared(terms: Terms) -> bool:
            has_two_parts = len({self._part[entry] for entry in terms}) > 1
            return has_two_parts or any(self._continuous[entry] and uses[entry] > 1 for entry in terms)

        moved = [
            one for one, terms in self.random.items() if is_shared(terms) or not self._may_be_random(one)
        ]
        products: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for coefficient in moved:
            kind, row, column = coefficient
            terms = self.random.pop(coefficient)
            if kind in BOUNDS:
                row = self._bound_as_row(kind, column)
                column = CONSTANT
                if not is_shared(terms):
                    self.random[Coefficient("RHS", row)] = terms
                    continue
            sign = -1.0 if column == CONSTANT and row != OBJECTIVE else 1.0  # it leaves the right-hand side
            for entry, factor in terms.items():
                if column not in products[entry]:
                    products[entry][column] = self._add_product(entry, column)
                if row == OBJECTIVE:
                    self._base["cost"][products[entry][column]] = factor
                else:
                    self._entries[row, products[entry][column]] = sign * factor
        for entry, columns in products.items():
            if self._continuous[entry] and len(columns) > 1:
                factors = listing(self.columns[j] if j != CONSTANT else "a constant" for j in columns)
                raise ModelError(
                    f"{self._entry_names[entry]} is continuous and multiplies {factors}, but SMPS cannot "
                    "tie two continuous coefficients together.",
                    hint=USE_A_SAMPLE,
                )

    def _positions(self, coefficient: Coefficient) -> Iterator[tuple[str, Any]]:
        """The vector and position of each finite number that moves with the coefficient."""
        kind, row, column = coefficient
        if row == OBJECTIVE:
            yield "cost", column
        elif kind == "entry":
            yield "entries", (row, column)
        else:
            yield from (
                (side, row)
                for side, sign in (("row_lower", -1), ("row_upper", 1))
                if sign * self._base[side][row] < INFINITY
            )

    def base(self, coefficient: Coefficient) -> float:
        """At ξ = 0."""
        vector, position = next(self._positions(coefficient))
        return (self._entries if vector == "entries" else self._base[vector])[position]

    def at(self, xi: Floats) -> Program:
        numbers: dict[str, Any] = {
            name: vector.copy() for name, vector in (self._base | {"entries": self._entries}).items()
        }
        for coefficient, terms in self.random.items():
            for vector, position in self._positions(coefficient):
                numbers[vector][position] += sum(factor * float(xi[entry]) for entry, factor in terms.items())
        entries = numbers.pop("entries")
        (offset,) = numbers.pop("offset")
        row, column = np.array(list(entries), np.int64).reshape(-1, 2).T
        return Program(
            integer=np.array(self.integer, bool),
            row=row,
            column=column,
            value=np.fromiter(entries.values(), float),
            cones=(),
            offset=offset,
            **{name: np.array(vector, float) for name, vector in numbers.items()},
        )
