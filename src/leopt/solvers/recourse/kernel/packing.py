"""Lay a second stage out for the kernel: component by component, with every coefficient in one vector."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Floats, Integers, Problem
from leopt.solvers.recourse.components import Components
from leopt.solvers.recourse.kernel.presolve import limits_of, singleton_rows
from leopt.solvers.recourse.kernel.state import Indices, Sides

# The sections of `Packed.data`, and what it means for a component when one is uncertain.
COST, LOWER, UPPER, BY_COLUMN, BY_ROW, TECHNOLOGY, LIMIT = range(7)


MIN_SPARSE = 450  # rows. Storage models gain from hypersparse solves at 580, and storm loses at 410.


class Packed(NamedTuple):
    """The second stage as `[W I] z = -T x`, where the logical variables are the negated rows.

    Arrays named `first_*` give each component's first row, column and so on. Rows and columns count
    within their component, where the singleton rows that have become bounds come after the others.
    """

    data: Floats
    section: Indices
    uncertain: np.ndarray
    """For each component and section, whether any of it depends on ξ."""
    first_row: Indices
    first_column: Indices
    first_singleton: Indices
    first_tie: Indices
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
    tie_column: Indices
    tie_side: Sides
    tie_start: Indices
    limit_factor: Floats
    limit_row: Indices
    slot: Indices
    """The uncertain positions of `data`. The terms of each begin at its `term_start`."""
    term_start: Indices
    term_entry: Indices
    term_coefficient: Floats
    min_sparse: int
    feasibility: float


def _indices(values: Integers) -> Indices:
    return values.astype(np.uint32)


def _sorted(keys: Integers, count: int) -> tuple[Integers, Integers, Integers]:
    """The stable order of `keys`, each item's place in it, and where each key starts."""
    order = np.argsort(keys, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return order, place, np.searchsorted(keys[order], np.arange(count + 1))


def pack(problem: Problem, parts: Components, feasibility: float, presolve: bool) -> Packed:
    stage = problem.second
    technology = problem.technology
    is_tie = singleton_rows(stage) & presolve
    kept = np.flatnonzero(~is_tie)
    matrix = stage.matrix.take_rows(kept)
    m, n = matrix.shape
    of_row = parts.of_row[kept]
    of_column = np.concatenate([parts.of_column, of_row])
    logical = np.arange(m)
    _, row_place, first_row = _sorted(of_row, parts.count)
    _, place, first = _sorted(2 * parts.of_row + is_tie, 2 * parts.count)
    columns, column_place, first_column = _sorted(of_column, parts.count)
    local_row = place - first[2 * parts.of_row]
    local_column = column_place - first_column[of_column]

    row = np.concatenate([matrix.row, logical])
    column = np.concatenate([matrix.column, n + logical])
    values = Affine.join([matrix.values, Affine(np.ones(m))])
    by_column, _, start = _sorted(column_place[column], n + m)
    by_row, _, row_start = _sorted(row_place[row], m)
    links, _, first_technology = _sorted(parts.of_row[technology.row], parts.count)

    limits = limits_of(stage, is_tie)
    bound = 2 * column_place[limits.column] + (limits.side < 0)
    by_bound = np.argsort(bound, kind="stable")
    tie_start = np.flatnonzero(np.diff(bound[by_bound], prepend=-1))
    ties = by_bound[tie_start]

    sections = [
        (Affine.join([stage.cost, Affine(np.zeros(m))]), columns, of_column),
        (Affine.join([stage.lower, stage.row_upper.take(kept).times(-1.0)]), columns, of_column),
        (Affine.join([stage.upper, stage.row_lower.take(kept).times(-1.0)]), columns, of_column),
        (values, by_column, of_row[row]),
        (values, by_row, of_row[row]),
        (technology.values, links, parts.of_row[technology.row]),
        (limits.value, by_bound, of_column[limits.column]),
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
        first_singleton=_indices(first[::2] - first_row),
        first_tie=_indices(np.searchsorted(of_column[limits.column[ties]], np.arange(parts.count + 1))),
        first_technology=_indices(first_technology),
        first_slot=_indices(np.searchsorted(owner[slot], np.arange(parts.count + 1))),
        variable=_indices(columns),
        start=_indices(start),
        row=_indices(local_row[kept[row[by_column]]]),
        row_start=_indices(row_start),
        row_column=_indices(local_column[column[by_row]]),
        technology_row=_indices(local_row[technology.row[links]]),
        technology_variable=_indices(technology.column[links]),
        technology_link=_indices(parts.link_of_coefficient[links]),
        tie_column=_indices(local_column[limits.column[ties]]),
        tie_side=limits.side[ties].astype(np.int8),
        tie_start=_indices(np.append(tie_start, len(bound))),
        limit_factor=limits.factor[by_bound],
        limit_row=_indices(local_row[limits.row[by_bound]]),
        slot=_indices(slot),
        term_start=_indices(np.append(term_start, len(terms))),
        term_entry=_indices(data.entry[terms]),
        term_coefficient=data.coefficient[terms],
        min_sparse=MIN_SPARSE,
        feasibility=feasibility,
    )
