"""Feasibility cuts, and the way back to a decision that meets them."""

from __future__ import annotations

import numpy as np

from leopt.backends.highs import Highs
from leopt.core import Floats
from leopt.core.program import STRICT_FEASIBILITY, Program
from leopt.solvers.cuts.model import Cuts
from leopt.solvers.cuts.proximal import ProximalMaster
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.lshaped.cut_generator import CutGenerator
from leopt.solvers.recourse import Recourse

_FEASIBILITY = 1e-9  # so that the second stages do not find the same decision infeasible again


class FeasibleRegion:
    """The feasibility cuts so far, and a master that keeps within them."""

    def __init__(self, first: Program) -> None:
        self._first = first
        self.master = ProximalMaster(first)
        self.cuts = Cuts.none(len(first.cost))

    def value(self, sample: Instance, x: Floats, settings: Settings) -> float:
        """The exact objective of `x` on the sample. Where that is infinite, `x` is cut off."""
        recourse = Recourse(sample.problem, sample.outcomes, "kernel", None, STRICT_FEASIBILITY)
        trial = CutGenerator(sample, recourse, np.ones(recourse.components.count, np.int64)).trial(
            x, settings
        )
        new = trial.cuts.feasibility_cuts()
        self.cuts += new
        self.master.add_feasibility_cuts(new)
        return trial.objective

    def nearest(self, x: Floats, deadline: float) -> Floats:
        """Of the decisions that meet the feasibility cuts."""
        within = self.master.projection(x)
        if within is not None:
            return within
        highs = Highs(self._first.without_cost(), primal_feasibility_tolerance=_FEASIBILITY)
        highs.add_rows(*self.cuts.as_rows(), self.cuts.level)
        within = highs.run(deadline).finished().z
        if within is None:
            raise NoOptimumError
        return within
