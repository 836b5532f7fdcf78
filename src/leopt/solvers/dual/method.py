"""The method `"dual"`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from leopt.core import SolverError
from leopt.core.arguments import check_choice
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.dual.blocks import Blocks
from leopt.solvers.dual.enumeration import TooManyPointsError
from leopt.solvers.dual.subproblems import Subproblems
from leopt.solvers.dual.tables import Tables
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.method import USE_AUTO, Method, Result, check_support

_AMPLE_SECONDS = 20.0  # four times what it takes to compile
_SMALL = (
    "whose components have few whole-number solutions, and are reached by a few certain sums of decisions"
)


@dataclass(frozen=True)
class DualDecomposition(Method):
    """Dual decomposition by branch and price, for integer recourse under a linear first stage.

    Its bounds are Lagrangian, so they know of the second stage's integers. It branches on integer decisions
    and on the tenders `T x`, which are what the decision adds to the second stage's rows. It takes no risk
    measure and no chance constraint, and cones only in the second stage.

    Tables need a certain `T`. Each independent part of the second stage may have at most 6 tenders, 200 rows
    and columns, some thousands of solutions a scenario, and no continuous variable but the slacks of rows
    that no decision reaches. They slow quickly beyond three tenders.

    Args:
        pricing: How second stages are solved. `"tables"` lists the solutions of each part once, and is all
            that `solve`'s `"auto"` tries. `"programs"` solves an integer program for each scenario in each
            round, which takes any second stage but has not beaten the extensive form. `"auto"` takes tables
            wherever they fit.

    Raises:
        InputError: There is no such pricing.
    """

    pricing: Literal["auto", "tables", "programs"] = "auto"

    name = "dual"

    def __post_init__(self) -> None:
        check_choice("pricing", self.pricing, ("auto", "tables", "programs"))

    def unsupported(self, instance: Instance) -> str | None:
        if not instance.problem.second.integer.any():
            return "is for a second stage with integers. Cuts are far faster on any other"
        if instance.problem.first.cones:
            return "needs a first stage without quadratic or conic terms"
        if self.pricing == "tables" and not instance.is_tabular:
            return f"can make tables only of a linear second stage {_SMALL}"
        return None

    def decides_early(self, instance: Instance, settings: Settings) -> bool:
        return self.pricing != "programs" and settings.time_left > _AMPLE_SECONDS and instance.is_tabular

    def run(self, instance: Instance, settings: Settings) -> Result:
        from leopt.solvers.dual.search import BranchAndPrice

        check_support(self, instance)
        with one_blas_thread():
            return BranchAndPrice(instance, settings, self._blocks(instance, settings)).run()

    def _blocks(self, instance: Instance, settings: Settings) -> Blocks:
        if self.pricing != "programs" and instance.is_tabular:
            from leopt.runtime import jit  # it loads numba, which small solves do without

            with (
                suppress(TooManyPointsError, jit.NoTimeToCompileError),
                jit.until(settings.deadline, _AMPLE_SECONDS),
            ):
                return Tables(instance, settings)
        if self.pricing == "tables":
            raise SolverError("The tables grew too large, or there was no time to compile.", hint=USE_AUTO)
        return Subproblems(instance, settings)
