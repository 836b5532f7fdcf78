"""The compiled loop over components and scenarios."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from leopt.core import Floats
from leopt.runtime.jit import counted, entry, inner, source_digest
from leopt.solvers.recourse.components import DOUBTFUL, OPTIMAL, UNSET, Answers
from leopt.solvers.recourse.kernel import basis
from leopt.solvers.recourse.kernel.packing import BY_COLUMN, BY_ROW, COST, LOWER, TECHNOLOGY, UPPER, Packed
from leopt.solvers.recourse.kernel.simplex import optimize
from leopt.solvers.recourse.kernel.solves import MAX_UPDATES
from leopt.solvers.recourse.kernel.state import PIVOTS, Active, Factors, Indices, Lp, Sides, Simplex

_MAX_DENSE = 1500  # rows of a dense inverse


@inner
def _solve_component(
    packed: Packed,
    c: int,
    data: Floats,
    lp: Lp,
    factors: Factors,
    simplex: Simplex,
    outcomes: Floats,
    decisions: Floats,
    bases: Sides,
    answers: Answers,
) -> None:
    uncertain = packed.uncertain[c]
    technology = data[packed.section[TECHNOLOGY] :]
    links = range(packed.first_technology[c], packed.first_technology[c + 1])
    left = packed.first_column[c]
    right = packed.first_column[c + 1]
    is_factored = is_proved = False
    for s in range(len(outcomes)):
        xi = outcomes[s]
        for k in range(packed.first_slot[c], packed.first_slot[c + 1]):
            value = packed.data[packed.slot[k]]
            for t in range(packed.term_start[k], packed.term_start[k + 1]):
                value += packed.term_coefficient[t] * xi[packed.term_entry[t]]
            data[packed.slot[k]] = value
        if s < len(decisions) or uncertain[TECHNOLOGY]:
            x = decisions[min(s, len(decisions) - 1)]
            for i in range(len(lp.rhs)):
                lp.rhs[i] = 0.0
            for t in links:
                lp.rhs[packed.technology_row[t]] -= technology[t] * x[packed.technology_variable[t]]

        crossed = changed = 0
        for j in range(len(lp.cost)):
            crossed += lp.lower[j] > lp.upper[j]
        stored = bases[s, left:right] if len(bases) else simplex.side
        for j in range(len(stored)):
            changed += simplex.side[j] != stored[j]
            simplex.side[j] = stored[j]
        if len(stored) and simplex.side[0] == UNSET:
            basis.reset(lp, simplex)
        is_factored &= not (changed or uncertain[BY_COLUMN])
        is_proved &= is_factored and not uncertain[COST]

        status, value = (DOUBTFUL, 0.0) if crossed else optimize(lp, factors, simplex, is_factored, is_proved)
        is_factored = status != DOUBTFUL
        is_proved = status == OPTIMAL
        answers.status[s, c] = status
        answers.value[s, c] = value
        if answers.point.shape[1] and status == OPTIMAL:
            basis.write_point(lp, simplex, packed.variable[left:right], answers.point[s])
        slope = answers.slope[s]
        for t in links:
            slope[packed.technology_link[t]] -= technology[t] * simplex.dual[packed.technology_row[t]]
        for j in range(len(stored)):
            stored[j] = simplex.side[j]


@counted
def _views(
    packed: Packed, c: int, data: Floats, side: Sides, reals: Floats, indices: Indices
) -> tuple[Lp, Simplex]:
    top = packed.first_row[c]
    bottom = packed.first_row[c + 1]
    left = packed.first_column[c]
    right = packed.first_column[c + 1]
    m = bottom - top
    n = right - left
    lp = Lp(
        packed.start[left : right + 1],
        packed.row,
        data[packed.section[BY_COLUMN] :],
        packed.row_start[top : bottom + 1],
        packed.row_column,
        data[packed.section[BY_ROW] :],
        data[packed.section[COST] :][left:right],
        data[packed.section[LOWER] :][left:right],
        data[packed.section[UPPER] :][left:right],
        reals[0, :m],
        packed.feasibility,
    )
    return lp, Simplex(
        side[left:right],
        reals[1, :n],
        indices[0, :m],
        reals[2, :m],
        reals[3, :m],
        reals[4, :m],
        reals[5, :m],
        reals[6, :m],
        reals[7, :m],
        reals[8, :m],
        reals[9, :n],
        reals[10, :n],
        indices[1],
        indices[2],
    )


@counted
def _blank_factors(m: int, n: int, coefficients: int) -> Factors:
    cells = min(m * m, _MAX_DENSE**2)
    entries = 16 * coefficients + 64 * m + 2 * cells
    by_row = np.empty((5, m + 1), np.uint32)
    by_column = np.empty((5, n + 1), np.uint32)
    by_entry = np.empty((3, entries), np.uint32)
    reals = np.empty((3, m))
    active = Active(
        by_column[0],
        np.empty(n, np.bool_),
        by_column[1],
        by_column[2],
        by_column[3],
        by_column[4],
        by_entry[0],
        np.empty(entries),
        np.empty(m, np.int32),
        by_row[0],
        by_entry[1],
        by_entry[2],
        by_row[1],
        np.empty(2, np.int64),
    )
    return Factors(
        by_row[2],
        by_row[3],
        reals[0],
        reals[1],
        active,
        np.empty(cells),
        by_row[4],
        reals[2],
        np.empty(MAX_UPDATES, np.uint32),
        np.empty((MAX_UPDATES, m)),
        np.empty((MAX_UPDATES + 1, m + 1), np.uint32),
        np.empty(MAX_UPDATES + 1, np.int64),
        np.zeros(PIVOTS + 1, np.int64),
    )


def _build(digest: str) -> Any:
    def sweep(
        packed: Packed, outcomes: Floats, decisions: Floats, side: Sides, bases: Sides, answers: Answers
    ) -> None:
        """Fill `answers`.

        A scenario starts from its row of `bases`, which it updates. If there are none, it starts from the
        scenario before it, and the first from `side`.
        """
        m: Any = len(digest)  # any small size would do: this use puts the digest in the cache key
        n = m
        for c in range(len(packed.uncertain)):
            m = max(m, np.int64(packed.first_row[c + 1] - packed.first_row[c]))
            n = max(n, np.int64(packed.first_column[c + 1] - packed.first_column[c]))
        factors = _blank_factors(m, n, len(packed.row))
        data = packed.data.copy()
        reals = np.zeros((11, n))
        indices = np.empty((3, n + 1), np.uint32)
        for c in range(len(packed.uncertain)):
            lp, simplex = _views(packed, c, data, side, reals, indices)
            _solve_component(packed, c, data, lp, factors, simplex, outcomes, decisions, bases, answers)

    return entry(sweep)


_FOLDER = Path(__file__).parent
sweep = _build(source_digest([*_FOLDER.glob("*.py"), _FOLDER.parent / "components.py"]))
