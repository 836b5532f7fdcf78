"""Lay a second stage out for the kernel: component by component, with every coefficient in one vector."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Floats, Integers, Problem
from leopt.solvers.recourse.components import Components
from leopt.solvers.recourse.kernel.state import Indices

# The sections of `Packed.data`, and what it means for a component when one is uncertain.
COST, LOWER, UPPER, BY_COLUMN, BY_ROW, TECHNOLOGY = range(6)


class Packed(NamedTuple):
    """The second stage as `[W I] z = -T x`, where the logical variables are the negated rows.

    Arrays named `first_*` give each component's first row, column and so on. `row`, `row_column`
    and `technology_row` count within their component.
    """

    data: Floats
    section: Indices
    uncertain: np.ndarray
    """For each component and section, whether any of it depends on ξ."""
    first_row: Indices
    first_column: Indices
    first_technology: Indices
    first_slot: Indices
    variable: Indices
    """Each column's place in the second stage."""
    start: Indices
    row: Indices
    row_start: Indices
    row_column: Indices
    technology_row: Indices
    technology_variable: Indices
    technology_link: Indices
    slot: Indices
    """The uncertain positions of `data`. The terms of each begin at its `term_start`."""
    term_start: Indices
    term_entry: Indices
    term_coefficient: Floats
    feasibility: float


def _indices(values: Integers) -> Indices:
    return values.astype(np.uint32)


def _sorted(keys: Integers, count: int) -> tuple[Integers, Integers, Integers]:
    """The stable order of `keys`, each item's place in it, and where each key starts."""
    order = np.argsort(keys, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return order, place, np.searchsorted(keys[order], np.arange(count + 1))


def pack(problem: Problem, parts: Components, feasibility: float) -> Packed:
    stage = problem.second
    technology = problem.technology
    m, n = stage.matrix.shape
    of_column = np.concatenate([parts.of_column, parts.of_row])
    logical = np.arange(m)
    _, row_place, first_row = _sorted(parts.of_row, parts.count)
    columns, column_place, first_column = _sorted(of_column, parts.count)
    local_row = row_place - first_row[parts.of_row]
    local_column = column_place - first_column[of_column]

    row = np.concatenate([stage.matrix.row, logical])
    column = np.concatenate([stage.matrix.column, n + logical])
    values = Affine.join([stage.matrix.values, Affine(np.ones(m))])
    by_column, _, start = _sorted(column_place[column], n + m)
    by_row, _, row_start = _sorted(row_place[row], m)
    links, _, first_technology = _sorted(parts.of_row[technology.row], parts.count)

    sections = [
        (Affine.join([stage.cost, Affine(np.zeros(m))]), columns, of_column),
        (Affine.join([stage.lower, stage.row_upper.times(-1.0)]), columns, of_column),
        (Affine.join([stage.upper, stage.row_lower.times(-1.0)]), columns, of_column),
        (values, by_column, parts.of_row[row]),
        (values, by_row, parts.of_row[row]),
        (technology.values, links, parts.of_row[technology.row]),
    ]
    data = Affine.join([vector.take(order) for vector, order, _ in sections])
    owner = np.concatenate([component[order] for _, order, component in sections])
    section = np.cumsum([0, *(len(order) for _, order, _ in sections)])
    uncertain = np.zeros((parts.count, len(sections)), bool)
    uncertain[owner[data.slot], np.searchsorted(section, data.slot, side="right") - 1] = True

    terms = np.lexsort((data.slot, owner[data.slot]))
    term_start = np.flatnonzero(np.diff(data.slot[terms], prepend=-1))
    slot = data.slot[terms[term_start]]
    return Packed(
        data=data.base,
        section=_indices(section),
        uncertain=uncertain,
        first_row=_indices(first_row),
        first_column=_indices(first_column),
        first_technology=_indices(first_technology),
        first_slot=_indices(np.searchsorted(owner[slot], np.arange(parts.count + 1))),
        variable=_indices(columns),
        start=_indices(start),
        row=_indices(local_row[row[by_column]]),
        row_start=_indices(row_start),
        row_column=_indices(local_column[column[by_row]]),
        technology_row=_indices(local_row[technology.row[links]]),
        technology_variable=_indices(technology.column[links]),
        technology_link=_indices(parts.link_of_coefficient[links]),
        slot=_indices(slot),
        term_start=_indices(np.append(term_start, len(terms))),
        term_entry=_indices(data.entry[terms]),
        term_coefficient=data.coefficient[terms],
        feasibility=feasibility,
    )
