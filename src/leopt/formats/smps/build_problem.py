"""From a core, its split into stages and its random coefficients to a `Problem`."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Layout, Problem, Stage
from leopt.formats.smps.core_file import BOUNDS, OBJECTIVE, PLACEHOLDER, Coefficient, CoreFile
from leopt.formats.smps.time_file import StageSplit


class RandomEntry(NamedTuple):
    """One entry of ξ."""

    coefficient: Coefficient
    name: str
    negative: bool
    """Whether it takes negative values, which decides the side that a range moves."""


Terms = list[tuple[int, int, float]]


class AffineCore:
    """The whole model as affine functions of ξ, from which stages are cut. It minimizes."""

    def __init__(self, core: CoreFile, randoms: Sequence[RandomEntry], maximize: bool) -> None:
        for random in randoms:
            core.set(random.coefficient, 0.0)
        terms = _terms(core, randoms)
        columns = len(core.columns)
        sign = -1.0 if maximize else 1.0
        row, column = np.array(list(core.entries), np.int64).reshape(-1, 2).T
        values = _affine(np.fromiter(core.entries.values(), float), terms["entries"])
        present = values.base != 0
        present[values.slot] = True
        kept = np.flatnonzero(present & (row >= 0))
        self.entries = AffineMatrix(
            (len(core.row_names), columns), row[kept], column[kept], values.take(kept)
        )

        costs = {column: value for (row, column), value in core.entries.items() if row == OBJECTIVE}
        self._core = core
        self._cost = _affine(_dense(costs, columns, 0.0), terms["cost"]).times(sign)
        self._lower = _affine(_dense(core.lower, columns, 0.0), terms["lower"])
        self._upper = _affine(_dense(core.upper, columns, math.inf), terms["upper"])
        self._integer = np.isin(np.arange(columns), list(core.integer))
        least, most = row_limits(core)
        self._row_lower = _affine(least, terms["row_lower"])
        self._row_upper = _affine(most, terms["row_upper"])
        is_free = np.isinf(least) & np.isinf(most)
        self.is_placeholder = (np.array(core.row_names, object) == PLACEHOLDER) & is_free
        # The objective row's right-hand side is the constant with its sign turned.
        self.offset = _affine(np.array([core.rhs.get(OBJECTIVE, 0.0)]), terms["offset"]).times(-sign)

    def matrix(self, in_rows: Booleans, in_columns: Booleans) -> AffineMatrix:
        entries = self.entries
        kept = np.flatnonzero(in_rows[entries.row] & in_columns[entries.column])
        return AffineMatrix(
            (int(in_rows.sum()), int(in_columns.sum())),
            np.cumsum(in_rows)[entries.row[kept]] - 1,
            np.cumsum(in_columns)[entries.column[kept]] - 1,
            entries.values.take(kept),
        )

    def stage(self, in_rows: Booleans, in_columns: Booleans) -> Stage:
        rows = np.flatnonzero(in_rows)
        columns = np.flatnonzero(in_columns)
        return Stage(
            variables=Layout.scalars(self._core.column_names[index] for index in columns),
            cost=self._cost.take(columns),
            lower=self._lower.take(columns),
            upper=self._upper.take(columns),
            integer=self._integer[columns],
            constraints=Layout.scalars(self._core.row_names[index] for index in rows),
            matrix=self.matrix(in_rows, in_columns),
            row_lower=self._row_lower.take(rows),
            row_upper=self._row_upper.take(rows),
        )


def build_problem(
    core: CoreFile, split: StageSplit, randoms: Sequence[RandomEntry], maximize: bool, notes: Sequence[str]
) -> Problem:
    whole = AffineCore(core, randoms, maximize)
    late_rows = split.rows > 0
    late_columns = split.columns > 0
    return Problem(
        first=whole.stage(~late_rows & ~whole.is_placeholder, ~late_columns),
        second=whole.stage(late_rows, late_columns),
        technology=whole.matrix(late_rows, ~late_columns),
        uncertain=Layout.scalars(random.name for random in randoms),
        offset=whole.offset,
        maximize=maximize,
        notes=tuple(notes),
    )


def _dense(values: Mapping[int, float], size: int, default: float) -> Floats:
    return np.array([values.get(index, default) for index in range(size)], float)


def _affine(base: Floats, terms: Terms) -> Affine:
    kept = np.array([term for term in terms if math.isfinite(base[term[0]])]).reshape(-1, 3)
    return Affine(base, kept[:, 0].astype(np.int64), kept[:, 1].astype(np.int64), kept[:, 2].copy())


def _range_is_below(row_type: str, negative: bool) -> bool:
    return row_type == "L" or (row_type == "E" and negative)


def row_limits(core: CoreFile) -> tuple[Floats, Floats]:
    rhs = _dense(core.rhs, len(core.row_names), 0.0)
    types = np.array(core.row_types, str)
    lower = np.where(types == "L", -np.inf, rhs)
    upper = np.where(types == "G", np.inf, rhs)
    for row, width in core.ranges.items():
        if _range_is_below(core.row_types[row], width < 0):
            lower[row] = rhs[row] - abs(width)
        else:
            upper[row] = rhs[row] + abs(width)
    return lower, upper


def _terms(core: CoreFile, randoms: Sequence[RandomEntry]) -> dict[str, Terms]:
    """For each vector of the model, the (position, entry of ξ, factor) of its random parts."""
    terms: dict[str, Terms] = defaultdict(list)
    positions = {place: position for position, place in enumerate(core.entries)}
    for entry, ((kind, row, column), _, negative) in enumerate(randoms):
        if kind == "entry" and row == OBJECTIVE:
            terms["cost"].append((column, entry, 1.0))
        elif kind == "entry":
            terms["entries"].append((positions[row, column], entry, 1.0))
        elif kind == "RHS" and row == OBJECTIVE:
            terms["offset"].append((0, entry, 1.0))
        elif kind == "RHS":
            terms["row_lower"].append((row, entry, 1.0))
            terms["row_upper"].append((row, entry, 1.0))
        elif kind == "RANGE":
            below = _range_is_below(core.row_types[row], negative)
            side = "row_lower" if below else "row_upper"
            terms[side].append((row, entry, 1.0 if below == negative else -1.0))
        for side in BOUNDS.get(kind, ()):
            terms[side].append((column, entry, 1.0))
    return terms
