"""The multi-cut L-shaped method of Van Slyke and Wets, stabilized by a trust region."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leopt.core import TailRisk
from leopt.core.arguments import check_choice, whole_number
from leopt.core.program import whole_bounds
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.chance.method import solve_under_chance, ties_scenarios
from leopt.solvers.initial_point import has_long_recourse
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.decomposition import solve_by_prices
from leopt.solvers.limits.means import solve_under_limits
from leopt.solvers.method import Method, Result, check_support
from leopt.solvers.recourse import Engine, kernel_pays


@dataclass(frozen=True)
class LShaped(Method):
    """Benders decomposition, in time and memory close to linear in the scenarios.

    This is the multi-cut L-shaped method, with feasibility cuts and a trust region. It takes risk measures,
    and chance constraints on the decision alone. Where each of up to 200 decisions reaches over 400 rows, as
    a capacity reaches every hour, it takes quasi-Newton steps.

    The first stage may have cones, which put the master on Clarabel, and integers, which are solved by branch
    and cut. That is fast where the relaxation is a fair guide. Under big-M rows, as in lot sizing, the
    extensive form can do better. HiGHS solves the master as an integer program, in rounds, where there are 30
    counts, such as shifts, or 100 binaries with rows of their own, such as least running times, or once the
    tree stalls. Without a risk measure or cones, a second stage that nearly falls into pieces, as the hours
    of unit commitment do, then gets cuts on each piece.

    The second stage may have integers, if every decision that reaches it is binary (the integer L-shaped
    method). Or it may have cones, which puts each scenario on Clarabel in each pass. Where those cones make
    some decisions infeasible, it may end with `"limit"` under a risk measure, or if the first stage has
    equations.

    It takes a `Limit` by Lagrangian prices and Dantzig-Wolfe decomposition, unless the second stage has
    integers or the objective an ambiguity set.

    Args:
        groups: How many sets of scenarios get cuts of their own. More need fewer passes but a larger master.
            By default it follows from the problem's size.
        recourse: What solves the second stages: the compiled `"kernel"`, `"highs"`, or `"auto"` for the
            kernel wherever it repays its loading.

    Raises:
        InputError: `groups` is below 1, or `recourse` is none of those.
    """

    groups: int | None = None
    recourse: Literal["auto", "kernel", "highs"] = "auto"

    name = "lshaped"
    takes_risk = True
    takes_chance = True
    takes_limits = True
    gives_cut_model = True

    def __post_init__(self) -> None:
        if self.groups is not None:
            whole_number("groups", self.groups, 1)
        check_choice("recourse", self.recourse, ("auto", "kernel", "highs"))

    def unsupported(self, instance: Instance) -> str | None:
        if instance.limits and instance.problem.second.integer.any():
            return "takes limits only without integers in the second stage"
        if instance.limits and instance.risk and not isinstance(instance.risk, TailRisk):
            return f"takes limits under CVaR or Downside, but not under {type(instance.risk).__name__}"
        if instance.problem.chance:  # the rest is judged once they have left the second stage
            return ties_scenarios(instance)
        first = instance.problem.first
        second = instance.problem.second
        if not second.integer.any():
            return None
        if second.cones:
            return "takes integers or cones in the second stage, but not both"
        lower, upper = whole_bounds(first.lower.base, first.upper.base, first.integer)
        is_binary = first.integer & (upper <= lower + 1)
        others = np.flatnonzero(instance.linked & ~is_binary)
        if not others.size:
            return None
        return (
            f"takes second-stage integers, such as {second.variables.names[second.integer.argmax()]}, "
            f"only if every decision that reaches it is binary, and {first.variables.names[others[0]]} is not"
        )

    def decides_early(self, instance: Instance, settings: Settings) -> bool:
        """Its first pass then comes sooner than the mean scenario's optimum."""
        return instance.problem.second.is_linear and has_long_recourse(instance)

    def run(self, instance: Instance, settings: Settings) -> Result:
        # These load SciPy, which small solves do without.
        from leopt.solvers.lshaped.branch_and_cut import BranchAndCut
        from leopt.solvers.lshaped.integer_masters import IntegerMasters
        from leopt.solvers.lshaped.search import Search

        check_support(self, instance)
        if instance.problem.chance:
            return solve_under_chance(instance, settings, self.run)
        if instance.limits:
            with one_blas_thread():
                return solve_under_limits(instance, settings, self._by_prices)
        with_integers = BranchAndCut if instance.problem.first.cones else IntegerMasters
        search = with_integers if instance.problem.has_integers else Search
        with one_blas_thread():
            return search(instance, settings, self._engine(instance, settings), self.groups).run()

    def _by_prices(self, means: Instance, settings: Settings) -> Result:
        return solve_by_prices(means, settings, self._engine(means, settings), self.groups)

    def _engine(self, instance: Instance, settings: Settings) -> Engine:
        if self.recourse != "auto":
            return self.recourse
        return "kernel" if kernel_pays(instance.effort, settings.repeats) else "highs"
