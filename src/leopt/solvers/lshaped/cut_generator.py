"""One pass over the scenarios: a decision's exact value, and the cuts that it gives."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from leopt.core import Floats, Integers, sums
from leopt.core.program import first_stage
from leopt.solvers.cuts.model import FEASIBILITY_CUT, Cuts, deepest
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.recourse import INFEASIBLE, OPTIMAL, UNBOUNDED, Answers, Recourse

_PARALLEL = 1e-3  # the angle below which two cuts count as one, or their difference would set the step


@dataclass(frozen=True)
class TrialPoint:
    """`objective` is infinite where some scenario is infeasible. `gross` is the size of its terms."""

    x: Floats
    objective: float
    gross: float
    cuts: Cuts
    proposal_cuts: Cuts | None = None
    """Cuts for the point that was proposed, where `x` differs from it."""
    bounding_cuts: Cuts | None = None
    """Limits that every optimum keeps. Without them a merged cut would let a free dual run off."""

    def mirrored(self) -> Floats:
        """The nearest point that meets each feasibility cut by as much as `x` misses it."""
        cuts = self.cuts.feasibility_cuts()
        step: Floats = np.linalg.lstsq(cuts.slope.toarray(), cuts.at(self.x), rcond=_PARALLEL)[0]
        return self.x - 2 * step


class CutGenerator:
    """Cuts for each component of each group of consecutive scenarios. θ is such a part's mean cost.

    `groups` gives each component's number of groups.
    """

    def __init__(self, instance: Instance, recourse: Recourse, groups: Integers) -> None:
        self._recourse = recourse
        self._parts = recourse.components
        self._weights = instance.weights
        self._link_start = self._parts.link_start
        # Scenarios are summed into the finest groups, and those into each component's own.
        finest = int(groups.max())
        self._group = np.arange(len(instance)) * finest // len(instance)
        own_group = np.arange(finest)[:, None] * groups // finest
        self._cell = own_group * len(groups) + np.arange(len(groups))
        links = self._parts.link_component
        self._link_cell = own_group[:, links] * len(links) + np.arange(len(links))
        self._theta_cells = np.nonzero(np.arange(finest)[:, None] < groups)
        self._mass = _merged(
            self._cell, sums(self._group, instance.weights, finest)[:, None] * np.ones(len(groups))
        )
        self.probabilities = self._mass[self._theta_cells]
        self.components = self._theta_cells[1]
        """Of each θ."""
        self._mass[self._mass == 0] = 1.0
        self.first = first_stage(instance.problem, instance.weights @ instance.outcomes)

    def trial(
        self, x: Floats, settings: Settings, keep: Callable[[slice, Answers], None] | None = None
    ) -> TrialPoint:
        """`keep` is shown each block's answers."""
        value = np.zeros(self._cell.shape)
        failures = np.zeros(self._cell.shape)
        slope = np.zeros(self._link_cell.shape)
        feasibility: list[Cuts] = []
        for block, answers in self._recourse.sweep(x[None], settings):
            if keep:
                keep(block, answers)
            group = self._group[block]
            weights = self._weights[block, None]
            starts = group.searchsorted(np.arange(group[0], group[-1] + 1))
            value[group[starts]] += np.add.reduceat(weights * answers.value, starts)
            slope[group[starts]] += np.add.reduceat(weights * answers.slope, starts)
            if answers.status.any():
                if (answers.status == UNBOUNDED).any():
                    raise NoOptimumError
                failures[group[starts]] += np.logical_or.reduceat(answers.status != OPTIMAL, starts)
                feasibility.append(self._feasibility_cuts(x, answers))
        owner = np.flatnonzero(_merged(self._cell, failures)[self._theta_cells] == 0)
        mean_value = _merged(self._cell, value) / self._mass
        mean_slope = _merged(self._link_cell, slope) / self._mass[:, self._parts.link_component]
        cuts = self._cuts(
            x, mean_value, mean_slope, self._theta_cells[0][owner], self._theta_cells[1][owner], owner
        )
        gross = float(abs(self.first.cost) @ abs(x) + abs(value).sum())
        if feasibility:
            cuts += deepest(sum(feasibility[1:], feasibility[0]), x)
            return TrialPoint(x=x, objective=math.inf, gross=gross, cuts=cuts)
        objective = float(self.first.cost @ x + self.first.offset + value.sum())
        return TrialPoint(x=x, objective=objective, gross=gross, cuts=cuts)

    def _cuts(
        self, x: Floats, value: Floats, slope: Floats, row: Integers, component: Integers, owner: Integers
    ) -> Cuts:
        """The tangents at `x` for these components of these rows of results."""
        first = self._link_start[component]
        length = np.diff(self._link_start)[component]
        start = np.append(0, np.cumsum(length))
        link = np.arange(start[-1]) + np.repeat(first - start[:-1], length)
        entries = slope[np.repeat(row, length), link], self._parts.link_variable[link], start
        matrix = sparse.csr_array(entries, (len(row), len(x)))
        matrix.eliminate_zeros()
        return Cuts(owner, value[row, component] - matrix @ x, matrix)

    def _feasibility_cuts(self, x: Floats, answers: Answers) -> Cuts:
        row, component = np.nonzero(answers.status == INFEASIBLE)
        return deepest(
            self._cuts(x, answers.value, answers.slope, row, component, np.full(len(row), FEASIBILITY_CUT)), x
        )


def _merged(cell: Integers, values: Floats) -> Floats:
    return sums(cell.ravel(), values.ravel(), cell.size).reshape(cell.shape)
