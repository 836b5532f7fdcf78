"""The compiled loop over components and scenarios."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from leopt.core import Floats
from leopt.runtime.jit import counted, entry, inner, source_digest
from leopt.solvers.recourse.components import DOUBTFUL, INFEASIBLE, OPTIMAL, UNSET, Answers
from leopt.solvers.recourse.kernel import basis, ties
from leopt.solvers.recourse.kernel.packing import (
    BY_COLUMN,
    BY_ROW,
    COST,
    LIMIT,
    LOWER,
    TECHNOLOGY,
    UPPER,
    Packed,
)
from leopt.solvers.recourse.kernel.simplex import optimize
from leopt.solvers.recourse.kernel.state import FILL, Factors, Lp, Sides, Simplex, Ties
from leopt.solvers.recourse.kernel.workspace import Workspace


@inner
def _is_crossed(lp: Lp) -> bool:
    crossed = 0
    for j in range(len(lp.cost)):
        crossed += lp.lower[j] > lp.upper[j]
    return crossed > 0


@inner
def _solve_component(
    packed: Packed,
    c: int,
    data: Floats,
    lp: Lp,
    factors: Factors,
    simplex: Simplex,
    tied: Ties,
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
    factors.marks[FILL] = 0
    for j in range(len(lp.cost)):
        lp.terms[j] = simplex.pivot_row[j] = 0.0
    for i in range(len(lp.rhs)):
        simplex.spare[i] = 0.0
    for s in range(len(outcomes)):
        xi = outcomes[s]
        for k in range(packed.first_slot[c], packed.first_slot[c + 1]):
            value = packed.data[packed.slot[k]]
            for t in range(packed.term_start[k], packed.term_start[k + 1]):
                value += packed.term_coefficient[t] * xi[packed.term_entry[t]]
            data[packed.slot[k]] = value
        if s < len(decisions) or uncertain[TECHNOLOGY]:
            x = decisions[min(s, len(decisions) - 1)]
            for i in range(len(tied.rhs)):
                tied.rhs[i] = 0.0
            for t in links:
                tied.rhs[packed.technology_row[t]] -= technology[t] * x[packed.technology_variable[t]]
        ties.tighten(lp, tied)

        is_crossed = _is_crossed(lp)
        worst = ties.worst_crossing(lp, tied) if is_crossed else -1
        changed = 0
        stored = bases[s, left:right] if len(bases) else simplex.side
        for j in range(len(stored)):
            changed += simplex.side[j] != stored[j]
            simplex.side[j] = stored[j]
        if len(stored) and simplex.side[0] == UNSET:
            basis.reset(lp, simplex)
        is_factored &= not (changed or uncertain[BY_COLUMN])
        is_proved &= is_factored and not uncertain[COST]

        if worst >= 0:
            status, value = INFEASIBLE, lp.lower[worst] - lp.upper[worst]
            ties.price_crossing(tied, worst)
        elif is_crossed and _is_crossed(lp):
            status, value = DOUBTFUL, 0.0
        else:
            status, value = optimize(lp, factors, simplex, is_factored, is_proved)
            is_factored = status != DOUBTFUL
            if status == INFEASIBLE:
                ties.price_ray(lp, tied)
            else:
                ties.price_optimum(lp, simplex, tied)
        is_proved = status == OPTIMAL
        answers.status[s, c] = status
        answers.value[s, c] = value
        if answers.point.shape[1] and status == OPTIMAL:
            basis.write_point(lp, simplex, packed.variable[left:right], answers.point[s])
        slope = answers.slope[s]
        for t in links:
            slope[packed.technology_link[t]] -= technology[t] * tied.dual[packed.technology_row[t]]
        for j in range(len(stored)):
            stored[j] = simplex.side[j]


@counted
def _views(packed: Packed, c: int, work: Workspace, side: Sides) -> tuple[Lp, Simplex, Ties]:
    data = work.data
    reals = work.reals
    indices = work.indices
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
        reals[11, :n],
        packed.min_sparse,
        packed.feasibility,
    )
    simplex = Simplex(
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
        work.ranks[0],
        work.ranks[1],
    )
    first = packed.first_tie[c]
    last = packed.first_tie[c + 1]
    rows = m + packed.first_singleton[c + 1] - packed.first_singleton[c]
    tied = Ties(
        packed.tie_column[first:last],
        packed.tie_side[first:last],
        packed.tie_start[first : last + 1],
        data[packed.section[LIMIT] :],
        packed.limit_factor,
        packed.limit_row,
        work.sources,
        reals[0, :rows],
        reals[6, :rows],
    )
    return lp, simplex, tied


def _build(digest: str) -> Any:
    def sweep(
        packed: Packed,
        work: Workspace,
        outcomes: Floats,
        decisions: Floats,
        side: Sides,
        bases: Sides,
        answers: Answers,
    ) -> None:
        """Fill `answers`.

        A scenario starts from its row of `bases`, which it updates. If there are none, it starts from the
        scenario before it, and the first from `side`.
        """
        for c in range(len(packed.uncertain) if digest else 0):  # this use puts the digest in the cache key
            lp, simplex, tied = _views(packed, c, work, side)
            _solve_component(
                packed, c, work.data, lp, work.factors, simplex, tied, outcomes, decisions, bases, answers
            )

    return entry(sweep)


_FOLDER = Path(__file__).parent
sweep = _build(source_digest([*_FOLDER.glob("*.py"), _FOLDER.parent / "components.py"]))
