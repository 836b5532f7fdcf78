"""The root of a search with integers: the relaxed problem's optimum, and where all later cuts come from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Floats
from leopt.core.program import STRICT_FEASIBILITY, Program, copies, recourse_size
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.lshaped.cut_generator import CutGenerator, TrialPoint
from leopt.solvers.lshaped.opening import OPENING_TOLERANCE
from leopt.solvers.lshaped.relaxation import Relaxation
from leopt.solvers.lshaped.search import Search
from leopt.solvers.recourse import Engine, lasting_recourse

_MAX_GROUPS = 16  # more save nodes, but slow each one by more


class Root:
    """Of an instance without integers."""

    def __init__(self, instance: Instance, settings: Settings, engine: Engine, groups: int | None) -> None:
        self._instance = instance
        self._settings = settings
        # It needs no close proof, and only its bound holds for the true problem.
        own = replace(
            settings,
            tolerance=max(settings.tolerance, OPENING_TOLERANCE),
            progress=lambda step: settings.report(step._replace(objective=None)),
            warm_start=None,
        )
        self.search = Search(instance, own, engine, groups, _MAX_GROUPS)
        self.recourse = self.search.recourse

    def master(self, first: Program, tolerance: float) -> Relaxation:
        """With the search's cuts."""
        probabilities = self.search.generator.probabilities
        return Relaxation(
            first.with_columns(probabilities), probabilities, self.search.master.cuts, tolerance
        )

    def trial(self, x: Floats) -> TrialPoint:
        return self.search.generator.trial(x, self._settings)

    def with_mean_scenario(self, master: Program) -> Program:
        """The master followed by that second stage, whose cost is a bound by Jensen's inequality.

        It shows HiGHS the rows from which it draws its own cuts. A large one would cost more than that gains.
        """
        problem = self._instance.problem
        second = problem.second
        is_convex = not (self._instance.risk or second.cost.is_uncertain or second.matrix.values.is_uncertain)
        if not is_convex or recourse_size(problem) > len(master.value):
            return master
        mean = copies(second, self._instance.mean[None])
        technology = problem.technology
        y = len(master.cost) + np.arange(len(mean.cost))
        probabilities = self.search.plain.probabilities
        thetas = len(problem.first.cost) + np.arange(len(probabilities))
        parts = self.recourse.components
        program = master.with_columns(np.zeros(len(y)), mean.lower)
        program = program.with_entries(
            np.append(technology.row, mean.row),
            np.append(technology.column, y[mean.column]),
            np.append(technology.values.at(self._instance.mean), mean.value),
            mean.row_lower,
        )
        program = replace(
            program,
            upper=np.append(master.upper, mean.upper),
            row_upper=np.append(master.row_upper, mean.row_upper),
        )
        paid = np.flatnonzero(mean.cost)
        return program.with_entries(
            np.append(self.search.plain.components, parts.of_column[paid]),
            np.append(thetas, y[paid]),
            np.append(probabilities, -mean.cost[paid]),
            np.zeros(parts.count),
        )


class SplitRoot(Root):
    """The search runs on the instance's `pieces`. Their θ come first, and cost only through the whole's."""

    def __init__(self, instance: Instance, pieces: Instance, settings: Settings, engine: Engine) -> None:
        super().__init__(pieces, settings, engine, groups=1)
        self.recourse = lasting_recourse(
            instance.problem,
            instance.outcomes,
            engine,
            STRICT_FEASIBILITY,
            replace(settings, warm_start=None),
        )
        self._whole = CutGenerator(instance, self.recourse, np.ones(self.recourse.components.count, int))

    def master(self, first: Program, tolerance: float) -> Relaxation:
        pieces = self.search.generator.probabilities
        whole = self._whole.probabilities
        program = first.with_columns(np.append(np.zeros_like(pieces), whole))
        thetas = np.arange(len(first.cost), len(program.cost))
        program = program.with_rows(thetas[None], np.append(-pieces, whole)[None], np.zeros(1))
        return Relaxation(program, np.append(pieces, whole), self.search.master.cuts, tolerance)

    def with_mean_scenario(self, master: Program) -> Program:
        """The pieces' cuts are narrow enough for HiGHS to work with."""
        return master

    def trial(self, x: Floats) -> TrialPoint:
        whole = self._whole.trial(x, self._settings)
        shift = len(self.search.generator.probabilities) * whole.cuts.is_optimality
        return replace(
            whole, cuts=super().trial(x).cuts + replace(whole.cuts, owner=whole.cuts.owner + shift)
        )
